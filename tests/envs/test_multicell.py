import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from noma_envs import make_config, multicell, rules
from noma_envs.multicell import torch_model
from noma_envs.phy import pair as link
from support import MULTI, cases, cell_options, covering_choices, loop_rates, random_plan, snapshots

LINKS = [
    {},
    {"users": (2, 3, 5), "subchannels": 3},
    {"split": 0.2},
    {"sic_residual": 0.05},
    {"split": 0.3, "sic_residual": 0.1, "objective": "sum_rate"},
    {"split": "weighted"},
    {"access": "oma", "users": (1, 2, 4)},
]


@pytest.mark.parametrize("case", cases("multicell"), ids=lambda case: case["note"])
def test_worked_cases(case):
    env = gym.make(MULTI, power="agent", channels=[case["gains"]], **case["config"])
    env.reset(seed=0)
    _, reward, _, _, info = env.step({"pair": np.ravel(case["pair_action"]), "power": np.ravel(case["power_action"])})
    assert reward == pytest.approx(case["reward"], rel=1e-4)
    assert info["pairs"].tolist() == case["pairs"]
    assert (info["repaired"] == np.not_equal(case["pairs"], case["pair_action"])).all()
    np.testing.assert_allclose(info["power_w"], case["power_w"], rtol=1e-4)
    np.testing.assert_allclose(info["user_rates_bps"], case["user_rates_bps"], rtol=1e-4)


@pytest.mark.parametrize("keywords", LINKS, ids=str)
@pytest.mark.parametrize("stale", [False, True])
def test_rates_match_plain_loops(keywords, stale):
    config = make_config(MULTI, **keywords)
    gains, (pairs, power_w) = snapshots(config, 6)[1], random_plan(config, 6)
    rng = np.random.default_rng(0)
    known = gains * rng.lognormal(0, 1.0 * stale, gains.shape)
    weights = rng.uniform(0.1, 1, (6, config.total_users))
    rates = multicell.evaluate(gains, pairs, power_w, config, known=known, weights=weights).user_rates_bps
    for b in range(6):
        expected = loop_rates(config, gains[b], pairs[b], power_w[b], known[b], weights[b])
        np.testing.assert_allclose(rates[b], expected, rtol=1e-4, atol=200 if config.split == "weighted" else 0.1)


@pytest.mark.parametrize(
    ("keywords", "action"),
    [
        ({"split": 0.2}, {"pair": [0], "power": [1.0]}),
        ({"split": "agent"}, {"pair": [0], "power": [1.0], "split": [-0.6]}),
        ({"split": "agent", "action_format": "box"}, [0.0, 0.0, 1.0, -0.6]),
    ],
)
def test_textbook_rates(keywords, action):
    one_watt_noise = {"subchannel_hz": 1.0, "noise_dbm_hz": 30, "max_power_w": 1}
    env = gym.make(
        MULTI, cells=1, users=2, subchannels=1, power="agent", channels=[[[[100, 1]]]], **one_watt_noise, **keywords
    )
    env.reset(seed=0)
    np.testing.assert_allclose(env.step(action)[4]["user_rates_bps"], [4.392, 0.737], atol=5e-4)


def test_the_environment_plans_on_what_it_knows():
    env, config = gym.make(MULTI, csi_delay=1), make_config(MULTI)
    env.reset(seed=0)
    known = env.unwrapped.gains
    env.step(np.arange(12) % 6)
    truth, info = env.unwrapped.gains, env.step(np.arange(12) % 6)[4]
    assert (info["power_w"] == multicell.dinkelbach(known[None], info["pairs"][None], config)[0]).all()
    np.testing.assert_allclose(
        info["user_rates_bps"], loop_rates(config, truth, info["pairs"], info["power_w"], known), rtol=1e-4, atol=0.1
    )


