import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noma_agents import load
from noma_agents.multicell.agent import IN_WATTS
from noma_agents.multicell.solvers import Optimum, best_pairs, upper_bound
from noma_agents.multicell.solvers.alternating import Search
from noma_bench import evaluate
from noma_bench.experiments.solvers import rayleigh_links
from noma_envs import make_config, multicell
from support import FAIR, FLAT, MULTI, TRAFFIC, covering_choices, random_plan, snapshots


def played(agent, config, observations, gains):
    pairs, power_w = config.controls.decode(load(agent, config).predict(observations)[0], (len(gains),))
    assert (multicell.repair(pairs, config) == pairs).all()
    return multicell.evaluate(gains, pairs, power_w, config).reward


@pytest.mark.parametrize(
    "keywords",
    [
        {"subchannels": 3},
        {"users": (2, 3, 5), "subchannels": 3},
        {"users": 6, "subchannels": 2},
        {"coverage": False, "subchannels": 2},
        {"access": "oma"},
        {"split": "weighted", "subchannels": 3},
    ],
    ids=str,
)
def test_best_pairs_equal_enumeration(keywords):
    config = make_config(MULTI, **keywords)
    gains, power_w = snapshots(config, 4)[1], random_plan(config, 4)[1]
    weights = np.random.default_rng(0).uniform(size=(4, config.total_users))
    pairs = best_pairs(gains, power_w, config, weights)
    assert (multicell.repair(pairs, config) == pairs).all()
    rewards = multicell.evaluate(gains, pairs, power_w, config, weights=weights).reward
    for b, m in np.ndindex(4, config.cells):
        choices = list(covering_choices(config, m))
        copies = [x[b : b + 1].repeat(len(choices), 0) for x in (gains, pairs, power_w, weights)]
        copies[1][:, m] = choices
        assert multicell.evaluate(*copies[:3], config, weights=copies[3]).reward.max() == pytest.approx(
            rewards[b], rel=1e-6
        )


@pytest.mark.parametrize(
    "keywords",
    [
        {"cells": 2, "users": (3, 2), "subchannels": 2},
        {"cells": 3, "users": (2, 3, 3), "subchannels": 1},
        {"cells": 2, "users": (3, 2), "subchannels": 2, "max_power_w": 0.02},
        {"cells": 2, "users": (3, 2), "subchannels": 2, "objective": "sum_rate"},
        {"cells": 2, "users": 2, "subchannels": 2, "access": "oma"},
    ],
    ids=str,
)
def test_optimum_equals_brute_force(keywords):
    config = make_config(MULTI, **keywords)
    gains, links = snapshots(config, 4)[1], config.cells * config.subchannels
    found, bounds = Optimum(config).solve(gains)[2], upper_bound(gains, config)
    steps = np.array(list(itertools.product(np.linspace(-1, 1, 21 if links == 3 else 5), repeat=links))).reshape(
        -1, *config.pairs.shape
    )
    for b in range(4):
        best = 0
        for choice in itertools.product(*(covering_choices(config, m) for m in range(config.cells))):
            fixed = gains[b : b + 1].repeat(len(steps), 0), np.tile(choice, (len(steps), 1, 1))
            centre = np.full(config.pairs.shape, np.log(config.max_power_w) - 7)
            for span in 7 * 0.6 ** np.arange(12):  # a grid over log power that closes in
                power_w = np.exp(centre + span * steps)
                power_w *= config.max_power_w / np.maximum(power_w.sum(2, keepdims=True), config.max_power_w)
                rewards = multicell.evaluate(*fixed, power_w, config).reward
                centre, best = np.log(power_w[rewards.argmax()]), max(best, rewards.max())
        assert found[b] == pytest.approx(best, rel=2e-3) and best <= bounds[b]


def test_the_default_network_is_solved_and_certified():
    config = make_config(MULTI, power="agent")
    observations, gains = snapshots(config, 150)
    solver = Optimum(config)
    pairs, _, rewards = solver.solve(gains)
    assert solver.exact and 1 <= upper_bound(gains[:8], config).mean() / rewards[:8].mean() < 1.01
    assert played("alternating", config, observations, gains).mean() > 0.985 * rewards.mean()
    assert (
        multicell.evaluate(gains, pairs, multicell.dinkelbach(gains, pairs, config), config).reward.mean()
        > 0.985 * rewards.mean()
    )


