"""Who serves whom, and what a full roster and an empty cell do through every face."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

import noma_envs
from noma_envs.scenario.geometry import nearest_cells
from support import FAIR, MULTI, TRAFFIC

# All five users stand nearest to site 0, which has three seats. Nobody wants site 2.
CROWD = {"sites_m": [[0, 0], [400, 0], [-5000, 0]], "users_m": [[150, 0], [20, 0], [90, 0], [180, 0], [0, 40]]}
CROWD |= {"association": "nearest", "max_users": 3, "subchannels": 2}
SERVING = [1, 0, 0, 1, 0]
FORMATS = [{}, {"action_format": "factored"}, {"direction": "uplink", "places": 3}, {"access": "oma"}]
FORMATS += [{"power": "agent", "action_format": one} for one in ("dict", "box", "discrete", "factored", "watts")]


def played(slots, count=20, **keywords):
    envs = gym.make_vec(MULTI, count, episode_length=slots + 1, **keywords)
    envs.reset(seed=0)
    for _ in range(slots):
        yield envs
        envs.step(envs.action_space.sample())


def test_users_follow_the_strongest_cell_as_far_as_the_margin_lets_them():
    keywords, counts = {"association": "strongest", "max_users": 12, "speed_m_s": 30, "slot_s": 0.1}, []
    for margin_db in (0, 3):
        before, count = None, 0
        for envs in played(30, **keywords, handover_margin_db=margin_db):
            gains, wanted = envs.mean_gains, envs.mean_gains.argmax(axis=1)
            if before is not None:
                held = np.take_along_axis(gains, before[:, None], axis=1)[:, 0].astype(float)
                wanted = np.where(gains.max(axis=1) > 10 ** (margin_db / 10) * held, wanted, before)
                count += (wanted != before).sum()
            assert (envs.serving == wanted).all()
            before = wanted
        counts.append(count)
    assert counts[0] > 1.5 * counts[1] > 0


@pytest.mark.parametrize("sectors", [1, 3])
def test_users_follow_the_nearest_site_and_the_sector_that_faces_them(sectors):
    keywords = {"cells": 3 * sectors, "sectors": sectors, "users": 2, "max_users": 18, "speed_m_s": 40, "slot_s": 1}
    for envs in played(15, association="nearest", **keywords):
        for positions_m, serving in zip(envs.positions_m, envs.serving):
            assert (serving == nearest_cells(envs.config.sites_m, positions_m, sectors)).all()


def test_a_user_misses_a_better_cell_only_while_it_is_full():
    missed = 0
    for slot, envs in enumerate(played(30, association="strongest", max_users=5, speed_m_s=30, slot_s=0.3)):
        serving, gains, channel = envs.serving, envs.mean_gains, envs.simulator.channel
        assert (channel.roster == envs.config.roster_from_observations(envs.simulator.observe())).all()
        better = gains > np.take_along_axis(gains, serving[:, None], axis=1)
        free = (channel.roster[..., -1] < 0)[..., None]
        missed += better.sum()
        if slot:  # a seat may have come free after the user's turn, and is taken at its next
            for _ in range(12):
                channel.association.advance(channel.band_means, envs.simulator.everyone)
            better = gains > np.take_along_axis(gains, envs.serving[:, None], axis=1)
            free = (channel.roster[..., -1] < 0)[..., None]
        assert not (better & free).any()
    assert missed > 100


def test_random_placement_gives_each_cell_a_binomial_count():
    envs = next(played(1, 2000, placement="random", cell_shape="hexagon", max_users=12))
    counts = (envs.serving == 0).sum(axis=1)
    assert (counts.mean(), counts.var()) == pytest.approx((4, 12 * 2 / 9), rel=0.08)
    assert (envs.serving[0] == nearest_cells(envs.config.sites_m, envs.positions_m[0], 1)).all()


@pytest.mark.parametrize(("users", "seats"), [(1, 3), (2, 6), (10, 20), (100, 128)])
def test_rosters_have_room_by_default(users, seats):
    config = noma_envs.make_config(MULTI, users=users, association="nearest", action_format="factored")
    assert config.scenario.seats == (seats,) * 3


def check_slot(config, info):
    members = info["members"].reshape(-1, 3, 2, config.places)
    assert np.isin(members[:, 0], [-1, 1, 2, 4]).all() and np.isin(members[:, 1], [-1, 0, 3]).all()
    assert (members[:, 2] == -1).all() and not info["power_w"].reshape(-1, 3, 2)[:, 2].any()
    assert np.isfinite(info["user_rates_bps"]).all()
    if config.coverage:
        assert all(len({*one.ravel()} - {-1}) == (5 if config.places > 1 else 4) for one in members)


@pytest.mark.parametrize("coverage", [True, False])
@pytest.mark.parametrize("keywords", FORMATS, ids=str)
def test_a_full_roster_and_an_empty_cell_through_every_face(keywords, coverage):
    keywords = CROWD | keywords | {"coverage": coverage}
    for env in (gym.make(MULTI, **keywords), gym.make_vec(MULTI, 8, **keywords)):
        env.reset(seed=0), env.action_space.seed(0)
        assert (env.unwrapped.serving == SERVING).all()
        for _ in range(3):
            observation, reward, *_, info = env.step(env.action_space.sample())
            assert observation in env.observation_space and np.isfinite(reward).all()
            check_slot(env.unwrapped.config, info)

    keywords |= {"reward": "cell", "observation": "local" if coverage else "global"}
    for agents in ("link", "cell"):
        team = noma_envs.parallel_env(MULTI, **keywords, agents=agents)
        in_turn = noma_envs.aec_env(MULTI, **keywords, agents=agents)
        team.reset(seed=0), in_turn.reset(seed=0)
        actions = {agent: team.action_space(agent).sample() for agent in team.agents}
        views, rewards, *_ = team.step(actions)
        for action in actions.values():
            in_turn.step(action)
        assert in_turn.rewards == rewards and rewards[team.agents[-1]] == 0
        assert all(view in team.observation_space(agent) for agent, view in views.items())
        check_slot(team.unwrapped.config, team.unwrapped.simulator.last_info)

    teams = noma_envs.parallel_vec_env(MULTI, 8, **keywords)
    teams.reset(seed=0)
    _, rewards, *_, info = teams.step(teams.action_space.sample())
    assert not rewards[:, 4:].any() and np.isfinite(rewards).all()
    check_slot(teams.config, info)


def test_masks_offer_the_seated_users():
    team = noma_envs.parallel_env(MULTI, **CROWD, coverage=False)
    masks = [info["action_mask"].tolist() for info in team.reset(seed=0)[1].values()]
    assert masks == [[1, 1, 1]] * 2 + [[1, 0, 0]] * 4
    team.step(dict(zip(team.agents, [0, 2, 0, 2, 0, 2])))
    members = team.unwrapped.simulator.last_info["members"].reshape(6, 2)
    assert [sorted({*link} - {-1}) for link in members] == [[1, 2], [2, 4], [0, 3], [3], [], []]


@pytest.mark.parametrize(
    ("task", "reward"), [*itertools.product([FAIR, TRAFFIC], ["cell", "difference", "over_greedy"])]
)
@pytest.mark.parametrize("observation", ["local", "neighbours"])
def test_tasks_with_state_play_through_handovers(task, reward, observation):
    keywords = {"association": "strongest", "speed_m_s": 60, "slot_s": 0.5, "users": (0, 2, 3), "max_users": 3}
    teams = noma_envs.parallel_vec_env(task, 4, **keywords, reward=reward, observation=observation)
    teams.reset(seed=0)
    for _ in range(8):
        serving = teams.serving
        views, rewards, *_, info = teams.step(teams.action_space.sample())
        b, m, _, _ = np.nonzero(info["members"] >= 0)
        assert (serving[b, info["members"][info["members"] >= 0]] == m).all()
        assert np.isfinite(rewards).all() and np.abs(views).max() <= 8
    assert (teams.simulator.channel.former >= 0).any()
