"""Invariants over random configs. `make test` also runs this file with Numba's bounds checks on."""

import pickle

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import example, given, settings
from hypothesis import strategies as st

import noma_envs
from support import FAIR, FLAT, MULTI, SELECTIVE, TRAFFIC, per_agent, row


def extreme_gains(kind, shape):
    rng = np.random.default_rng(0)
    spread = 10 ** rng.uniform(-22, -2, (3, *shape))
    return {
        "zero": 0 * spread,
        "spread": spread,
        "holes": spread * (rng.random(spread.shape) < 0.5),
        "equal": 0 * spread + 1e-11,
    }[kind]


@st.composite
def setups(draw):
    def pick(*options):
        return draw(st.sampled_from(options))

    task = pick(MULTI, MULTI, MULTI, FAIR, TRAFFIC, FLAT, SELECTIVE)
    keywords = {"fading_correlation": pick(0.0, 0.9, 1.0), "max_power_w": pick(1e-3, 6.0, 1e3), "episode_length": 4}
    if task in (FLAT, SELECTIVE):
        users = draw(st.integers(2, 9))
        keywords |= {"users": users, "subcarriers": users + pick(0, 1, 20), "min_rate_bps": pick(0.0, 1e5, 1e9)}
    else:
        access, (power, action_format) = (
            pick("noma", "noma", "oma"),
            pick(("dinkelbach", None), ("equal", None), *(("agent", f) for f in ("dict", "box", "discrete"))),
        )
        users = draw(st.lists(st.integers(1 if access == "oma" else 2, 6), min_size=1, max_size=4))
        own_split = ("agent",) if access == "noma" and action_format in ("dict", "box") else ()
        keywords |= {
            "cells": len(users),
            "users": users,
            "subchannels": pick(1, 2, 5),
            "access": access,
            "power": power,
        }
        keywords |= {"action_format": action_format} if action_format else {}
        keywords |= {"objective": pick("energy_efficiency", "sum_rate"), "coverage": pick(True, False)}
        keywords |= {"split": pick("paper", "weighted", 0.0, 0.3, *own_split), "sic_residual": pick(0.0, 0.1)}
        keywords |= {"csi_delay": pick(0, 0, 2), "csi_error_db": pick(0.0, 0.0, 5.0), "min_rate_bps": pick(0.0, 1e5)}
        keywords |= {
            "observation": pick("global", "local"),
            "reward": pick("team", "team", "cell", "difference", "over_greedy"),
        }
    if kind := pick(None, None, "zero", "spread", "holes", "equal"):
        keywords["channels"] = extreme_gains(kind, noma_envs.make_config(task, **keywords).gain_shape)
        keywords |= {"channels_unit": "power"} | ({} if task in (FLAT, SELECTIVE) else {"association": "drop"})
    return task, keywords


@st.composite
def link_setups(draw):
    def pick(*options):
        return draw(st.sampled_from(options))

    task, places, subchannels = pick(MULTI, MULTI, FAIR, TRAFFIC), pick(1, 2, 3, 4), pick(1, 2, 3)
    users = draw(st.lists(st.integers(places, places + 2), min_size=1, max_size=3))
    keywords = {"cells": len(users), "users": users, "subchannels": subchannels, "places": places, "episode_length": 4}
    formats = ("dict", "box", "discrete", "factored", "watts")
    keywords |= pick(
        {"power": "dinkelbach"},
        {"power": "dinkelbach", "action_format": "factored"},
        {"power": "equal"},
        {"power": "agent", "action_format": pick(*formats)},
        {"power": "agent", "action_format": pick(*formats)},
    )
    keywords |= {"min_rate_bps": pick(1e3, 2e5), "min_rate_penalty": pick(0.0, 0.5), "coverage": pick(True, False)}
    if pick(True, False, False):
        keywords |= {"direction": "uplink", "user_power_w": pick(1e-3, 0.2)}
    else:
        own = ["agent"] * (places > 1 and keywords.get("action_format") in ("dict", "box", "watts"))
        keywords["split"] = pick("fractional", "weighted", "min_rate", [0] * (places - 1) + [1], *own)
        keywords["max_power_w"] = pick(0.01, [0.01, 6, 40][: len(users)])
    keywords |= pick({}, {"sic": False}, {"sic_residual": 0.1}) | pick({}, {"csi_delay": 1, "csi_error_db": 2})
    keywords |= pick({}, {"max_sinr_db": 10}) | pick({}, {"link_power_w": 0.003}) | pick({}, {"rate_model": "mcs"})
    keywords |= pick({}, {"priorities": list(range(1, sum(users) + 1))})
    max_min = ["max_min"] * (task == MULTI and max(users) <= places * subchannels)
    keywords["objective"] = pick("energy_efficiency", "sum_rate", *max_min)
    keywords["reward"] = pick("team", "cell", "difference", "over_greedy")
    keywords["observation"] = pick("global", "local", "neighbours")
    if kind := pick(None, None, None, "zero", "spread", "holes", "equal"):
        keywords["channels"] = extreme_gains(kind, noma_envs.make_config(task, **keywords).gain_shape)
        keywords |= {"channels_unit": "power", "association": "drop"}
    return task, keywords


