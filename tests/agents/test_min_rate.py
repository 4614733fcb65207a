"""The tasks with a minimum rate, and the solvers and rules for any one-slot problem."""

import numpy as np
import pytest

from noma_agents import load
from noma_agents.catalogue import agents_for, anchors
from noma_agents.min_rate.solvers import Optimum
from noma_agents.multicell.agent import IN_WATTS
from noma_agents.multicell.solvers import Optimum as PairOptimum
from noma_bench import protocol
from noma_bench.experiments.min_rate import SMALL_NETWORKS, against_grid
from noma_envs import make_config
from noma_envs.multicell import evaluate_plan

MAIN, QOS, UPLINK = "NOMA-MultiCell-v0", "NOMA-MultiCellQoS-v0", "NOMA-Uplink-v0"
SMALL = {"cells": 2, "users": 4, "subchannels": 2}


def one_slot(task, **keywords):
    return make_config(task, episode_length=1, **IN_WATTS, **keywords)


def played(agent, config, slots=4):
    """The `info` of the first slots, with the reward."""
    agent = load(agent, config) if isinstance(agent, str) else agent
    return {key: values[:, 0] for key, values in protocol.play(agent, config, "validation", slots).items()}


@pytest.mark.parametrize("task", [QOS, UPLINK])
def test_the_oma_twin_has_a_place_for_everyone_in_the_same_band(task):
    twin = make_config(task, access="oma")
    assert (twin.subchannels, twin.subchannel_hz, twin.places) == (6, 90e3, 1)
    assert twin.replace(access="noma").describe() == make_config(task).describe()
    assert twin.replace(cells=2).subchannels == 6
    given = make_config(task, access="oma", subchannels=3, subchannel_hz=180e3)
    assert (given.subchannels, given.subchannel_hz) == (3, 180e3)


def test_the_direction_turns_one_task_into_the_other():
    assert make_config(UPLINK, direction="downlink").describe() == make_config(QOS).describe()
    assert make_config(QOS, direction="uplink").describe() == make_config(UPLINK).describe()


@pytest.mark.parametrize("task", [QOS, UPLINK])
@pytest.mark.parametrize(("keywords", "levels"), SMALL_NETWORKS)
def test_the_reference_matches_a_grid_search(task, keywords, levels):
    ours, grids = against_grid(one_slot(task, **keywords), 3, levels)
    assert ours.mean() >= 0.995 * grids.mean() > 0
    assert grids.mean() >= 0.95 * ours.mean(), "a weak yardstick would show nothing"


def test_a_penalty_is_aimed_at_under_the_papers_split():
    """Every choice of pairs and 13 powers for each link, against the two-user solver, which cannot see a penalty."""
    config, slots = one_slot(MAIN, **SMALL, min_rate_bps=100e3, min_rate_penalty=1.0), 2
    observations = protocol.start(config, "validation", slots).observe()
    gains, levels_w = config.gains_from_observations(observations), np.append(0, np.geomspace(1e-4, 1, 12))
    power_w = np.stack(np.meshgrid(*[levels_w] * 4), axis=-1).reshape(-1, 2, 2)
    grid = np.full(slots, -np.inf)
    for b, one, two in np.ndindex(slots, 6, 6):  # pair i and pair 5 - i serve a whole cell
        members = config.pairs.members_of(np.array([[[one, 5 - one], [two, 5 - two]]]))
        copies = (np.broadcast_to(each, (len(power_w), *each.shape[1:])) for each in (gains[b : b + 1], members))
        grid[b] = max(grid[b], evaluate_plan(*copies, power_w, config).reward.max())
    assert played("optimum", config, slots)["reward"].mean() >= 0.995 * grid.mean() > 0
    blind = PairOptimum(config.replace(min_rate_penalty=0))
    assert played(blind, config, slots)["reward"].mean() < grid.mean() - 1


@pytest.mark.parametrize("keywords", [{}, {"objective": "sum_rate", "max_power_w": 0.01}, {"access": "oma"}])
def test_it_agrees_with_the_two_user_optimum_where_both_apply(keywords):
    config = one_slot(MAIN, **SMALL, **keywords)
    annealing = Optimum(config)
    annealing.alternating = None
    ours, theirs = (played(agent, config)["reward"].mean() for agent in (annealing, PairOptimum(config)))
    assert ours == pytest.approx(theirs, rel=3e-3)


