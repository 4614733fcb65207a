"""Rayleigh fading. Each kernel writes the next slot's gains for the environments in `mask`."""

import numpy as np

from noma_envs.jit import formula, kernel
from noma_envs.radio.fastmath import ONE
from noma_envs.radio.streams import bit_buffer, complex_normal, exponential, fill


@kernel
def fade_independently(streams: np.ndarray, mask: np.ndarray, mean_gains: np.ndarray, gains: np.ndarray) -> None:
    """With no correlation, |h|^2 is exponential and the phase is never needed."""
    batch = len(mask)
    mean, out = mean_gains.reshape(batch, -1), gains.reshape(batch, -1)
    bits = bit_buffer(out.shape[1])
    for b in range(batch):
        if mask[b]:
            fill(streams, b, bits)
            for i in range(out.shape[1]):
                out[b, i] = mean[b, i] * exponential(bits[i])


@formula
def evolve(streams: np.ndarray, b: int, correlation: float, bits: np.ndarray, taps: np.ndarray) -> None:
    """One AR(1) step of `taps[b]`, real parts then imaginary: h <- rho h + sqrt(1 - rho^2) w."""
    keep = np.float32(correlation)
    renew = np.sqrt(ONE - keep * keep)
    fill(streams, b, bits)
    size = taps.shape[2]
    phase_bits = bits[size:]
    for i in range(size):
        real, imag = complex_normal(bits[i], phase_bits[i])
        taps[b, 0, i] = keep * taps[b, 0, i] + renew * real
        taps[b, 1, i] = keep * taps[b, 1, i] + renew * imag


@kernel
def fade_in_time(
    streams: np.ndarray,
    mask: np.ndarray,
    correlation: float,
    taps: np.ndarray,
    mean_gains: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Every gain has a tap of its own, correlated from slot to slot. A correlation of 0 starts the taps afresh."""
    batch = len(mask)
    mean, out = mean_gains.reshape(batch, -1), gains.reshape(batch, -1)
    bits = bit_buffer(2 * out.shape[1])
    for b in range(batch):
        if mask[b]:
            evolve(streams, b, correlation, bits, taps)
            for i in range(out.shape[1]):
                out[b, i] = mean[b, i] * (taps[b, 0, i] * taps[b, 0, i] + taps[b, 1, i] * taps[b, 1, i])
