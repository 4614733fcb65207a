"""Geometry, path loss and movement. The figures in data/outdoors.json were computed with NVIDIA's Sionna 2.2.0."""

import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from scipy import special, stats

import noma_envs
from noma_envs import make_config
from noma_envs.channel.outdoors import OUTDOORS
from support import DATA, FLAT, MULTI, SELECTIVE, TRAFFIC

SIONNA = json.loads((DATA / "outdoors.json").read_text())
HEXAGONS = {"cell_shape": "hexagon", "site_distance_m": 500, "min_distance_m": 35}
UMA = HEXAGONS | {"cells": 21, "sectors": 3, "wrap_around": True, "path_loss": "uma", "subchannels": 1}


def opened(count, task=MULTI, seed=0, **keywords):
    envs = gym.make_vec(task, count, **keywords)
    envs.reset(seed=seed)
    return envs.simulator.channel


def advanced(channel, slots=1):
    for _ in range(slots):
        channel.advance(np.ones(len(channel.gains), bool))
    return channel


def loss_db(channel):
    return -10 * np.log10(channel.mean_gains.astype(float))


def fades(channel):
    return channel.gains / channel.mean_gains[:, :, None]


def sir_db(channel, serving):
    gains = channel.mean_gains.astype(float)
    own = np.take_along_axis(gains, serving[:, None], axis=1)[:, 0]
    return 10 * np.log10(own / (gains.sum(axis=1) - own))


