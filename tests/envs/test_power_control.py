import pickle
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test

import noma_envs
from noma_envs import Part, Per, power_control
from noma_envs.objectives.fair import Fairness
from noma_envs.power_control import torch_model

TASK = "NOMA-PowerControl-v0"
DEFAULT = noma_envs.TASKS[TASK]


def started(batch=3, threads=1, **keywords):
    simulator = DEFAULT.replace(**{"action_format": "watts"} | keywords).simulator(batch, threads)
    simulator.reset(range(batch), simulator.everyone, None)
    return simulator


def step(simulator, action):
    return simulator.step(action, (simulator.batch,), simulator.everyone)[:2]


def some_watts(simulator, seed=0):
    """Over five decades, with a fifth of the links off."""
    config, rng = simulator.config, np.random.default_rng(seed)
    shape = simulator.batch, config.links
    return (config.link_power_w * 10 ** rng.uniform(-5, 0, shape) * (rng.random(shape) > 0.2)).astype(np.float32)


def plain_slot(gains, serving, watts, config):
    """One environment's bit/s/Hz and interference."""
    links, gains, watts = range(len(watts)), gains.astype(float), watts.astype(float)
    heard = np.array([config.noise_w + sum(gains[serving[j], k] * watts[j] for j in links if j != k) for k in links])
    sinrs = np.array([gains[serving[k], k] * watts[k] / heard[k] for k in links])
    return np.log2(1 + sinrs.clip(max=config.radio.max_sinr)), heard


def test_the_defaults_are_the_papers():
    assert 10 * np.log10([DEFAULT.link_power_w, DEFAULT.noise_w]) + 30 == pytest.approx([38, -114])
    simulator = started(links=100)
    distances_m = np.linalg.norm(simulator.read("positions_m")[:, None] - DEFAULT.sites_m[:, None], axis=3)
    assert (distances_m.argmin(axis=1) == simulator.read("serving")).all() and distances_m.min() >= 35
    assert simulator.config.team.view_size == DEFAULT.team.view_size == DEFAULT.replace(links=2).team.view_size


