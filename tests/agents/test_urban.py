"""The city network, and its two schedulers."""

import gymnasium as gym
import numpy as np
import pytest

from noma_agents import load
from noma_agents.urban import links
from noma_agents.urban.cell_alone import CellAlone
from noma_agents.urban.central import ProportionalFair
from noma_bench import protocol
from noma_envs import make_config, parallel_vec_env
from noma_envs.multicell import evaluate_plan
from noma_envs.phy import mcs
from noma_envs.tasks.urban import geometric_mean_bps

URBAN = "NOMA-Urban-v0"
SMALL = {"cells": 6, "wrap_around": False, "users": 3, "max_users": 6, "subchannels": 2, "episode_length": 6}


def play(kind, episodes=2, **keywords):
    config = make_config(URBAN)
    config = config.replace(**kind.interface(config) | keywords)
    return protocol.play(kind(config), config, "validation", episodes)


def test_the_task_is_as_documented():
    config = make_config(URBAN)
    assert (config.gain_shape, len(config.sites_m), config.agent_count) == ((21, 8, 210), 7, 168)
    assert config.team.action_space() == gym.spaces.MultiDiscrete([24, 24, 10])
    assert np.sort(np.linalg.norm(config.sites_m, axis=1)) == pytest.approx([0, *[500] * 6])
    assert 10 * np.log10(config.noise_w) + 30 == pytest.approx(-104.67, abs=0.01)
    assert (config.path_loss, config.speed_m_s, config.csi_delay, config.rate_model) == ("uma", 3, 4, "mcs")
    assert config.wrap_around and config.terminates
    assert make_config(URBAN, access="oma").team.action_space() == gym.spaces.MultiDiscrete([24, 10])


def test_the_rewards_add_up_to_the_geometric_mean():
    log = play(CellAlone, **SMALL)
    mean_bps = geometric_mean_bps(log["user_rates_bps"].mean(axis=1, dtype=float), 1e4)
    assert 18 * np.log((mean_bps + 1e4) / 1e6) == pytest.approx(log["reward"].sum(axis=1), rel=1e-5)


@pytest.mark.parametrize("observation", ["local", "neighbours"])
def test_a_view_follows_its_cells_users_and_holds_nothing_else_of_the_present(observation):
    """Users race through the cells. What is scrambled is all that other cells' users report, have had or measured."""
    env = parallel_vec_env(URBAN, num_envs=1, observation=observation, **SMALL | {"speed_m_s": 100, "slot_s": 0.5})
    env.reset(seed=0)
    env.action_space.seed(0)
    first, config = env.serving, env.config
    for _ in range(5):
        views, *_ = env.step(env.action_space.sample())
    assert (env.serving != first).any()
    for m in range(config.cells):
        scrambled, others = env.state(), env.serving[0] != m
        seen, view = config.layout.split(scrambled[0]), config.team.layout.split(views[0, 2 * m])
        np.testing.assert_array_equal(view["own_gains"][:, view["seated"] > 0], seen["gains"][m][:, ~others])
        np.testing.assert_array_equal(view["own_offsets"][view["seated"] > 0], seen["offsets"][~others])
        seen["gains"][..., others] = 1
        for name in ("ratios", "last_interference", "last_rates", "last_weights", "throughputs", "offsets"):
            seen[name][others] = 1
        after, own = config.team.views(scrambled)[0], np.arange(12) // 2 == m
        np.testing.assert_array_equal(after[own], views[0, own])
        assert (after[~own] != views[0, ~own]).any()
    assert any("neighbour" in name for name in config.team.layout) == (observation == "neighbours")


def test_the_curves_follow_the_table_of_schemes():
    curves, users = links.link_curves("mcs", 1e-3, 9.0), np.ones((3, 1), np.float32)
    for efficiency, threshold in zip(mcs.EFFICIENCIES[1:], mcs.THRESHOLDS[1:]):
        below, above = (links.single_worth(curves, users, 0, threshold * one, 1.0) for one in (0.96, 1.04))
        assert below < efficiency <= above * 1.0001 < efficiency * 1.01
    assert links.single_worth(curves, users, 0, 1e30, 1.0) == pytest.approx(mcs.EFFICIENCIES[-1])