def own_offsets(channel):
    scenario = channel.scenario
    return (channel.positions_m - channel.sites_m[:, scenario.home // scenario.sectors]) @ [1, 1j]


def hexagon_radii(offsets):
    return np.max([(offsets * np.exp(1j * np.pi / 3 * side)).real for side in range(6)], axis=0)


def free_space_db(distance_m, config):
    return 20 * np.log10(distance_m * config.carrier_hz) - 147.55


def scattered(rng, config):
    return rng.uniform(-100, 400, (config.total_users, 2))


@pytest.mark.parametrize("name", OUTDOORS)
def test_outdoor_path_loss_and_line_of_sight_equal_sionnas(name):
    case = SIONNA["path_loss"][name]
    ground_m, keywords = np.array(case["distance_2d_m"]), {"cells": 1, "path_loss": name}
    np.testing.assert_allclose(OUTDOORS[name].sight_probability(ground_m), case["los_probability"], atol=6e-6)
    keywords["users_m"] = ground_m[:, None] * [0.6, 0.8]
    bare, shadowed = opened(6000, **keywords, shadowing_db=0), opened(6000, **keywords)
    seen = np.abs(loss_db(bare)[:, 0] - case["los_db"]) < 1e-3
    assert (seen | (np.abs(loss_db(bare)[:, 0] - case["nlos_db"]) < 1e-3)).all()
    np.testing.assert_allclose(seen.mean(axis=0), case["los_probability"], rtol=0.04, atol=0.008)
    shadowing_db = (loss_db(shadowed) - loss_db(bare))[:, 0]
    wanted_db = 4, {"uma": 6, "umi": 7.82}[name]
    assert (shadowing_db[seen].std(), shadowing_db[~seen].std()) == pytest.approx(wanted_db, rel=0.03)


def test_the_uma_network_is_within_a_decibel_of_sionnas():
    case, channel = SIONNA["uma_network"], opened(80, **UMA, users=10, association="strongest", max_users=24)
    coupling_db = np.take_along_axis(loss_db(channel), channel.serving[:, None], axis=1)
    for found, name in ((coupling_db, "coupling_loss_db"), (sir_db(channel, channel.serving), "sir_db")):
        np.testing.assert_allclose(np.percentile(found, case["percentiles"]), case[name], atol=1)


@pytest.mark.parametrize(("sites", "step"), [(7, (2, 1)), (19, (3, 2))])
def test_sectors_and_images_follow_the_formulas(sites, step):
    channel = advanced(opened(2, **UMA | {"cells": 3 * sites, "path_loss": "umi"}, users=2, speed_m_s=900), 30)
    shifts = np.append(0, 500 * (step[0] + step[1] * np.exp(1j * np.pi / 3)) * np.exp(1j * np.pi / 3 * np.arange(6)))
    offsets = (channel.positions_m[:, None] - channel.sites_m[:, :, None]) @ [1, 1j]
    offsets = offsets - shifts[np.abs(offsets[..., None] - shifts).argmin(axis=3)]
    r, breakpoint_m, seen = np.abs(offsets).clip(35), 4 * 9 * 0.5 * 3.5e9 / 299_792_458, channel.terrain.in_sight
    d, f = np.log10(np.hypot(r, 8.5)), np.log10(3.5)
    beyond_db = 32.4 + 40 * d + 20 * f - 9.5 * np.log10(breakpoint_m**2 + 8.5**2)
    path_db = np.where(r < breakpoint_m, 32.4 + 21 * d + 20 * f, beyond_db)
    path_db = np.where(seen, path_db, np.maximum(path_db, 22.4 + 35.3 * d + 21.3 * f))
    path_db += np.where(seen, 4, 7.82) * channel.terrain.shadows  # which a site's sectors share
    for sector, boresight in enumerate((30, 150, 270)):
        phi, theta = np.angle(offsets / np.exp(1j * np.radians(boresight)), deg=True), np.degrees(np.arctan2(8.5, r))
        antenna_db = 8 - np.minimum(12 * (phi / 65) ** 2 + 12 * (theta / 65) ** 2, 30)
        np.testing.assert_allclose(loss_db(channel)[:, sector::3], path_db - antenna_db, atol=1e-3)


@pytest.mark.parametrize("sites", [7, 19])
def test_wrap_around_gives_edge_cells_the_centres_sir(sites):
    for wrap_around in (True, False):
        channel = opened(150, **HEXAGONS, cells=sites, users=8, subchannels=1, wrap_around=wrap_around)
        sirs = sir_db(channel, channel.serving).reshape(150, sites, 8)
        least = min(stats.ks_2samp(sirs[:, 0].ravel(), sirs[:, m].ravel()).pvalue for m in range(1, sites))
        assert least > 1e-4 if wrap_around else least < 1e-9


@pytest.mark.parametrize("sectors", [1, 3])
@pytest.mark.parametrize("shape", ["disc", "hexagon"])
def test_users_stay_uniform_over_their_cell_as_they_move(shape, sectors):
    channel = opened(500, cell_shape=shape, sectors=sectors, min_distance_m=80, speed_m_s=70, slot_s=1)
    tried = np.random.default_rng(0).uniform(-240, 240, (40_000, 2)) @ [1, 1j]
    radii = hexagon_radii if shape == "hexagon" else np.abs
    boresights = np.exp(1j * np.radians(30 + 120 * (channel.scenario.home % sectors)))
    wanted = tried[(radii(tried) <= 200) & (abs(tried) >= 80)] / boresights[0]
    wanted = wanted[abs(np.angle(wanted)) <= np.pi / sectors]
    for slots in (0, 23):
        offsets = own_offsets(advanced(channel, slots))
        assert radii(offsets).max() <= 200.001 and abs(offsets).min() >= 79.999
        assert abs(np.angle(offsets / boresights)).max() <= np.pi / sectors + 1e-6
        for feature in (np.abs, np.angle):
            assert stats.ks_2samp(feature(offsets / boresights).ravel(), feature(wanted)).pvalue > 1e-3


def test_users_go_straight_on_and_turn_back():
    channel = opened(50, speed_m_s=20, min_speed_m_s=10, slot_s=0.5, association="nearest")
    start_m, first = channel.positions_m @ [1, 1j], channel.velocities_m_s @ [1, 1j]
    assert stats.kstest(abs(first).ravel(), "uniform", (10, 10)).pvalue > 1e-3
    assert stats.kstest(np.angle(first).ravel(), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3
    slots = np.array([(advanced(channel).positions_m @ [1, 1j] - start_m) / (0.5 * first) for _ in range(200)])
    np.testing.assert_allclose(slots.imag, 0, atol=1e-9)
    steps = np.diff(slots.real, axis=0)
    assert abs(steps).max() < 1 + 1e-9 and np.isclose(abs(steps), 1).mean() > 0.95
    assert (steps < 0).any(axis=0).all() and abs(channel.positions_m - [200, 150]).max() < 420


def test_users_leave_a_wrapped_network_on_one_side_and_come_back_on_the_other():
    channel = opened(20, **HEXAGONS, cells=7, wrap_around=True, association="nearest", speed_m_s=90, slot_s=1)
    velocities_m_s = channel.velocities_m_s
    offsets = (advanced(channel, 60).positions_m[:, None] - channel.sites_m[:, :, None]) @ [1, 1j]
    assert hexagon_radii(offsets).min(axis=1).max() <= 250.001 and (channel.velocities_m_s == velocities_m_s).all()


def test_shadowing_decorrelates_with_the_distance_moved():
    keywords = {"path_loss_exponent": 0, "path_loss_1m_db": 100, "speed_m_s": 4, "slot_s": 0.5, "decorrelation_m": 20}
    channel = opened(1500, **keywords)
    first = loss_db(channel).ravel() - 100
    for slots, moved_m in ((1, 2), (9, 20), (20, 60)):
        later = loss_db(advanced(channel, slots)).ravel() - 100
        assert np.corrcoef(first, later)[0, 1] == pytest.approx(np.exp(-moved_m / 20), abs=0.015)
        assert stats.kstest(later / 8, "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(later.reshape(1500, -1).T) - np.eye(36)).max() < 0.12


@pytest.mark.parametrize("task", [MULTI, TRAFFIC, SELECTIVE])
@pytest.mark.parametrize("slowest", [None, 0])
def test_fading_follows_each_users_speed(task, slowest):
    channel = opened(1500, task, speed_m_s=30, min_speed_m_s=slowest, carrier_hz=2e9)
    series = np.array([fades(channel), fades(advanced(channel)), fades(advanced(channel))])[:, :, :, :4]
    assert stats.kstest(series[2, :, :, 0].ravel(), "expon").pvalue > 1e-3
    speeds = np.hypot(*channel.velocities_m_s.T).T
    rho = np.broadcast_to(special.j0(2 * np.pi * speeds * 2e9 / 3e8 * 1e-3)[:, None, None], series[0].shape)
    for some in (rho <= np.median(rho), rho >= np.median(rho)):
        found = np.corrcoef(series[:, some])[0, 1:]
        np.testing.assert_allclose(found, [(rho[some] ** 2).mean(), (rho[some] ** 4).mean()], atol=0.025)


@pytest.mark.parametrize("task", [MULTI, FLAT, SELECTIVE])
def test_rician_fading_has_its_distribution(task):
    k = 10**0.6
    found = fades(advanced(opened(600, task, rician_k_db=6)))[:, :, 1].ravel()
    assert stats.kstest(2 * (k + 1) * found, "ncx2", (2, 2 * k)).pvalue > 1e-3


def test_outdoors_only_links_in_sight_have_a_steady_path():
    channel = opened(100, cells=6, sectors=3, path_loss="uma", rician_k_db=30)
    seen, by_link = channel.terrain.in_sight.repeat(3, axis=1), fades(channel).transpose(0, 1, 3, 2)
    assert by_link[seen].std() < 0.06 and by_link[~seen].std() == pytest.approx(1, abs=0.05)


def test_own_sites_users_and_path_loss():
    sites_m, users_m = np.array([[0, 0], [500, 0]]), np.array([[3, 4], [100, 0], [0, 50], [450, 0], [500, 90]])
    keywords = {"sites_m": sites_m, "users_m": users_m, "path_loss": free_space_db, "carrier_hz": 2e9}
    env = gym.make(MULTI, **keywords, shadowing_db=0, max_power_w=(40, 1)).unwrapped
    env.reset(seed=0)
    assert (env.config.cells, env.config.users, env.config.scenario.associates) == (2, (3, 2), False)
    assert (env.config.sites_m == sites_m).all() and (env.positions_m == users_m).all()
    distances_m = np.linalg.norm(sites_m[:, None] - users_m, axis=2).clip(10)
    np.testing.assert_allclose(-10 * np.log10(env.mean_gains), free_space_db(distances_m, env.config), atol=1e-3)
    assert opened(1, sites_m=sites_m, users_m=users_m[::-1]).serving.tolist() == [[1, 1, 0, 0, 0]]
    listed = opened(1, sites_m=sites_m, users_m=users_m, users=(2, 3), association="drop")
    assert listed.serving.tolist() == [[0, 0, 1, 1, 1]]
    assert make_config(FLAT, users_m=users_m).users == 5


def test_new_keywords_leave_a_seeds_other_draws_alone():
    plain = opened(3)
    for keywords in ({"association": "strongest"}, {"sites_m": plain.sites_m[0]}):
        assert (opened(3, **keywords).gains == plain.gains).all()
    same_law = opened(3, path_loss=lambda distance_m, config: 38.5 + 32 * np.log10(distance_m))
    np.testing.assert_allclose(same_law.gains, plain.gains, rtol=1e-4)
    assert (opened(3, speed_m_s=3, rician_k_db=3).mean_gains == plain.mean_gains).all()


RANGES = {"cell_radius_m": "100:300", "min_distance_m": "5:50", "speed_m_s": "10:900", "rician_k_db": "0:9"}
NETWORKS = [
    {},
    RANGES | {"carrier_hz": "1e9:6e9", "decorrelation_m": "5:50", "path_loss": "umi", "association": "nearest"},
    UMA | {"site_distance_m": "300:600", "users": 2, "placement": "random", "speed_m_s": 50, "min_speed_m_s": 0},
    {"users_m": scattered, "path_loss": free_space_db, "speed_m_s": 500, "association": "strongest"},
    {"sites_m": [[0, 0], [90, 300]], "users_m": [[9, 250], [1, 2], [80, 0]], "sectors": 3, "shadowing_db": "2:6"},
]


@pytest.mark.parametrize("keywords", NETWORKS)
def test_an_episode_is_the_same_in_any_batch_and_in_a_copy(keywords):
    envs, alone = gym.make_vec(MULTI, 3, threads=2, **keywords), advanced(opened(1, seed=9, **keywords), 4)
    envs.reset(seed=0)
    advanced(envs.simulator.channel, 2)
    before = copy.deepcopy(envs.simulator.channel)
    envs.reset(seed=[None, 9, None], options={"reset_mask": np.array([False, True, False])})
    channel = advanced(pickle.loads(pickle.dumps(envs.simulator.channel)), 4)
    advanced(before, 4)
    for name in ("gains", "positions_m", "sites_m", "serving", "roster"):
        assert (getattr(channel, name)[1] == getattr(alone, name)[0]).all()
        assert (getattr(channel, name)[::2] == getattr(before, name)[::2]).all()


@pytest.mark.parametrize("keywords", NETWORKS)
def test_a_part_can_move_sites_and_users_under_every_model(keywords):
    channel = opened(2, **keywords)
    sites_m, positions_m, means = channel.sites_m.copy(), channel.positions_m.copy(), channel.mean_gains.copy()
    np.testing.assert_allclose(channel.mean_gains_at(sites_m + 77, positions_m + 77), means, rtol=1e-4)
    assert (channel.mean_gains_at(sites_m, positions_m + np.array([0, 60])[:, None, None])[0] == means[0]).all()
    elsewhere = channel.mean_gains_at(sites_m, positions_m + 60)
    assert (channel.mean_gains == means).all() and np.median(abs(np.log(elsewhere / means))) > 0.05
    channel.move(sites_m, positions_m + 60)
    assert (channel.mean_gains == elsewhere).all() and (channel.positions_m == positions_m + 60).all()


@pytest.mark.parametrize("keywords", [*NETWORKS[1:3], NETWORKS[4], {"path_loss": "uma", "shadowing_db": 8}])
def test_keywords_survive_json(keywords):
    config = make_config(MULTI, **keywords)
    assert make_config(MULTI, **json.loads(json.dumps(config.describe()))).keywords == config.keywords


def test_each_episode_draws_its_ranges():
    envs = gym.make_vec(MULTI, 200, **RANGES, users=30, subchannels=1)
    envs.reset(seed=0)
    drawn, channel = envs.drawn, envs.simulator.channel
    away_m = abs(own_offsets(channel))
    np.testing.assert_allclose(channel.sites_m[:, 1, 0], 2 * drawn["cell_radius_m"])
    np.testing.assert_allclose(away_m.max(axis=1), drawn["cell_radius_m"], rtol=0.06)
    np.testing.assert_allclose(np.hypot(*channel.velocities_m_s[:, 0].T), drawn["speed_m_s"])
    assert (away_m.min(axis=1) > drawn["min_distance_m"]).all()
    assert np.corrcoef(fades(channel).std(axis=(1, 2, 3)), drawn["rician_k_db"])[0, 1] < -0.9


def test_defaults_follow_and_come_back():
    config = make_config(TRAFFIC, **HEXAGONS, path_loss="uma", speed_m_s=3, min_speed_m_s=1)
    assert (config.cell_radius_m, config.shadowing_db, config.fading_correlation) == (250, None, None)
    back = config.replace(path_loss=None, speed_m_s=None, cell_radius_m=100)
    assert (back.sites_m[1, 0], back.shadowing_db, back.fading_correlation) == (200, 8, 0.9)
    stated = make_config(MULTI, speed_m_s=3, fading_correlation=0.5).replace(speed_m_s=6)
    assert stated.fading_correlation == 0.5


@pytest.mark.parametrize("failing", ["users_m", "path_loss"])
def test_a_function_that_raises_changes_nothing(failing):
    broken, keywords = [], NETWORKS[3] | {"cell_radius_m": "100:300"}

    def fragile(*arguments):
        if broken:
            raise KeyError("mine")
        return keywords[failing](*arguments)

    env, twin = gym.make(MULTI, **keywords | {failing: fragile}), gym.make(MULTI, **keywords)
    env.reset(seed=1), twin.reset(seed=1)
    broken.append(True)
    with pytest.raises(KeyError, match="mine"):
        env.reset(seed=2)
    if failing == "path_loss":
        with pytest.raises(KeyError, match="mine"):
            env.step(np.zeros(12, int))
    broken.clear()
    for _ in range(2):
        assert (env.step(np.zeros(12, int))[0] == twin.step(np.zeros(12, int))[0]).all()
    assert env.unwrapped.episode_totals() == twin.unwrapped.episode_totals()


TRACE = {"channels": np.full((2, 3, 4, 12), 1e-10), "channels_unit": "power"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"path_loss": "uma", "path_loss_exponent": 3}, "path_loss_exponent belongs to the power law"),
        ({"path_loss": "rma"}, "unknown path_loss"),
        ({"path_loss": "uma", "carrier_hz": 3.5}, "carrier_hz must be from 5e"),
        ({"path_loss": lambda d, config: -d}, "0 or more"),
        ({"path_loss": lambda d, config: d**-3}, "linear ratio"),
        ({"path_loss": lambda d, config: d[0]}, "shape of the distances"),
        ({"carrier_hz": 2e9}, "carrier_hz counts only"),
        ({"decorrelation_m": 10}, "decorrelation_m .* needs a speed_m_s"),
        ({"min_speed_m_s": 1}, "min_speed_m_s needs a speed_m_s"),
        ({"speed_m_s": "1:5", "min_speed_m_s": 2}, "exceeds speed_m_s"),
        ({"fading_correlation": None}, "only with a speed_m_s"),
        ({"shadowing_db": None}, "only with path_loss"),
        ({"sectors": 2}, "1 or 3"),
        ({"sectors": 3, "cells": 7}, "multiple of 3"),
        ({"wrap_around": True, "sectors": 3}, "21 or 57"),
        ({"wrap_around": True, "sites_m": np.ones((7, 2))}, "cannot go with sites_m"),
        ({"sites_m": [[0, 0]], "cells": 2}, "give 1 cells"),
        ({"sites_m": [[0, 0]], "site_distance_m": 9}, "site_distance_m plays no part"),
        ({"sites_m": [[0, 0, 25]]}, r"sites_m must have shape \(1, 2\)"),
        ({"sites_m": [[0, np.nan]]}, "no NaN"),
        ({"sites_m": 5}, "sites_m must list"),
        ({"users_m": np.ones((5, 2)), "users": 5}, "users_m lists 5"),
        ({"users_m": np.ones((7, 2)), "association": "drop"}, "users must say how many"),
        ({"users_m": lambda rng, config: np.ones((4, 2))}, r"users_m returns must have shape \(12, 2\)"),
        ({"users_m": scattered, "placement": "random"}, "placement plays no part"),
        ({"max_users": 6}, "max_users needs association"),
        ({"association": "nearest", "max_users": 3}, "seats 9 users in all"),
        ({"association": "nearest", "handover_margin_db": 3}, "needs association='strongest'"),
        ({"min_distance_m": "10:150", "cell_radius_m": "100:300"}, "exceeds cell_radius_m"),
        (TRACE | {"speed_m_s": 3}, "speed_m_s plays no part with channels"),
        (TRACE | {"association": "nearest"}, "needs positions"),
    ],
)
def test_what_cannot_work_is_refused_by_name(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gym.make(MULTI, **keywords).reset(seed=0)


@pytest.mark.parametrize(("task", "keywords"), [(MULTI, NETWORKS[2] | {"association": "strongest"}), (FLAT, RANGES)])
def test_pictures_show_movement_and_handovers(task, keywords):
    from matplotlib.figure import Figure

    env, figure = noma_envs.parallel_env(task, **keywords | {"speed_m_s": 9000}), Figure()
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 0))
    env.unwrapped.simulator.draw(figure, 0)
    labels = " ".join(figure.axes[0].get_legend_handles_labels()[1])
    assert "m/s" in labels and ("handed over" in labels) == (task == MULTI)
    assert len(figure.axes[0].patches) == env.unwrapped.config.cells