@pytest.mark.parametrize(
    ("users", "subchannels", "access"),
    [(4, 2, "noma"), (4, 3, "noma"), (5, 3, "noma"), (6, 2, "noma"), (3, 4, "oma"), (4, 2, "oma")],
)
def test_repair_follows_the_rule(users, subchannels, access):
    config = make_config(MULTI, cells=1, users=users, subchannels=subchannels, access=access)
    options, covering = [set(one) for one in cell_options(config, 0)], set(covering_choices(config, 0))
    every = list(itertools.product(range(len(options)), repeat=subchannels))
    for chosen, played in zip(every, multicell.repair(np.array(every)[:, None], config)[:, 0]):
        waiting, expected = set(range(users)), []
        for n, pair in enumerate(chosen):
            needed = min(config.places, len(waiting) - config.places * (subchannels - 1 - n))
            enough = [i for i, option in enumerate(options) if len(option & waiting) >= needed]
            expected.append(max(enough, key=lambda i, pair=pair: (len(options[i] & options[pair]), -i)))
            waiting -= options[expected[-1]]
        assert tuple(played) == tuple(expected) and tuple(played) in covering
        assert chosen not in covering or tuple(played) == chosen


@pytest.mark.parametrize("keywords", LINKS, ids=str)
def test_torch_agrees_with_the_kernel_and_passes_gradcheck(keywords):
    config = make_config(MULTI, **keywords)
    gains, (pairs, power_w) = snapshots(config, 3)[1], random_plan(config, 3)
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        got = torch_model.evaluate(*(torch.as_tensor(x, device=device) for x in (gains, pairs, power_w)), config)
        for ours, theirs in zip(got, multicell.evaluate(gains, pairs, power_w, config)):
            np.testing.assert_allclose(ours.cpu(), theirs, rtol=1e-4)
    scale, watts = torch.ones(gains.shape[1:], dtype=torch.double), torch.as_tensor(power_w[:1] + 1e-3).double()

    def reward(scale, watts):
        return torch_model.evaluate(
            torch.as_tensor(gains[:1]) * scale, torch.as_tensor(pairs[:1]), watts, config
        ).reward

    assert torch.autograd.gradcheck(reward, (scale.requires_grad_(), watts.requires_grad_()), eps=1e-7, fast_mode=True)


@pytest.mark.parametrize(
    "rule", [(rules.PAPER, 0, 0), (rules.PAPER, 0, 0.1), (rules.FIXED, 0.3, 0.1), (rules.WEIGHTED, 0, 0)]
)
def test_slopes_match_autograd(rule):
    draws = torch.rand(5, 500, dtype=torch.double, generator=torch.Generator().manual_seed(0))
    psi_a, psi_b, power_w = (x.requires_grad_() for x in (10 ** (4 * draws[0]), 10 ** (4 * draws[1]), draws[2] / 10))
    sinrs = link.pair_sinrs(psi_a, psi_b, power_w, draws[3], draws[4], rule)
    rate = (draws[3] * sinrs[0].log1p() + draws[4] * sinrs[1].log1p()).sum()
    by_a, by_b, slope = torch.autograd.grad(rate, (psi_a, psi_b, power_w), create_graph=True)
    via_a, via_b, bend = link.pair_slopes(psi_a, psi_b, power_w, draws[3], draws[4], rule)
    torch.testing.assert_close(via_a * power_w, by_a * psi_a)
    torch.testing.assert_close(via_b * power_w, by_b * psi_b)
    if rule[0] != rules.WEIGHTED:
        torch.testing.assert_close(bend * slope**2, -torch.autograd.grad(slope.sum(), power_w)[0])
    if not rule[2]:  # the upper bound needs the plain sum rate to be concave, and to rise with both values of psi
        assert min(term.min() for term in link.pair_slopes(psi_a, psi_b, power_w, 1.0, 1.0, rule)) > -1e-9