def assert_within_budgets(config, info):
    watts, slack = info["member_power_w"], 1 + 1e-5
    assert watts.min() >= 0 and not watts[info["members"] < 0].any()
    assert (watts.sum(2) <= info["power_w"] * slack + 1e-30).all()
    assert info["power_w"].max() <= (config.link_power_w or np.inf) * slack
    if config.direction == "uplink":
        assert np.bincount(info["members"].ravel() + 1, watts.ravel()).max() <= config.user_power_w * slack
    else:
        assert (info["power_w"].sum(1) <= config.budgets_w * slack).all()
    if config.max_sinr_db is not None and config.rate_model == "shannon":
        top_bps = config.subchannels * config.subchannel_hz * np.log2(1 + 10 ** (config.max_sinr_db / 10))
        assert info["user_rates_bps"].max() <= top_bps * slack


@settings(max_examples=250)
@given(setup=setups() | link_setups(), seed=st.integers(0, 2**70))
@example(setup=(MULTI, {"cells": 1, "subchannels": 1, "users": 2, "episode_length": 4}), seed=0)
@example(setup=(MULTI, {"users": (2, 3, 9), "episode_length": 4}), seed=1)
def test_faces_agree_stay_in_their_spaces_and_pickle(setup, seed):
    task, keywords = setup
    single, batch, agents = (
        gym.make(task, **keywords),
        gym.make_vec(task, 3, **keywords),
        noma_envs.parallel_env(task, **keywords),
    )
    config, blank = batch.config, single.reset(seed=seed + 2)[1]
    batch.reset(seed=seed), agents.reset(seed=seed + 2), batch.action_space.seed(seed)
    for slot in range(4):
        copy, action = pickle.loads(pickle.dumps(single)), batch.action_space.sample()
        if slot == 1 and isinstance(action, dict):
            action["power"][:] = -1  # every link off
        observation, reward, *ends, info = step = single.step(row(action, 2))
        assert data_equivalence(step, copy.step(row(action, 2)), exact=True)
        assert observation in single.observation_space and np.isfinite(reward) and sum(ends) == (slot == 3)
        assert {k: (v.shape, v.dtype) for k, v in info.items()} == {k: (v.shape, v.dtype) for k, v in blank.items()}
        assert all(np.isfinite(value).all() for value in info.values()) and info["user_rates_bps"].min() >= 0
        if "power_w" in info:
            assert_within_budgets(config, info)
        observations, rewards, *_ = batch.step(action)
        assert (observations[2] == observation).all() and rewards[2] == reward
        views, earned, *_ = agents.step(per_agent(agents, row(action, 2)))
        assert (agents.state() == observation).all() and all(views[a] in agents.observation_space(a) for a in views)
        assert (np.array(list(earned.values())) == info.get("agent_rewards", reward)).all()