@settings(max_examples=12)
@given(
    users=st.lists(st.integers(2, 4), min_size=1, max_size=3),
    subchannels=st.integers(1, 3),
    extra=st.sampled_from(
        [{}, {"objective": "sum_rate"}, {"max_power_w": 0.03}, {"coverage": False}, {"access": "oma"}, {"split": 0.2}]
    ),
    seed=st.integers(0, 999),
)
def test_no_agent_exceeds_the_upper_bound(users, subchannels, extra, seed):
    config = make_config(MULTI, cells=len(users), users=users, subchannels=subchannels, power="agent", **extra)
    observations, gains = snapshots(config, 2, seed)
    bounds = upper_bound(gains, config, 0.02)
    agents = ["random", "near-far", "greedy", "matching", "alternating", "optimum"] + ["graph"] * (
        "objective" not in extra
    )
    assert all((played(agent, config, observations, gains) <= bounds).all() for agent in agents)


@pytest.mark.parametrize("keywords", [{"cells": 19}, {"users": 20, "subchannels": 12}], ids=str)
def test_large_networks_get_a_best_known_plan(keywords):
    config = make_config(MULTI, power="agent", **keywords)
    observations, gains = snapshots(config, 3)
    scores = [
        played(agent, config, observations, gains).mean()
        for agent in ("random", "greedy", "matching", "alternating", "optimum")
    ]
    assert scores == sorted(scores) and not Optimum(config).exact


def test_a_binding_budget_or_stale_gains_are_never_called_optimal():
    config = make_config(MULTI, objective="sum_rate")
    solver = Optimum(config)
    solver.solve(snapshots(config, 20)[1])
    assert not solver.exact and not Optimum(make_config(MULTI, csi_delay=1)).exact


NEAR_AND_FRUGAL = {"cell_radius_m": 20, "circuit_power_w": 0.01, "max_power_w": 40}  # the best watts are 60 dB down


def test_no_action_format_limits_the_reference():
    greedy, matching, alternating, optimum = (
        evaluate(name, MULTI, episodes=4, episode_length=5, **NEAR_AND_FRUGAL)
        for name in ("greedy", "matching", "alternating", "optimum")
    )
    assert optimum.exact and all((one.rewards <= optimum.rewards * 1.001).all() for one in (greedy, matching))
    assert alternating.rewards.mean() > greedy.rewards.mean()


@pytest.mark.parametrize("task", [MULTI, FAIR, TRAFFIC])
@pytest.mark.parametrize("name", ["matching", "alternating", "optimum"])
def test_solvers_ask_for_plain_watts(task, name):
    config = make_config(task)
    assert load(name, config).interface(config) == {"power": "agent", "action_format": "watts"}


@pytest.mark.parametrize(
    ("task", "keywords", "exact"),
    [
        (MULTI, IN_WATTS | NEAR_AND_FRUGAL, True),
        (MULTI, {"power": "agent"} | NEAR_AND_FRUGAL, False),
        (MULTI, {"power": "agent", "action_format": "discrete"}, False),
        (MULTI, {"power": "dinkelbach"}, False),
        (MULTI, IN_WATTS | {"sic_residual": 0.1}, False),
        (MULTI, IN_WATTS | {"sic_residual": 0.1, "access": "oma"}, True),
        (MULTI, IN_WATTS | {"noise_dbm_hz": -250, "subchannel_hz": 1}, False),  # the observation clips the gains
        (FLAT, {"noise_dbm_hz": -250, "subcarrier_hz": 1}, False),
        (FLAT, {}, True),
    ],
    ids=str,
)
def test_the_claim_to_be_exact_covers_what_is_played(task, keywords, exact):
    config = make_config(task, **keywords)
    solver = load("optimum", config)
    solver.predict(snapshots(config, 8)[0])
    assert solver.exact is exact


def test_the_search_reaches_the_best_on_and_off_pattern_of_many_links():
    config, gains = rayleigh_links(14, 40, seed=0)
    on = (np.arange(1, 2**14)[:, None] >> np.arange(14) & 1).astype(np.float32)
    best = []
    for heard in gains[:, :, 0] / config.noise_w:
        signal = on * heard.diagonal()
        best.append(np.log2(1 + signal / (1 + on @ heard - signal)).sum(axis=1).max() * config.subchannel_hz / 1e6)
    assert Search.thorough(config)(gains).rewards.mean() > 0.998 * np.mean(best)


def test_crowded_cells_end_with_exact_pairs():
    config = make_config(MULTI, users=12, subchannels=8)
    gains = snapshots(config, 4)[1]
    pairs, power_w, rewards = Search.thorough(config)(gains)
    assert (multicell.repair(pairs, config) == pairs).all()
    assert rewards.mean() > Search.quick(config)(gains).rewards.mean()
    repaired = multicell.evaluate(gains, best_pairs(gains, power_w, config), power_w, config).reward
    assert (repaired <= rewards * 1.002).all()
