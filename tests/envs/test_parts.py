"""Users' own parts and tasks, the formats that carry their actions, named views, and ranges."""

import copy
import pickle
import runpy
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import api_test, parallel_api_test

import noma_envs
from noma_envs import Part, Per, multicell
from support import FAIR, FLAT, MULTI, ROOT, TRAFFIC, row

PAIRS = np.arange(12) % 6
EXAMPLES = {"Surface-v0": "task_surface", "Drone-v0": "task_drone", "Battery-v0": "task_battery"}
FORMATS = [
    {},
    {"action_format": "factored"},
    *({"power": "agent", "action_format": one} for one in ("dict", "box", "discrete", "factored", "watts")),
]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    return lambda task: f"{EXAMPLES[task]}:{task}"


def part(**hooks):
    return type("Twist", (Part,), hooks)()


def first_step(*parts, task=MULTI, action=PAIRS, **keywords):
    env = gym.make(task, parts=parts, **keywords)
    env.reset(seed=0)
    gains = env.unwrapped.gains
    return env, gains, env.step(action)


class Echo(Part):
    """Reports its actions, one of each kind."""

    def actions(self, config):
        return {"a": Per("network", 2), "b": Per("cell", choices=3), "c": Per("link"), "d": Per("user", 2)}

    infos = actions

    def observations(self, config):
        return {"w": Per("network"), "x": Per("cell", 2), "y": Per("link"), "z": Per("user")}

    def observe(self, state, slot):
        shapes = {key: (slot.batch, *per.full_shape(slot.config)) for key, per in self.observations(None).items()}
        return {key: np.broadcast_to(np.arange(np.prod(s[1:])).reshape(s[1:]) / 10, s) for key, s in shapes.items()}

    def after(self, state, slot):
        slot.info.update(slot.action)


@dataclass(frozen=True)
class Countdown(Part):
    most: int = 6

    def reset(self, state, slot):
        state.left = np.ceil(self.most * slot.rng.uniform())

    def after(self, state, slot):
        state.left -= 1
        slot.reward += slot.rng.normal()
        slot.done |= state.left <= 0


@pytest.mark.parametrize("task", EXAMPLES)
def test_the_examples_are_short_and_pass_the_libraries_checkers(task, example):
    assert len((ROOT / "docs" / "examples" / f"{EXAMPLES[task]}.py").read_text().splitlines()) < 80
    check_env(gym.make(example(task)).unwrapped, skip_render_check=True)
    parallel_api_test(noma_envs.parallel_env(example(task)), 60)
    api_test(noma_envs.aec_env(task, episode_length=5), 10)
    single, batch = gym.make(task, render_mode="rgb_array"), gym.make_vec(task, 3)
    single.reset(seed=7), batch.reset(seed=5), batch.action_space.seed(0)
    for _ in range(4):
        action, twin = batch.action_space.sample(), pickle.loads(pickle.dumps(batch))
        steps = single.step(row(action, 2)), batch.step(action), twin.step(action)
        np.testing.assert_allclose(steps[0][0], steps[1][0][2], atol=1e-6)
        assert steps[0][1] == pytest.approx(steps[1][1][2]) and data_equivalence(*steps[1:], exact=True)
    assert single.render().ndim == 3
    team = noma_envs.parallel_vec_env(task, 2)
    team.reset(seed=0)
    assert team.step(team.action_space.sample())[1].shape == (2, team.num_agents)


def test_a_surface_in_phase_adds_its_amplitudes(example):
    env = gym.make(example("Surface-v0"), spread=0.0, power="agent")
    cos, sin = env.unwrapped.config.layout.read("shifts", env.reset(seed=0)[0])
    amplitude = np.sqrt(env.unwrapped.gains) + 8 * 10**-0.3 * np.sqrt(env.unwrapped.mean_gains)[:, None]
    info = env.step({"pair": [0], "power": [1.0], "phases": -np.arctan2(sin, cos) / np.pi})[4]
    expected = multicell.evaluate(amplitude[None] ** 2, [[[0]]], [[[6.0]]], env.unwrapped.config)
    np.testing.assert_allclose(info["user_rates_bps"], expected.user_rates_bps[0], rtol=1e-4)