@pytest.mark.parametrize(
    "keywords",
    [{}, {"max_power_w": 0.05}, {"objective": "sum_rate", "cells": 1}, {"amplifier_efficiency": 0.3}],
    ids=str,
)
def test_dinkelbach_is_near_a_local_optimum(keywords):
    config = make_config(MULTI, **keywords)
    gains, pairs = snapshots(config, 8)[1], random_plan(config, 8)[0]
    power_w, best = multicell.dinkelbach(gains, pairs, config), []
    for b in range(8):

        def loss(x, b=b):
            watts = torch.tensor(x.reshape(1, *config.pairs.shape), requires_grad=True)
            value = -torch_model.evaluate(
                torch.as_tensor(gains[b : b + 1]).double(), torch.as_tensor(pairs[b : b + 1]), watts, config
            ).reward
            return value.item(), torch.autograd.grad(value.sum(), watts)[0].ravel().numpy()

        budget = {"type": "ineq", "fun": lambda x: config.max_power_w - x.reshape(config.cells, -1).sum(1)}
        best.append(
            -minimize(
                loss,
                power_w[b].ravel().astype(float),
                jac=True,
                bounds=[(0, None)] * power_w[b].size,
                constraints=budget,
            ).fun
        )
    assert multicell.evaluate(gains, pairs, power_w, config).reward.mean() > 0.99 * np.mean(best)


def test_dinkelbach_follows_the_weights():
    config = make_config(MULTI)
    gains, pairs = snapshots(config, 20)[1], random_plan(config, 20)[0]
    power_w = multicell.dinkelbach(gains, pairs, config, weights=np.tile(np.arange(12) >= 4, (20, 1)).astype(float))
    assert power_w[:, 0].max() == 0 and power_w[:, 1:].mean() > 0.01


@pytest.mark.parametrize("action_format", ["dict", "box", "discrete"])
@pytest.mark.parametrize("access", ["noma", "oma"])
def test_encoded_actions_play_back(action_format, access):
    envs = gym.make_vec(MULTI, 9, users=(2, 3, 5), power="agent", action_format=action_format, access=access)
    observations, config = envs.reset(seed=0)[0], envs.config
    np.testing.assert_allclose(multicell.gains_from_observation(observations, config), envs.gains, rtol=1e-5)
    pairs = multicell.repair(random_plan(config, 9)[0], config)
    levels = np.random.default_rng(0).integers(8, size=pairs.shape)
    power_w = (levels > 0) * 6 * 10 ** (2.5 * (2 * levels / 9 - 2))
    action = multicell.encode_action(pairs, power_w, config)
    assert action in envs.action_space
    info = envs.step(action)[4]
    assert (info["pairs"] == pairs).all()
    np.testing.assert_allclose(info["power_w"], power_w, rtol=1e-5)


def test_an_agents_view_is_rolled_to_its_own_link():
    config = make_config(MULTI, users=(2, 3, 4), subchannels=3)
    observations, gains = snapshots(config, 1)
    view, m, n = config.team.views(observations)[0, 1 * 3 + 2], 1, 2
    rolled = np.roll(observations.reshape(3, 3, 9), (-m, -n, -2), (0, 1, 2))
    assert (view[:81] == rolled.ravel()).all()
    direct, ratios = view[81:105].reshape(2, 3, 4)
    assert (direct[:, :3] == rolled[0, :, :3]).all() and (direct[:, 3] == -8).all() and (ratios[:, 3] == -8).all()
    own = np.roll(gains[0, :, :, 2:5], -n, 1)
    np.testing.assert_allclose(20 * ratios[:, :3], 10 * np.log10(own[1] / (own[0] + own[2])), atol=1e-3)
    assert view[105:].tolist() == [0, 0, 1, 0.75]


def test_local_views_do_not_grow_with_the_network():
    small, large = (make_config(MULTI, cells=cells, observation="local") for cells in (3, 37))
    assert small.team.view_size == large.team.view_size
    observations, gains = snapshots(small, 1)
    view = small.team.views(observations)[0, 0]
    np.testing.assert_allclose(view[32:48], observations.reshape(3, 4, 12)[1:, :, :4].max(0).ravel(), atol=1e-5)
    direct = np.concatenate([gains[0, 1, :, 4:8], gains[0, 2, :, 8:]], axis=1)
    np.testing.assert_allclose(view[48:52], np.log10((gains[0, 0, :, 4:] / direct).sum(1)) / 2, atol=1e-4)
