"""The general allocator, against `evaluate_plan` and grid searches."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from noma_envs import make_config
from noma_envs.allocation import allocators
from noma_envs.allocation.search import search
from noma_envs.multicell import dinkelbach, evaluate_plan
from noma_envs.part import Part
from noma_envs.rules import NO_WEIGHTS
from plain_links import random_config, random_gains, random_members
from support import MULTI, snapshots

PENALTY = {"min_rate_bps": 2e5, "min_rate_penalty": 0.5}


def searched(config, gains, members, effort=0, start_w=None):
    """Each member's watts, the reward that the search expects, and what `evaluate_plan` makes of them."""
    batch, users = len(gains), config.total_users
    watts, expected = np.empty(members.shape, np.float32) if start_w is None else start_w.copy(), np.empty(batch)
    budgets_w = (
        np.full((batch, users), config.user_power_w) if config.phy.uplink else np.tile(config.budgets_w, (batch, 1))
    )
    search(
        gains, members, config.priority_rows(batch), NO_WEIGHTS, budgets_w, config.rules, effort, start_w is not None,
        watts, expected,
    )  # fmt: skip
    return (
        watts,
        expected,
        evaluate_plan(gains, members, watts if allocators.by_member(config) else watts.sum(3), config),
    )


def best_on_grid(config, gains, members):
    """A grid over all watts, drawn closer around its best point four times. Zero always stays on it."""
    shape = members.shape if allocators.by_member(config) else members.shape[:2]
    size, most_w = np.prod(shape), config.most_power_w
    points = {2: 100, 4: 12, 6: 5}[size]
    axes, best, span = [np.geomspace(1e-5 * most_w, most_w, points)] * size, -np.inf, 1e5
    for _ in range(5):
        grid = np.stack(np.meshgrid(*[np.append(axis, 0) for axis in axes]), axis=-1).reshape(-1, *shape)
        grid = grid[config.phy.uplink | (grid.reshape(len(grid), len(members), -1).sum(axis=2) <= most_w).all(axis=1)]
        plans = (np.broadcast_to(one, (len(grid), *one.shape)) for one in (gains, members))
        rewards = evaluate_plan(*plans, grid, config).reward
        best, span = max(best, rewards.max()), span ** (3 / points)
        axes = [
            np.minimum(watts * np.geomspace(span**-0.5, span**0.5, points), most_w)
            for watts in grid[rewards.argmax()].flat
        ]
    return best


@pytest.mark.parametrize(
    "keywords",
    [
        PENALTY,
        PENALTY | {"split": "min_rate"},
        PENALTY | {"split": "min_rate", "priorities": [1, 3, 3, 1]},
        PENALTY | {"split": "min_rate", "sic": False, "min_rate_bps": 5e4},
        PENALTY | {"direction": "uplink"},
        PENALTY | {"direction": "uplink", "objective": "sum_rate", "sic_residual": 0.02},
        PENALTY | {"places": 3, "users": 3, "min_rate_bps": 5e4},
        PENALTY | {"places": 3, "users": 3, "split": "min_rate"},
        {"places": 3, "users": 3, "split": "weighted", "priorities": [1, 2, 4, 4, 2, 1]},
        {"split": (0.2, 0.8), "max_sinr_db": 15},
        {"objective": "max_min", "direction": "uplink"},
        {"objective": "max_min", "split": 0.1},
    ],
    ids=str,
)
def test_the_search_matches_a_grid(keywords):
    config = make_config(MULTI, **{"cells": 2, "users": 2, "subchannels": 1} | keywords)
    gains = snapshots(config, 8)[1]
    members = config.pairs.members_of(np.zeros((8, 2, 1), int))
    best = np.array([best_on_grid(config, *one) for one in zip(gains, members)])
    scale = np.abs(best).mean()
    assert (best - searched(config, gains, members)[2].reward).mean() < 0.06 * scale
    assert (best - searched(config, gains, members, effort=32)[2].reward).clip(0).mean() < 0.005 * scale