def test_drones_stay_where_they_flew_and_meet_the_same_draws(example):
    flown, still = (gym.make(example("Drone-v0")) for _ in range(2))
    flown.reset(seed=0), still.reset(seed=0)
    for _ in range(3):
        flown.step([0, 0, 8, 4, 4, 0]), still.step([0, 0, 4, 4, 4, 4])
    sites_m, users_m = still.unwrapped.config.sites_m, still.unwrapped.positions_m
    before, after = (
        np.linalg.norm(one[:, None] - users_m, axis=2).clip(30) for one in (sites_m, sites_m + np.diag([90, -90]))
    )
    np.testing.assert_allclose(
        (flown.unwrapped.gains / still.unwrapped.gains)[:, 0], (before / after) ** 3.2, rtol=1e-5
    )
    assert (flown.reset()[0] == still.reset()[0]).all()


@pytest.mark.parametrize("power", ["agent", "dinkelbach", "equal"])
def test_a_battery_never_spends_more_than_its_charge(power, example):
    env = gym.make(example("Battery-v0"), power=power, capacity_j=2e-5)
    env.action_space.seed(0)
    observation, layout, bound = env.reset(seed=0)[0], env.unwrapped.config.layout, 0
    for _ in range(50):
        charge_w = layout.read("charge", observation) * 2e-5 / 1e-3
        observation, _, terminated, _, info = env.step(env.action_space.sample())
        assert (info["power_w"].sum(axis=1) <= charge_w * 1.0001).all()
        bound += (info["power_w"].sum(axis=1) > 0.99 * charge_w).sum()
    assert terminated and bound > 20


@pytest.mark.parametrize("task", [MULTI, FAIR, TRAFFIC, FLAT])
def test_a_part_that_changes_nothing_leaves_the_episode(task):
    idle = part(before=lambda self, state, slot: slot.rng.uniform(3).sort(), discount=0.0)
    plain, twisted = gym.make(task), gym.make(task, parts=[idle])
    plain.reset(seed=1), twisted.reset(seed=1), plain.action_space.seed(0)
    for _ in range(5):
        action = plain.action_space.sample()
        ours, theirs = list(plain.step(action)), list(twisted.step(action))
        if task == FLAT:  # with a part, every subcarrier is worked out on its own, which rounds otherwise
            assert ours.pop(1) == pytest.approx(theirs.pop(1), rel=1e-9)
            for key in ("user_rates_bps", "sum_rate_bps"):
                np.testing.assert_allclose(ours[-1].pop(key), theirs[-1].pop(key), rtol=1e-6)
        assert data_equivalence(ours, theirs, exact=True)


