"""Gains as observations: (10 log10(gain / noise power) - 30) / 20, clipped to [-8, 8]."""

from typing import Any

import numpy as np

from noma_envs._kernels.fastmath import exp, log
from noma_envs.jit import formula, kernel, lean_kernel
from noma_envs.threads import Rows

LIMIT = np.float32(8)
_PER_NEPER = np.float32(0.5 / np.log(10))
_OFFSET = np.float32(1.5)


@formula
def scale_ratio(ratio: Any) -> Any:
    """A power ratio in units of 20 dB."""
    return min(max(log(ratio) * _PER_NEPER, -LIMIT), LIMIT)


@formula
def scale_gain(gain_to_noise: Any) -> Any:
    return min(max(log(gain_to_noise) * _PER_NEPER - _OFFSET, -LIMIT), LIMIT)


@formula
def unscale_gain(observed: Any) -> Any:
    """The gain over the noise power that an observed value stands for."""
    return exp((observed + _OFFSET) / _PER_NEPER)


@lean_kernel
def scale_gains(gains: Rows, noise_w: float, out: Rows) -> None:
    """Write each environment's gains, flat, to the start of its row of `out`."""
    flat = gains.reshape(len(out), -1)
    per_noise = np.float32(1 / noise_w)
    for b in range(len(out)):
        for i in range(flat.shape[1]):
            out[b, i] = scale_gain(flat[b, i] * per_noise)


@kernel
def unscale_gains(observations: np.ndarray, noise_w: float, gains: np.ndarray) -> None:
    """The inverse of `scale_gains`."""
    flat = gains.reshape(len(observations), -1)
    for b in range(len(observations)):
        for i in range(flat.shape[1]):
            flat[b, i] = unscale_gain(observations[b, i]) * np.float32(noise_w)