def test_max_min_on_one_link_matches_its_closed_form():
    """With equal SINRs s, the watts add up to s / strong + s (1 / weak + s / strong)."""
    config = one_slot(QOS, cells=1, users=2, subchannels=1, objective="max_min", min_rate_penalty=0)
    gains = config.gains_from_observations(protocol.start(config, "validation", 4).observe())
    weak, strong = np.sort(gains.reshape(4, 2).astype(float) / config.noise_w).T
    half = (1 + strong / weak) / 2
    sinr = np.sqrt(half**2 + config.max_power_w * strong) - half
    np.testing.assert_allclose(played("optimum", config)["reward"], 0.18 * np.log2(1 + sinr), rtol=3e-3)


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        (MAIN, {"places": 3}),
        (MAIN, {"sic": False, "coverage": False}),
        (MAIN, {"max_sinr_db": 15, "link_power_w": 0.01}),
        (MAIN, {"objective": "max_min"}),
        (MAIN, {"min_rate_bps": 1e3, "min_rate_penalty": 1e-3, "association": "nearest", "max_users": 6}),
        (MAIN, {"split": [0.2, 0.8], "priorities": [1, 2, 3, 4, 0, 1, 1, 1]}),
        (QOS, {"split": "agent", "sic_residual": 0.01}),
        (QOS, {"objective": "sum_rate", "max_power_w": [0.01, 1]}),
        (QOS, {"association": "strongest", "max_users": 7}),
        (QOS, {"min_rate_bps": 1e9}),
        (UPLINK, {"users": [2, 7], "objective": "sum_rate", "link_power_w": 0.25}),
        (UPLINK, {"places": 4, "subchannels": 1}),
    ],
)
def test_no_rule_beats_the_reference_and_it_needs_no_repair(task, keywords):
    config = one_slot(task, **SMALL | keywords)
    agent = load("optimum", config)
    best = played(agent, config)
    assert isinstance(agent, Optimum)
    assert agent.exact is False
    assert not best["repaired"].any()
    for name in {"random", "greedy", "matching", "alternating", "fixed-power", "fractional-power"} & agents_for(
        config
    ).keys():
        assert (played(name, config)["reward"] <= best["reward"] + 5e-3 * np.abs(best["reward"])).all(), name


def test_a_slots_plan_does_not_depend_on_the_batch():
    config = one_slot(UPLINK, **SMALL)
    agent, observations = load("optimum", config), protocol.start(config, "validation", 3).observe()
    together, alone = agent.predict(observations)[0], agent.predict(observations[2])[0]
    for key in together:
        np.testing.assert_array_equal(together[key][2], alone[key])


def test_the_downlink_rules_split_as_they_say():
    config = one_slot(QOS, cells=1)
    gains = config.gains_from_observations(protocol.start(config, "validation", 4).observe())
    for name in ("fixed-power", "fractional-power"):
        info = played(name, config)
        own = np.take_along_axis(gains, info["members"], axis=3)
        wanted = np.where(own == own.max(axis=3, keepdims=True), 1.0, 4.0) if name == "fixed-power" else own**-0.4
        wanted *= info["power_w"][..., None] / wanted.sum(axis=3, keepdims=True)
        np.testing.assert_allclose(info["member_power_w"], wanted, rtol=1e-3)
        assert info["power_w"].all()
    with pytest.raises(ValueError, match="split='paper'"):
        load("fixed-power", make_config(MAIN))


def test_the_uplink_rules_send_as_they_say():
    config = one_slot(UPLINK, cells=1)
    np.testing.assert_allclose(played("fixed-power", config)["member_power_w"], 0.2)
    info = played("fractional-power", config)
    gains = config.gains_from_observations(protocol.start(config, "validation", 4).observe())
    snrs = np.take_along_axis(gains.mean(axis=2, keepdims=True), info["members"], axis=3) * 0.2 / config.noise_w
    np.testing.assert_allclose(info["member_power_w"], 0.2 * np.maximum(snrs, 1) ** -0.4, rtol=1e-3)


def test_a_board_with_a_penalty_has_a_floor():
    assert anchors(make_config(QOS)) == anchors(make_config(UPLINK)) == ("optimum", "random")
    assert anchors(make_config(MAIN, min_rate_bps=1e5, min_rate_penalty=1)) == ("optimum", "random")
    assert anchors(make_config(MAIN, places=3)) == ("optimum",)