@pytest.mark.parametrize("seed", range(80))
def test_the_search_earns_what_it_expects_alone_or_in_a_batch(seed):
    rng = np.random.default_rng(seed)
    config = random_config(rng, **[{}, {"link_power_w": 0.01}][seed % 2])
    gains, members = random_gains(rng, config, 6), random_members(rng, config, 6)
    watts, expected, outcome = searched(config, gains, members)
    seated = np.array([len(set(one.flat) - {-1}) == config.total_users for one in members])
    counted = seated | (config.objective != "max_min")
    assert expected[counted] == pytest.approx(outcome.reward[counted], rel=1e-3, abs=1e-5)
    assert (searched(config, gains[4:5], members[4:5])[0] == watts[4]).all()
    assert (searched(config, gains, members, 2, watts)[1] >= expected - 1e-3 * np.abs(expected) - 1e-5).all()


@pytest.mark.parametrize("seed", range(80))
def test_extreme_settings_give_finite_watts_within_the_budgets(seed):
    rng = np.random.default_rng(seed)
    ranges = {
        "circuit_power_w": (1e-9, 1, 1e9),
        "min_rate_bps": (1e-3, 1e5, 1e15),
        "min_rate_penalty": (0, 1e-9, 1, 1e15),
        "link_power_w": (None, 1e-9, 1e6),
        "max_sinr_db": (None, None, -100, 300),
        "rate_model": ("shannon", "shannon", "mcs"),
        "direction": ("uplink", "downlink"),
    }
    fixed = {key: values[rng.integers(len(values))] for key, values in ranges.items()}
    fixed["user_power_w" if fixed["direction"] == "uplink" else "max_power_w"] = rng.choice([1e-6, 1, 1e6]).item()
    config = random_config(rng, **fixed)
    gains = np.minimum(random_gains(rng, config, 20, -100, 200), np.float32(config.max_gain / 2))
    gains[:5] *= rng.random(gains[:5].shape) < 0.5
    gains[5], gains[6] = 0, gains[6].max()
    members, weights = random_members(rng, config, 20), rng.choice([0, 1e-9, 1], (20, config.total_users))
    for given in (None, weights):
        watts = dinkelbach(gains, None, config, given, members)
        assert np.isfinite(evaluate_plan(gains, members, watts, config).reward).all()  # which checks the budgets


@pytest.mark.parametrize("keywords", [{"split": "min_rate"}, {"direction": "uplink"}, {"objective": "max_min"}])
def test_a_budget_of_zero_leaves_the_others_their_power(keywords):
    class Blackout(Part):
        def before(self, state, slot):
            name = "user_power_w" if "direction" in keywords else "max_power_w"
            setattr(slot, name, getattr(slot, name) * (np.arange(getattr(slot, name).shape[1]) > 0))

    env = gym.make_vec(MULTI, 8, parts=[Blackout()], **PENALTY, **keywords)
    env.reset(seed=0), env.action_space.seed(0)
    rates = env.step(env.action_space.sample())[-1]["user_rates_bps"]
    assert not rates[:, 0].any() and (rates[:, 4:] >= 2e5).mean() > 0.6


def test_a_penalty_is_weighed_against_the_rate_that_it_costs():
    def outage(penalty):
        config = make_config(
            MULTI, users=6, subchannels=3, split="min_rate", min_rate_bps=1e5, min_rate_penalty=penalty
        )
        gains, members = snapshots(config, 50)[1], np.broadcast_to(np.arange(18).reshape(3, 3, 2), (50, 3, 3, 2))
        outcome = evaluate_plan(gains, members, dinkelbach(gains, None, config, members=members), config)
        return (outcome.user_rates_bps < 1e5).mean()

    outages = [outage(penalty) for penalty in (1e-6, 0.1, 10)]
    assert outages[0] > 0.45 and outages[2] < 0.1 and all(a > b + 0.03 for a, b in itertools.pairwise(outages))