@pytest.mark.parametrize("keywords", FORMATS, ids=str)
@pytest.mark.parametrize("agents", ["link", "cell"])
def test_a_parts_actions_arrive_in_every_format(keywords, agents):
    keywords = keywords | {"parts": [Echo()], "users": (2, 3), "cells": 2, "subchannels": 2, "agents": agents}
    team, central = noma_envs.parallel_vec_env(MULTI, 5, **keywords), gym.make_vec(MULTI, 5, **keywords)
    team.reset(seed=0), central.reset(seed=0), team.action_space.seed(0)
    actions = team.action_space.sample()
    joint = team.config.team.join(actions, (5,))
    info, theirs = central.step(joint)[4], team.step(actions)[4]
    assert joint in central.action_space and all((info[key] == theirs[key]).all() for key in theirs if key in info)
    assert [info[key].shape for key in "abcd"] == [(5, 2), (5, 2), (5, 2, 2), (5, 5, 2)]
    assert set(info["b"].ravel()) <= {0, 1, 2} and np.abs(info["d"]).max() <= 1 and info["d"].std() > 0.3
    if isinstance(actions, dict):  # cell 1's first agent decides for its three users
        np.testing.assert_allclose(info["d"][:, 2:].reshape(5, 6), actions["d"][:, team.num_agents // 2])
    neutral = central.step(multicell.encode_action(np.zeros((5, 2, 2), int), np.ones((5, 2, 2)), central.config))[4]
    assert not any(neutral[key].any() for key in "abcd")


@pytest.mark.parametrize("observation", ["global", "local"])
def test_views_have_named_parts_with_a_row_for_each_user(observation):
    env = noma_envs.parallel_vec_env(FAIR, 1, parts=[Echo()], users=(2, 4, 3), observation=observation)
    views, layout, central = env.reset(seed=0)[0], env.config.team.layout, env.config.layout.split(env.state())
    own = layout.split(views[0, 1 * 4 + 2])  # cell 1, subchannel 2
    assert (own["own_gains"] == np.roll(central["gains"][0, 1, :, 2:6], -2, axis=0)).all()
    assert (own["own_z"] == central["z"][0, 2:6]).all() and own["time_left"] == 1
    assert ((own["x"] if observation == "local" else own["x"][0]) == central["x"][0, 1]).all()
    assert ((own["y"] if observation == "local" else own["y"][0]) == np.roll(central["y"][0, 1], -2)).all()
    by_user = layout.per("user", views)
    assert by_user.shape[:3] == (1, 12, 4) and (by_user[0, 6, :, :4] == own["own_gains"].T).all()
    assert (by_user[0, 6, :, -1] == own["own_z"]).all()


def test_only_allowed_users_are_served_and_coverage_counts_only_them():
    def before(self, state, slot):
        slot.allowed[:, [0, 4, 5, 6, 7]] = False

    info = first_step(part(before=before), action=np.zeros(12, int))[2][4]
    assert set(info["members"].ravel()) == {-1, 1, 2, 3, 8, 9, 10, 11}
    assert not info["power_w"][1].any() and not info["user_rates_bps"][[0, 4, 5, 6, 7]].any()


def test_a_part_reads_the_outcome_and_replaces_the_reward():
    def after(self, state, slot):
        slot.reward = 180e3 * np.log2(1 + slot.sinrs).sum(axis=(1, 2, 3))

    _, reward, _, _, info = first_step(part(after=after))[2]
    assert reward == pytest.approx(info["sum_rate_bps"], rel=1e-5)
    with pytest.raises(ValueError, match=r"Twist\.after: with reward='cell'"):
        first_step(part(after=after), reward="cell")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_part_ends_episodes_at_their_own_times(mode):
    keywords = {"parts": [Countdown()], "most": 5, "reward": "difference", "csi_delay": 1}
    native = gym.make_vec(MULTI, 4, autoreset_mode=mode, **keywords)
    loop = gym.vector.SyncVectorEnv([lambda: gym.make(MULTI, **keywords)] * 4, autoreset_mode=mode)
    native.reset(seed=0), loop.reset(seed=0)
    ends = []
    for _ in range(14):
        action = native.action_space.sample()
        ours, theirs = native.step(action), loop.step(action)
        assert data_equivalence(ours[:4], theirs[:4], exact=True) and not ours[3].any()
        ends.append(ours[2].sum())
    assert 0 < min(filter(None, ends)) < 4


def test_a_parts_noise_cancels_in_the_difference_reward():
    noisy, plain = (first_step(*parts, reward="difference")[2][4] for parts in ([Countdown()], []))
    np.testing.assert_allclose(noisy["agent_rewards"], plain["agent_rewards"], atol=1e-12)


def setting(hook, name, value):
    def method(self, state, slot):
        setattr(state if name == "mine" else slot, name, value(slot))

    return part(**{"reset": lambda self, state, slot: setattr(state, "mine", np.zeros(slot.batch)), hook: method})


@pytest.mark.parametrize(
    ("twist", "cause"),
    [
        (setting("before", "gains", lambda slot: slot.gains[0]), r"before: slot.gains must have shape"),
        (setting("before", "gains", lambda slot: slot.gains * np.nan), r"before: slot.gains .* NaN"),
        (setting("before", "gains", lambda slot: slot.gains + 1e25), r"before: slot.gains must be at most"),
        (setting("before", "max_power_w", lambda slot: -slot.max_power_w), "must not be negative"),
        (setting("before", "user_power_w", lambda slot: slot.user_power_w / 2), "cannot set slot.user_power_w"),
        (setting("before", "sites_m", lambda slot: slot.sites_m + np.inf), "slot.sites_m holds a NaN"),
        (setting("before", "allowed", lambda slot: slot.serving), "must be booleans"),
        (setting("after", "reward", lambda slot: slot.user_rates_bps), r"after: slot.reward must have shape \(1,\)"),
        (setting("after", "reward", lambda slot: slot.reward * np.nan), "slot.reward holds a NaN"),
        (setting("after", "rewards", lambda slot: slot.reward), "cannot set slot.rewards"),
        (setting("after", "info", lambda slot: slot.info | {"new": slot.reward}), "`infos` declares"),
        (setting("after", "mine", lambda slot: slot.reward * np.nan), "state.mine holds a NaN"),
        (setting("after", "mine", lambda slot: slot.power_w), "must keep the shape"),
        (part(after=lambda self, state, slot: slot.power_w.fill(0)), "read-only"),
        (part(after=lambda self, state, slot: slot.reward + 1), "return nothing"),
        (part(after=lambda self, state, slot: setattr(self, "clock", 1)), "keep clock in `state`"),
        (part(after=lambda self, state, slot: slot.rng.normal(0, 1)), "lengths of their axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_part_is_named_and_nothing_is_lost(twist, cause):
    env = gym.make(TRAFFIC, parts=[Countdown(), twist])
    observation, simulator = env.reset(seed=0)[0], env.unwrapped.simulator
    before = copy.deepcopy([vars(state) for state in simulator.states])
    with pytest.raises((ValueError, TypeError), match=cause) as error:
        env.step(PAIRS)
    assert str(error.value).startswith("Twist.") and (simulator.observe()[0] == observation).all()
    assert data_equivalence([vars(state) for state in simulator.states], before) and not simulator.slots.any()


class Blind(Part):
    """Its observation goes wrong after the first slot."""

    def observations(self, config):
        return {"x": Per("network")}

    def observe(self, state, slot):
        return {"x": np.where(slot.time > 0, np.nan, 0)}


def test_faults_in_observations_resets_and_declarations_are_named():
    with pytest.raises(ValueError, match=r"Blind\.observe: 'x' holds a NaN"):
        first_step(Blind())
    env = gym.make(MULTI, parts=[setting("reset", "mine", lambda slot: np.where(slot.keys[:, 3] > 1, np.nan, 0))])
    observation = env.reset(seed=0)[0]
    with pytest.raises(ValueError, match=r"Twist\.reset: state\.mine holds a NaN"):
        env.reset()
    assert (env.unwrapped.simulator.observe()[0] == observation).all()
    for parts, cause in (
        ([Countdown], r"write Countdown\(\)"),
        ([Countdown(), Countdown()], "cannot have a field 'most'"),
        ([part(befor=lambda self, state, slot: None)], "Did you mean 'before'"),
        ([part(step=lambda self, state, slot: None)], "`before` and `after`"),
        ([Countdown(most="six")], "most must be a number"),
        ([Echo(), Echo()], "as another part does"),
        ([part(actions=lambda self, config: {"x": 3})], r"Twist\.actions must return"),
        ([part(infos=lambda self, config: {"power_w": Per("cell")})], "cannot be named 'power_w'"),
    ):
        with pytest.raises((ValueError, TypeError), match=cause):
            gym.make(MULTI, parts=parts)


def test_a_registered_task_works_in_a_fresh_worker_process():
    noma_envs.register_task("Mine-v0", base=TRAFFIC, burst_packets=3, subchannels=2)
    workers = gym.make_vec("Mine-v0", 1, vectorization_mode="async", vector_kwargs={"context": "spawn"})
    try:
        assert (workers.reset(seed=3)[0] == gym.make(TRAFFIC, subchannels=2).reset(seed=3)[0]).all()
        assert workers.get_attr("config")[0].burst_packets == 3
    finally:
        workers.close()
    assert noma_envs.make_config("Mine-v0", subchannels=3).describe()["burst_packets"] == 3
    for name, cause in ((MULTI, "built-in"), ("CartPole-v1", "Gymnasium already has"), ("my task", "end in a version")):
        with pytest.raises(ValueError, match=cause):
            noma_envs.register_task(name)


def test_running_an_example_again_replaces_its_task():
    for _ in range(2):
        battery = runpy.run_path(str(ROOT / "docs" / "examples" / "task_battery.py"))["Battery"]
    assert type(gym.make("Battery-v0", harvest_w=1.0).unwrapped.config.all_parts[0]) is battery


def test_the_factored_format_plays_as_the_indexed_one():
    indexed, factored = (gym.make(MULTI, power="agent", action_format=one) for one in ("discrete", "factored"))
    indexed.reset(seed=0), factored.reset(seed=0)
    action = indexed.action_space.sample()
    seats = indexed.unwrapped.config.pairs.table[0][action // 10]
    ours, theirs = factored.step(np.column_stack([seats[:, ::-1], action % 10]).ravel()), indexed.step(action)
    assert ours[1] == pytest.approx(theirs[1]) and (ours[4]["pairs"] == theirs[4]["pairs"]).all()
    info = first_step(action=[1, 1, 9], cells=1, subchannels=1, coverage=False, power="agent", action_format="factored")
    assert info[2][4]["members"].tolist() == [[[1, -1]]] and info[2][4]["member_power_w"].tolist() == [[[6, 0]]]
    assert gym.make(MULTI, users=128, places=6, power="equal", action_format="factored").action_space.shape == (72,)
    with pytest.raises(ValueError, match="factored"):
        gym.make(MULTI, users=128, places=6, power="equal")


def test_an_agent_for_each_cell_plays_the_same_episode():
    links, cells = (noma_envs.parallel_env(agents=one, reward="difference") for one in ("link", "cell"))
    links.reset(seed=0), cells.reset(seed=0)
    gains, _ = cells.gains, links.step(dict(zip(links.agents, PAIRS)))
    rewards = cells.step(dict(zip(cells.agents, PAIRS.reshape(3, 4))))[1]
    info = cells.simulator.last_info
    assert (links.state() == cells.state()).all() and cells.agent_places()["agent_2"] == (2, 0)
    without = multicell.evaluate(gains[None], info["pairs"], info["power_w"] * [[1], [0], [1]], cells.config).reward
    assert rewards["agent_1"] == pytest.approx(info["team_reward"][0] - without[0])


def test_a_reward_function_may_pay_each_agent():
    env = noma_envs.parallel_env(reward=lambda info, config: -info["power_w"].reshape(-1, 12))
    env.reset(seed=0)
    _, rewards, _, _, infos = env.step(dict(zip(env.agents, PAIRS)))
    assert rewards == {agent: -info["power_w"] for agent, info in infos.items()}


def test_difference_rewards_on_traffic_count_the_packets_that_a_link_saves():
    envs, totals = gym.make_vec(TRAFFIC, 8, reward="difference", episode_length=60), []
    for level in (0, 4):
        envs.reset(seed=0), envs.action_space.seed(0)
        infos = [envs.step(envs.action_space.sample() // 10 * 10 + level)[4] for _ in range(60)]
        totals.append([sum(info[key].sum() for info in infos) for key in ("team_reward", "agent_rewards")])
    (silent_team, silent_agents), (team, agents) = totals
    assert silent_agents == 0 and team > silent_team and agents > 0.3 * (team - silent_team)


@pytest.mark.parametrize(
    ("task", "keyword", "span"),
    [
        (MULTI, "shadowing_db", "2:12"),
        (MULTI, "path_loss_exponent", "2.5:4"),
        (MULTI, "csi_error_db", "1:5"),
        (TRAFFIC, "csi_delay", "0:3"),
        (TRAFFIC, "burst_packets", "0.5:6"),
        (FLAT, "fading_correlation", "0.1:0.9"),
    ],
)
def test_a_range_plays_each_episode_as_its_drawn_number_would(task, keyword, span):
    envs = gym.make_vec(task, 40, episode_length=12, **{keyword: span})
    envs.reset(seed=0)
    drawn, (low, high) = envs.drawn[keyword], map(float, span.split(":"))
    assert low <= drawn.min() < low + 0.2 * (high - low) and high - 0.2 * (high - low) < drawn.max() <= high
    fixed = gym.make(task, episode_length=12, **{keyword: drawn[9].item()})
    fixed.reset(seed=9)
    for _ in range(6):
        action = envs.action_space.sample()
        assert (envs.step(action)[0][9] == fixed.step(action[9])[0]).all()
    envs.reset()
    assert (envs.drawn[keyword] != drawn).any()
    for wrong, cause in (("12:2", "from low to high|from 0 to"), ("a:b", "low:high")):
        with pytest.raises(ValueError, match=cause):
            gym.make(task, **{keyword: wrong})
    with pytest.raises(ValueError, match="noise_dbm_hz cannot be a range"):
        gym.make(task, noise_dbm_hz="-174:-160")
