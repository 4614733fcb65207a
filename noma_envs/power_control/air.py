"""One slot on the air: every link hears all the others, and nothing is cancelled."""

from typing import NamedTuple

import numpy as np

from noma_envs._kernels.fastmath import LN2, ONE, ZERO, log1p
from noma_envs.jit import kernel
from noma_envs.part import Info
from noma_envs.threads import Rows


class Outcome(NamedTuple):
    """What `transmit` writes. Arrays are `[B, K]`, but for the sum rates and the rewards, which are `[B]`."""

    sinrs: np.ndarray
    interference_w: np.ndarray  # with the noise
    rates_bps: np.ndarray
    sum_rates_bps: np.ndarray
    rewards: np.ndarray
    differences: np.ndarray  # with no rows unless they are wanted

    @classmethod
    def blank(cls, batch: int, links: int, differences: bool = False) -> "Outcome":
        sinrs, interference_w, rates_bps = np.zeros((3, batch, links), np.float32)
        wanted = np.zeros((batch * differences, links))
        return cls(sinrs, interference_w, rates_bps, np.zeros(batch), np.zeros(batch), wanted)

    def info(self, power_w: np.ndarray) -> Info:
        return {
            "user_rates_bps": self.rates_bps,
            "sum_rate_bps": self.sum_rates_bps,
            "power_w": power_w,
            "sinrs": self.sinrs,
            "interference_w": self.interference_w,
        }


@kernel
def transmit(
    gains: Rows,
    serving: Rows,
    power_w: Rows,
    weights: Rows,
    constants: tuple[float, float, float],
    sinrs: Rows,
    interference_w: Rows,
    rates_bps: Rows,
    sum_rates_bps: Rows,
    rewards: Rows,
    differences: Rows,
) -> None:
    """Play a slot (Nasir and Guo, Asilomar 2020). The arguments from `sinrs` on are an `Outcome`.

    Interference adds up in float64, so that one loud link can be taken out of the sum again.

    Args:
        gains: `[B, M, 1, K]`.
        weights: `[B, K]`, or no rows.
        constants: The noise in watts, the highest SINR, and the bandwidth.
    """
    batch, cells, _, links = gains.shape
    noise_w, max_sinr, bandwidth_hz = constants[0], np.float32(constants[1]), np.float32(constants[2])
    site_w, heard_w, signal_w = np.empty(cells), np.empty(links), np.empty(links)
    bits, freed = np.empty(links, np.float32), np.empty(links, np.float32)
    for b in range(batch):
        for m in range(cells):
            site_w[m] = 0
        for k in range(links):
            site_w[serving[b, k]] += power_w[b, k]
        for k in range(links):
            gain = np.float64(gains[b, serving[b, k], 0, k])
            signal_w[k], heard_w[k] = gain * power_w[b, k], noise_w + gain * (site_w[serving[b, k]] - power_w[b, k])
        for m in range(cells):
            for k in range(links):
                heard_w[k] += gains[b, m, 0, k] * site_w[m] * (serving[b, k] != m)
        for k in range(links):
            sinrs[b, k] = min(np.float32(signal_w[k] / heard_w[k]), max_sinr)
            bits[k] = log1p(sinrs[b, k]) / LN2
        total = worth = 0.0
        for k in range(links):
            interference_w[b, k], rates_bps[b, k] = heard_w[k], bits[k] * bandwidth_hz
            total += rates_bps[b, k]
            worth += bits[k] * (weights[b, k] if len(weights) else ONE)
        sum_rates_bps[b], rewards[b] = total, worth / links
        for j in range(links if len(differences) else 0):
            site, own_w = np.uint64(serving[b, j]), np.float64(power_w[b, j])
            for k in range(links):
                quieter_w = max(heard_w[k] - gains[b, site, 0, k] * own_w, noise_w)
                freed[k] = log1p(min(np.float32(signal_w[k] / quieter_w), max_sinr)) / LN2
            freed[j], lost = ZERO, 0.0
            for k in range(links):
                lost += (bits[k] - freed[k]) * (weights[b, k] if len(weights) else ONE)
            differences[b, j] = lost / links