@pytest.mark.parametrize("keywords", [{}, {"access": "oma"}, {"split": 0.1, "sic_residual": 0.01}])
def test_cell_alone_chooses_the_best_link_of_all(keywords):
    """With Shannon's rates and true reports, the public model can try every choice."""
    keywords = SMALL | keywords | {"rate_model": "shannon", "csi_delay": 0, "association": None, "max_users": None}
    env = gym.make(URBAN, **keywords)
    config = env.unwrapped.config
    agent, (observation, _) = CellAlone(config, [0, -99, 0, 0, 0]), env.reset(seed=1)
    for _ in range(5):
        gains, weights = env.unwrapped.gains[None], config.user_weights(config.read_features(observation[None]))
        observation, *_, info = env.step(agent.predict(observation)[0])
    assert info["power_w"] == pytest.approx(20)

    def worths(members):
        sinrs = evaluate_plan(gains, members[None], info["power_w"][None], config, weights=weights).sinrs[0]
        return (weights[0, members] * np.log1p(sinrs)).sum(axis=2)

    groups = [(0, -1), (1, -1), (2, -1), (0, 1), (0, 2), (1, 2)] if config.places == 2 else [(0,), (1,), (2,)]
    firsts = 3 * np.arange(6)[:, None, None].repeat(2, axis=1)
    best = np.max([worths(np.where(np.array(group) < 0, -1, firsts + group)) for group in groups], axis=0)
    assert (worths(info["members"]) >= 0.98 * best).all()


def test_coordination_and_noma_both_gain():
    def mean_bps(kind, access):
        log = play(kind, 1, access=access, subchannels=4)
        assert log["power_w"].sum(axis=3).max() <= 40.001
        assert 0.05 < log["block_errors"].sum() / log["blocks"].sum() < 0.2
        return geometric_mean_bps(log["user_rates_bps"].mean(axis=1), 1e4).item()

    alone = mean_bps(CellAlone, "noma")
    assert alone > 1.04 * mean_bps(CellAlone, "oma")
    assert mean_bps(ProportionalFair, "noma") > 1.15 * alone


def test_the_central_scheduler_quiets_a_cell_that_drowns_two_others():
    """Site 0 is nearly as loud at the other cells' users as their own, and its own user can hear it whisper."""
    gains = 1e-20 + np.diag([1e-6, 1e-10, 1e-10])
    gains[0, 1:] = 0.9e-10
    keywords = {"cells": 3, "wrap_around": False, "users": 1, "subchannels": 1, "access": "oma", "episode_length": 3}
    log = play(ProportionalFair, 1, channels=np.tile(gains[:, None], (60, 1, 1, 1)), **keywords)
    power_w = log["power_w"][0, 0, :, 0]
    assert 0 < 100 * power_w[0] < power_w[1:].min()


@pytest.mark.parametrize(
    "keywords",
    [
        {"agents": "link", "observation": "neighbours"},
        {"agents": "link", "observation": "global"},
        {"action_format": "watts"},
    ],
)
def test_cell_alone_plays_the_same_in_every_interface(keywords):
    np.testing.assert_allclose(
        play(CellAlone, **SMALL, **keywords)["user_rates_bps"], play(CellAlone, **SMALL)["user_rates_bps"]
    )


@pytest.mark.parametrize("name", ["cell-alone", "proportional-fair"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"action_format": "discrete"},
        {"action_format": "dict", "split": "agent", "agents": "cell"},
        {"action_format": "box", "association": None, "max_users": None, "users": (2, 3, 4, 2, 3, 4)},
        {"users": (3, 0, 0, 0, 0, 0), "max_power_w": (40, 1, 1, 1, 1, 1)},
        {"power": "equal", "subchannels": 1},
    ],
)
def test_the_schedulers_play_off_the_defaults(name, keywords):
    env = gym.make(URBAN, **SMALL | keywords)
    agent, state, (observation, _), served = load(name, env), None, env.reset(seed=0), 0
    for _ in range(6):
        action, state = agent.predict(observation, state)
        assert action in env.action_space
        observation, *_, info = env.step(action)
        served += info["user_rates_bps"]
    assert (served > 0).mean() > 0.5
    assert agent.caveat == "tuned for the default keywords"
