"""The torch model against the kernels, for every link keyword, and its gradients."""

import numpy as np
import pytest
import torch

from noma_envs import make_config
from noma_envs.multicell import evaluate_plan, torch_model
from plain_links import random_config, random_gains, random_members, random_watts
from support import MULTI


def random_case(seed, **fixed):
    rng = np.random.default_rng(seed)
    config = random_config(rng, **fixed)
    members = random_members(rng, config, 4)
    known = random_gains(rng, config, 4) if seed % 2 else None
    return config, random_gains(rng, config, 4), members, random_watts(rng, config, members, seed % 5 == 0), known


def tensors(*arrays):
    return [None if one is None else torch.as_tensor(one) for one in arrays]


@pytest.mark.parametrize("seed", range(60))
def test_torch_matches_the_kernels(seed):
    config, gains, members, power_w, known = random_case(seed)
    weights = np.float32(np.random.default_rng(seed).uniform(0, 3, (4, config.total_users))) if seed % 3 == 0 else None
    expected = evaluate_plan(gains, members, power_w, config, known=known, weights=weights)
    *plan, known, weights = tensors(gains, members, power_w, known, weights)
    for ours, theirs in zip(torch_model.evaluate_plan(*plan, config, known=known, weights=weights), expected):
        assert ours.numpy() == pytest.approx(theirs, rel=2e-4, abs=2e-5 * np.abs(theirs).max().item())


@pytest.mark.parametrize("seed", range(60))
def test_gradients_are_finite_with_zero_watts_zero_gains_and_empty_places(seed):
    config, gains, members, power_w, known = random_case(seed, rate_model="mcs" if seed % 3 == 0 else "shannon")
    gains[0, :, :, ::2], power_w[1], members[2, 0] = 0, 0, -1
    gains, members, power_w, known = tensors(gains, members, power_w, known)
    rewards = torch_model.evaluate_plan(gains, members, power_w.requires_grad_(), config, known=known).reward
    assert rewards.isfinite().all() and torch.autograd.grad(rewards.sum(), power_w)[0].isfinite().all()


@pytest.mark.parametrize("seed", range(24))
def test_gradients_match_finite_differences(seed):
    rate_model = "mcs" if seed % 4 == 0 else "shannon"
    config, gains, members, power_w, known = random_case(seed, min_rate_penalty=0.0, rate_model=rate_model)
    gains, members, power_w, known = tensors(
        gains.astype(float), members, power_w + 0.01 + 1e-3 * np.random.default_rng(0).random(power_w.shape), known
    )
    known = None if known is None else known.double()

    def rewards(power_w):
        outcome = torch_model.evaluate_plan(gains, members, power_w, config, known=known)
        return outcome.reward + outcome.sum_rate_bps / 1e6

    assert torch.autograd.gradcheck(rewards, power_w.requires_grad_(), eps=1e-8, atol=1e-4, fast_mode=True)


@pytest.mark.parametrize("keywords", [{}, {"places": 3}, {"direction": "uplink"}, {"sic": False}])
@pytest.mark.parametrize("offset_db", [0.0, 2.0])
def test_the_smooth_stand_in_is_near_the_mean_of_the_blocks(keywords, offset_db):
    rng, config = np.random.default_rng(0), make_config(MULTI, cells=2, subchannels=1, rate_model="mcs", **keywords)
    gains, members = random_gains(rng, config, 2000), random_members(rng, config, 2000)
    known = gains * np.float32(10 ** rng.normal(0, 0.1, gains.shape))
    power_w, offsets_db = random_watts(rng, config, members), np.full((2000, config.total_users), offset_db, np.float32)
    draws = rng.random((2000, 1, config.total_users))
    blocks = evaluate_plan(gains, members, power_w, config, known=known, offsets_db=offsets_db, draws=draws)
    *plan, known, offsets_db = tensors(gains, members, power_w, known, offsets_db)
    smooth = torch_model.evaluate_plan(*plan, config, known=known, offsets_db=offsets_db)
    assert smooth.sum_rate_bps.mean().item() == pytest.approx(blocks.sum_rate_bps.mean(), rel=0.05)
