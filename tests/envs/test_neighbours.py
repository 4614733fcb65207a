"""`observation="neighbours"`: what a view holds, what it must not hold, and that it changes nothing else."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

from noma_envs import Part, Per, make_config, parallel_vec_env

MULTICELL, FAIR, TRAFFIC = "NOMA-MultiCell-v0", "NOMA-MultiCellFair-v0", "NOMA-MultiCellTraffic-v0"


class Beacons(Part):
    """Observes a number for each kind of owner."""

    def observations(self, config):
        return {"dial": Per("network", 2), "heat": Per("cell"), "load": Per("link", 2), "mood": Per("user", 3)}

    def observe(self, state, slot):
        shapes = {name: per.full_shape(slot.config) for name, per in self.observations(slot.config).items()}
        return {name: slot.rng.uniform(*shape) for name, shape in shapes.items()}


SETUPS = [
    (FAIR, {"cells": 5, "users": (3, 2, 4, 2, 3), "subchannels": 3, "neighbours": 2, "parts": Beacons()}),
    (FAIR, {"cells": 4, "users": 4, "agents": "cell", "places": 3, "action_format": "factored", "neighbours": 5}),
    (FAIR, {"cells": 3, "users": 3, "direction": "uplink", "action_format": "factored", "neighbours": 1}),
    (FAIR, {"cells": 1, "users": 1, "subchannels": 1, "access": "oma"}),
    (FAIR, {"neighbours": 0}),
]


def decibels(values):
    with np.errstate(divide="ignore"):
        return np.clip(np.log10(np.asarray(values, float)) / 2, -8, 8)


def played(task, keywords, slots=3, seed=0):
    """After a few random slots: the environment, its views, and the last slot's gains, observation and info."""
    env = parallel_vec_env(task, num_envs=2, observation="neighbours", **keywords)
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(slots):
        gains, before = env.gains, env.state()
        views, *_, info = env.step(env.action_space.sample())
    return env, views, gains, before, info


@pytest.mark.parametrize(("task", "keywords"), SETUPS)
def test_views_match_plain_loops(task, keywords):
    env, views, old_gains, before, info = played(task, keywords)
    config, team, b = env.config, env.config.team, 1
    old, now, serving = old_gains[b] / config.noise_w, env.gains[b] / config.noise_w, env.serving[b]
    members, watts, power_w = info["members"][b], info["member_power_w"][b], info["power_w"][b]
    weights, rates = (
        config.user_weights(config.read_features(before))[b],
        info["user_rates_bps"][b] / config.band_hz / 4,
    )
    central = config.layout.split(env.state()[b])
    heard_from = team.neighbours(env.state())[b] if config.neighbours else np.empty((team.size, 0), int)
    cells, subchannels, by_link = config.cells, config.subchannels, config.agents == "link"

    def heard(m, n, k):
        others = [c for c in range(cells) if c != m]
        if config.direction == "uplink":
            return 1 + sum((old[m, n, members[c, n]] * watts[c, n]).sum() for c in others)
        return 1 + sum(old[c, n, k] * power_w[c, n] for c in others)

    for agent, (m, first) in enumerate(team.places()):
        view = team.layout.split(views[b, agent])
        band, users = (first + np.arange(subchannels)) % subchannels, np.flatnonzero(serving == m)
        others = heard_from[agent][heard_from[agent] >= 0] // team.per_cell
        assert len(set(others) - {m}) == min(config.neighbours, cells - 1)
        assert (heard_from[agent][: len(others)] % team.per_cell == first).all()
        cross = np.delete(now, m, axis=0).sum(axis=0) + 1e-30
        wanted = {
            "seated": np.ones(len(users)),
            "own_gains": decibels(now[m][band][:, users]) - 1.5,
            "ratios": decibels(now[m] / cross)[band][:, users],
            "interference": decibels([[heard(m, n, k) for k in users] for n in band]),
            "own_powers": decibels(power_w[m, band]),
            "own_rates": rates[users].clip(max=8),
            "own_weights": decibels(weights[users]),
            "own_throughputs": central["throughputs"][users],
            "time_left": central["time_left"],
        }
        if config.direction == "uplink":
            wanted["interference"] = wanted["interference"][:, 0]
        if by_link:
            wanted["subchannel"] = np.eye(subchannels)[first]
        if config.parts:
            wanted |= {"dial": central["dial"], "heat": central["heat"][m], "load": central["load"][m, band]}
            wanted["own_mood"] = central["mood"][users]
        if config.neighbours:
            shape = (subchannels, len(others), config.places)
            told = {name: np.full(shape, -8.0) for name in ("weights", "signals", "interference", "cross")}
            told["rates"] = np.zeros(shape)
            for at in np.ndindex(shape):
                n, c = at[0], others[at[1]]
                if (k := members[c, n, at[2]]) >= 0:
                    told["weights"][at], told["rates"][at] = decibels(weights[k]), min(rates[k], 8)
                    told["signals"][at] = decibels(old[c, n, k] * watts[c, n, at[2]])
                    told["interference"][at], told["cross"][at] = decibels(heard(c, n, k)), decibels(old[m, n, k]) - 1.5
            told["gains"] = (decibels(now[others][:, :, users]) - 1.5).swapaxes(0, 1)
            for name, values in told.items():
                wanted["cross_gains" if name == "cross" else f"neighbour_{name}"] = values[first] if by_link else values
            wanted |= {"present": np.ones(len(others)), "neighbour_powers": decibels(power_w[others][:, band].T)}
        assert wanted.keys() == view.keys()
        for name, values in wanted.items():
            filled = tuple(map(slice, np.shape(values)))
            np.testing.assert_allclose(view[name][filled], values, atol=2e-4, err_msg=name)
            padding = np.ones(view[name].shape, bool)
            padding[filled] = False
            assert set(view[name][padding]) in (set(), {0}, {-8}), name