@pytest.mark.parametrize(
    "keywords", [{}, {"links": 7, "cells": 1, "max_sinr_db": None}, {"links": 1, "cells": 3, "noise_dbm_hz": -220}]
)
def test_rates_and_differences_match_plain_loops_in_every_form(keywords):
    simulator = started(2, 2, reward="difference", **keywords)
    config, gains, serving = simulator.config, simulator.gains(), simulator.read("serving")
    watts = some_watts(simulator)
    rewards, info = step(simulator, watts)
    bits, heard = plain_slot(gains[1], serving[1], watts[1], config)
    np.testing.assert_allclose(info["user_rates_bps"][1] / config.band_hz, bits, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(info["interference_w"][1], heard, rtol=1e-5)
    assert rewards[1] == pytest.approx(bits.mean(), rel=1e-5)
    for j in range(0, config.links, 3):
        without = plain_slot(gains[1], serving[1], watts[1] * (np.arange(config.links) != j), config)[0]
        assert info["agent_rewards"][1, j] == pytest.approx(bits.mean() - without.mean(), abs=1e-6)
    outcome = power_control.evaluate(gains, serving, watts, config)
    assert (outcome.reward == rewards).all()
    for ours, theirs in zip(outcome, torch_model.evaluate(*map(torch.as_tensor, (gains, serving, watts)), config)):
        np.testing.assert_allclose(theirs, ours, rtol=1e-5)


def test_the_torch_model_has_the_true_gradient():
    simulator = started(1, links=6, cells=3)
    gains, serving = torch.as_tensor(simulator.gains()).double(), torch.as_tensor(simulator.read("serving"))

    def reward(actions):
        return torch_model.evaluate(gains, serving, torch_model.watts(actions, DEFAULT), simulator.config).reward

    assert torch.autograd.gradcheck(reward, torch.linspace(-0.5, 0.9, 6).double()[None].requires_grad_())


def test_the_formats_ask_for_the_same_watts():
    actions = np.linspace(-1, 1, 10, dtype=np.float32)[None]
    watts = torch_model.watts(torch.as_tensor(actions), DEFAULT).numpy()
    assert watts[0, [0, 9]] == pytest.approx([0, DEFAULT.link_power_w])
    for name, action in {"box": actions, "discrete": np.arange(10)[None], "watts": watts}.items():
        simulator = started(1, links=10, action_format=name)
        np.testing.assert_allclose(step(simulator, action)[1]["power_w"], watts, rtol=1e-5)
        np.testing.assert_allclose(simulator.config.controls.encode(watts), action, atol=1e-5)
    for name in ("box", "watts"):
        simulator = started(1, links=2, action_format=name)
        with pytest.raises(ValueError, match="NaN"):
            step(simulator, [[0, np.nan]])
        assert step(simulator, [[-50, 50]])[1]["power_w"][0] == pytest.approx([0, DEFAULT.link_power_w])


def test_a_view_shows_the_loudest_and_the_most_disturbed_links_of_the_last_slot():
    simulator = started(speed_m_s=1000)  # so that links change cells
    config, team = simulator.config, simulator.config.team
    assert (team.neighbours(simulator.observe()) == -1).all()
    before, watts = simulator.read("serving"), some_watts(simulator)
    between = power_control.link_gains(simulator.gains(), before)[0].astype(float)
    info = step(simulator, watts)[1]
    serving, observations = simulator.read("serving"), simulator.observe()
    assert (serving[0] != before[0]).any() and (config.serving_from_observations(observations) == serving).all()
    views, neighbours = team.views(observations)[0], team.neighbours(observations)[0]
    heard, links = info["interference_w"][0], np.arange(40)

    def scaled(ratio, offset=0.0):
        return (np.log10(np.maximum(ratio, 1e-30)) / 2 - offset).clip(-8, 8)

    by_link = [scaled(watts[0] / config.link_power_w), info["user_rates_bps"][0] / 5e6, scaled(heard / config.noise_w)]
    gains, now = (scaled(one / config.noise_w, 1.5) for one in (between, simulator.gains()[0, serving[0], links]))
    np.testing.assert_allclose(views[:, :5].T, [now, gains.diagonal(), *by_link], atol=1e-5)
    for k, others in enumerate(neighbours):
        loudness, harm = between[:, k] * watts[0] * (links != k), between[k] / heard * (links != k)
        np.testing.assert_allclose(loudness[others[:5]], -np.sort(-loudness)[:5], rtol=1e-4)
        np.testing.assert_allclose(harm[others[5:]], -np.sort(-harm)[:5], rtol=1e-4)
        rows = [np.ones(10), links[:10] >= 5, gains[others, others], *(one[others] for one in by_link)]
        rows += [gains[others, k], gains[k, others]]
        np.testing.assert_allclose(team.layout.per("neighbour", views[k]).T, rows, atol=1e-5)


@pytest.mark.parametrize("observation", ["neighbours", "local"])
def test_a_view_stays_the_same_when_what_is_hidden_changes(observation):
    """Link 0 knows no current gain but its own. Of the last slot it knows its own user's gains, and its neighbours'."""
    source = started(1)
    first, watts = source.gains()[0], some_watts(source)
    step(source, watts)
    trace = np.stack([first, source.gains()[0]])

    def views(channels):
        keywords = {"channels_unit": "power", "association": "drop", "placement": "by_cell", "observation": observation}
        simulator = started(1, channels=channels, **keywords)
        step(simulator, watts)
        observations = simulator.observe()
        return simulator.config.team.views(observations)[0], simulator.config.team.neighbours(observations)

    seen, neighbours = views(trace)
    strangers = np.setdiff1d(np.arange(1, 40), [] if neighbours is None else neighbours[0, 0])
    changed = trace.copy()
    changed[1].flat[1:] *= 3
    changed[0][1:, strangers] *= 3  # more interference there brings no stranger into the view
    assert (views(changed)[0][0] == seen[0]).all() and (views(changed)[0][1:] != seen[1:]).any(axis=1).all()
    changed[1, 0, 0] *= 3
    assert (views(changed)[0][0] != seen[0]).sum() == 1


@dataclass(frozen=True)
class Twist(Part):
    """Each link may opt out. Odd links count double, link 0 has 1 mW, and each site 2 W."""

    terminates = True

    def actions(self, config):
        return {"stay": Per("user", choices=2)}

    def observations(self, config):
        return {"tag": Per("user"), "site": Per("cell"), "shared": Per("network", 2)}

    def infos(self, config):
        return {"site_w": Per("cell")}

    def observe(self, state, slot):
        sizes = {"tag": slot.config.total_users, "site": slot.config.cells, "shared": 2}
        return {name: np.tile(np.arange(size) / 8, (slot.batch, 1)) for name, size in sizes.items()}

    def before(self, state, slot):
        slot.allowed = slot.action["stay"] == 1
        slot.weights[:, 1::2], slot.user_power_w[:, 0], slot.max_power_w[:] = 2, 1e-3, 2

    def after(self, state, slot):
        slot.info["site_w"] = slot.power_w.sum(axis=2)


@pytest.mark.parametrize("action_format", ["box", "watts"])
def test_a_part_acts_on_links_and_sites(action_format):
    simulator = started(2, links=9, cells=4, parts=[Twist()], action_format=action_format, reward="difference")
    config, gains, serving = simulator.config, simulator.gains(), simulator.read("serving")
    views, stay = config.team.layout.split(config.team.views(simulator.observe())), np.arange(9) % 3 < 2
    assert (8 * views["tag"] == np.arange(9)).all() and (8 * views["site"] == serving).all()
    assert (8 * views["shared"] == [0, 1]).all() and (views["time_left"] == 1).all()
    own = np.stack([config.controls.encode(np.full(9, 5.0)), 2.0 * stay - 1], axis=1)
    assert config.team.action_space().contains(own[0].astype(np.float32))
    rewards, info = step(simulator, config.team.join(np.stack([own, own]), (2,)))
    watts, weights = info["power_w"], np.tile(1 + np.arange(9) % 2, (2, 1))
    assert ((watts > 0) == stay).all() and watts[:, 0].max() <= 1.001e-3
    assert info["site_w"].max() == pytest.approx(2)
    assert rewards == pytest.approx(power_control.evaluate(gains, serving, watts, config, weights).reward)
    without = power_control.evaluate(gains, serving, watts * (np.arange(9) != 1), config, weights).reward
    assert info["agent_rewards"][:, 1] == pytest.approx(rewards - without)


@pytest.mark.filterwarnings("ignore:.*(symmetric|wrapper|wrapped)")
@pytest.mark.parametrize(
    "keywords",
    [
        {"action_format": "discrete", "observation": "global", "reward": "difference", "csi_delay": 1},
        {"action_format": "watts", "observation": "local", "cells": 21, "sectors": 3, "wrap_around": True},
        {"reward": lambda info, config: info["user_rates_bps"] / config.band_hz, "neighbours": 1, "speed_m_s": None},
    ],
)
def test_the_checkers_pass_off_the_defaults(keywords):
    check_env(gym.make(TASK, links=5, episode_length=4, **keywords).unwrapped, skip_render_check=True)
    parallel_api_test(noma_envs.parallel_env(TASK, links=5, episode_length=4, **keywords), 6)


def test_a_config_rebuilds_and_a_reset_forgets():
    config = DEFAULT.replace(users_m=[(50, 0), (790, 60), (0, 90)], cells=2)
    assert config.links == 3 and config.replace(**config.keywords).describe() == config.describe()
    simulator = started(2)
    assert DEFAULT.replace(channels=simulator.gains()).association == "strongest"
    step(simulator, some_watts(simulator))
    played = simulator.observe()
    simulator = pickle.loads(pickle.dumps(simulator))
    simulator.reset([0, None], np.array([True, False]), None)
    assert (simulator.observe() == [started(1).observe()[0], played[1]]).all()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"links": 0}, "links"),
        ({"links": 513}, "links"),
        ({"users": 3}, "users"),
        ({"links": 3, "users_m": [(50, 0)]}, "links is 3"),
        ({"action_format": "dict"}, "action_format"),
        ({"reward": "cell"}, "reward"),
        ({"parts": [Fairness()]}, "Fairness"),
    ],
)
def test_bad_keywords_are_named(keywords, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        DEFAULT.replace(**keywords)
