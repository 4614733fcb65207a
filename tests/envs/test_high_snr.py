"""Imperfect SIC at very high SINRs, where a link's rate hardly moves with its power."""

import gymnasium as gym
import numpy as np
import pytest

from noma_envs.phy.pair import FIXED, pair_slopes
from support import MULTI

LOUD = {"max_power_w": 100, "noise_dbm_hz": -200, "subchannel_hz": 1, "circuit_power_w": 1e-9, "sic_residual": 0.1}
LOUD |= {"shadowing_db": 0, "path_loss_exponent": 0, "path_loss_1m_db": 0}


@pytest.mark.parametrize("split", ["paper", "weighted", 0.3])
@pytest.mark.parametrize("cells", [1, 3])
def test_rewards_are_finite_and_positive(cells, split):
    envs = gym.make_vec(MULTI, 64, cells=cells, split=split, **LOUD)
    envs.reset(seed=0), envs.action_space.seed(0)
    for _ in range(5):
        rewards = envs.step(envs.action_space.sample())[1]
        assert np.isfinite(rewards).all() and rewards.min() > 0


def test_the_slope_matches_its_closed_form_at_every_snr():
    weak = np.logspace(0, 20, 400)
    strong, power_w, share, residual = 3 * weak, 1e-3, 0.25, 0.125
    spill = (1 - share) * residual
    exact = strong * share / (1 + power_w * (share + spill) * strong) / (1 + power_w * spill * strong)
    exact += weak * (1 - share) / (1 + power_w * weak) / (1 + power_w * share * weak)
    link = np.float32([FIXED, share, residual])
    via_strong, via_weak, bend = pair_slopes(*np.float32([strong, weak]), *np.float32([power_w, 1, 1]), link)
    sound = abs(np.log10(power_w * share * weak) - 6) > 1.1  # from 50 to 70 dB the differences lose their last digits
    np.testing.assert_allclose((via_strong + via_weak)[sound], exact[sound], rtol=0.05)
    assert np.isfinite(bend).all() and bend[sound].min() > 0