def test_neighbours_are_the_cells_that_hear_each_other_most():
    """On a line of cells whose gains fall with distance. Cell 0 also reaches the last cell's users, one way only."""
    cell, home = np.arange(6)[:, None], np.arange(12) // 2
    gains = 1e-9 * 0.1 ** np.abs(cell - home)
    gains[0, home == 5] = 1e-9
    trace = np.tile(gains[None, :, None], (4, 1, 2, 1))
    env, *_ = played(
        FAIR, {"cells": 6, "users": 2, "subchannels": 2, "channels": trace, "neighbours": 2, "agents": "cell"}
    )
    found = env.config.team.neighbours(env.state())[0].tolist()
    assert (found[0], found[5]) == ([5, 1], [0, 4])
    assert [sorted(pair) for pair in found[1:5]] == [[0, 2], [1, 3], [2, 4], [3, 5]]
    env.reset()
    assert (env.config.team.neighbours(env.state()) == -1).all()


@pytest.mark.parametrize("direction", ["downlink", "uplink"])
def test_a_view_holds_nothing_that_its_agent_could_not_know(direction):
    """Cell 0's one neighbour is cell 1. Cells 2 and 3 are far away, and too faint for cell 0 or 1 to measure."""
    rng, home = np.random.default_rng(0), np.arange(12) // 3
    near = (np.arange(4) // 2)[:, None, None] == home // 2
    trace = rng.uniform(0.5, 1, (4, 4, 2, 12)) * np.where(near, 1e-9, 1e-28)
    keywords = {"cells": 4, "users": 3, "subchannels": 2, "neighbours": 1, "direction": direction}

    def view(changed=None, far_level=9, **more):
        env = parallel_vec_env(
            FAIR, num_envs=1, observation="neighbours", action_format="factored", **keywords, **more,
            channels=trace if changed is None else np.where(changed, 1.5 * trace, trace),
        )  # fmt: skip
        env.reset(seed=0, options={"start_slot": 0})
        actions = np.full(env.action_space.shape, 9)
        actions[..., :2], actions[:, 4:, 2:] = (0, 1), far_level
        env.step(actions)
        return env.step(actions)[0][0, :2]

    def during(slot, users):
        return (np.arange(4) == slot)[:, None, None, None] & users

    seen = view()
    np.testing.assert_array_equal(view(during(2, home > 0)), seen)  # all other cells' users, now
    np.testing.assert_array_equal(view(during(0, home > 1) | during(1, home > 1)), seen)  # the far cells' past
    np.testing.assert_array_equal(view(far_level=3), seen)
    np.testing.assert_array_equal(view(during(2, home >= 0), csi_delay=1), view(csi_delay=1))  # not yet reported
    assert (view(during(2, home == 0)) != seen).any()
    assert (view(during(1, home == 1)) != seen).any()


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        (MULTICELL, {}),
        (FAIR, {"reward": "over_greedy", "csi_error_db": 3}),
        (TRAFFIC, {"reward": "difference", "rate_model": "mcs"}),
    ],
)
def test_the_option_changes_only_what_is_seen(task, keywords):
    plain, told = (gym.make(task, episode_length=4, observation=one, **keywords) for one in ("global", "neighbours"))
    configs = plain.unwrapped.config, told.unwrapped.config
    assert configs[0].discount == configs[1].discount
    plain.action_space.seed(0)
    for seed in (3, None):
        plain.reset(seed=seed), told.reset(seed=seed)
        for _ in range(4):
            action = plain.action_space.sample()
            one, other = plain.step(action), told.step(action)
            np.testing.assert_equal(one[1:], other[1:])
            for name, values in configs[0].layout.split(one[0]).items():
                np.testing.assert_array_equal(configs[1].layout.read(name, other[0]), values)


def test_shaped_rewards_leave_the_views_alone():
    np.testing.assert_array_equal(played(FAIR, {})[1], played(FAIR, {"reward": "difference"})[1])


def test_a_new_episode_remembers_nothing_and_a_pickled_one_goes_on():
    env, *_ = played(TRAFFIC, {"episode_length": 5})
    copy, action = pickle.loads(pickle.dumps(env)), env.action_space.sample()
    views = env.step(action)[0]
    np.testing.assert_array_equal(copy.step(action)[0], views)
    after = env.reset(seed=[None, 7], options={"reset_mask": np.array([False, True])})[0]
    np.testing.assert_array_equal(after[0], views[0])
    np.testing.assert_array_equal(after[1], copy.reset(seed=[0, 7])[0][1])


def test_a_view_does_not_grow_with_the_network():
    sizes = {make_config(FAIR, observation="neighbours", cells=cells).team.view_size for cells in (1, 3, 200)}
    assert len(sizes) == 1


def test_any_observation_in_the_space_gives_views_and_real_neighbours():
    config = make_config(FAIR, observation="neighbours")
    observations = np.random.default_rng(0).uniform(-8, 8, (9, config.observation_size)).astype(np.float32)
    assert np.abs(config.team.views(observations)).max() <= 8
    assert set(config.team.neighbours(observations).ravel()) <= set(range(-1, config.team.size))
    assert make_config(FAIR).team.neighbours(np.zeros((2, 1))) is None


@pytest.mark.parametrize("count", [-1, 33, 1.5, "many"])
def test_a_bad_number_of_neighbours_is_refused(count):
    with pytest.raises((ValueError, TypeError), match="neighbours"):
        make_config(FAIR, observation="neighbours", neighbours=count)
