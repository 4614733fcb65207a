"""Link adaptation: a sender picks a modulation and coding scheme (MCS), and the block arrives whole or not at all."""

from typing import Any

import numpy as np

from noma_envs._kernels.fastmath import ONE, ZERO, exp, log
from noma_envs.jit import Whole, formula, small_kernel
from noma_envs.phy.decoding import stronger
from noma_envs.phy.lanes import BACKOFF, DRAW, EFFICIENCY, RATE_BPS, SINR, SPARE, THRESHOLD, UNDECODED, WATTS
from noma_envs.phy.member import sinr

# 3GPP TS 38.214, table 5.1.3.1-1: for each number of bits a symbol, the code rates times 1024.
_CODE_RATES = {
    2: (120, 157, 193, 251, 308, 379, 449, 526, 602, 679),
    4: (340, 378, 434, 490, 553, 616, 658),
    6: (438, 466, 517, 567, 616, 666, 719, 772, 822, 873, 910, 948),
}
GAP_DB, GAP_DB_PER_BIT = 1.0, 0.25  # what a block needs above Shannon's SINR, for 10% errors
ERROR_SLOPE = np.float32(np.log(81) / (1.2 * np.log(10) / 10))  # errors rise from 10% to 90% within 1.2 dB
NEPERS_PER_DB = np.float32(np.log(10) / 10)

_MARGIN = SPARE


def threshold(efficiency: Any) -> Any:
    """The linear SINR at which a block of so many bit/s/Hz is lost 10% of the time."""
    return (2**efficiency - 1) * 10 ** ((GAP_DB + GAP_DB_PER_BIT * efficiency) / 10)


EFFICIENCIES = np.sort([bits * rate / 1024 for bits, rates in _CODE_RATES.items() for rate in rates]).astype(np.float32)
THRESHOLDS = threshold(EFFICIENCIES)
TOP_SINR = 1.01 * float(THRESHOLDS[-1])  # more buys nothing

# The allocator's stand-in for the table: SMOOTH_SLOPE x log2(1 + SINR / SMOOTH_GAP) bit/s/Hz arrive on average.
SMOOTH_SLOPE, SMOOTH_GAP = 0.84, 1.35


def least_sinr(efficiency: float) -> float:
    """The threshold of the first row with at least so many bit/s/Hz, and infinity if there is none."""
    return float(THRESHOLDS[efficiency <= EFFICIENCIES].min(initial=np.inf))


@formula
def needed_margin(draw: Any) -> Any:
    """The SINR, over its block's threshold, at which the error probability falls to a uniform `draw`.

    The probability is a logistic curve in dB: 1 / (1 + 9 (SINR / threshold)^ERROR_SLOPE).
    """
    return exp(log((ONE - draw) / (np.float32(9) * draw)) / ERROR_SLOPE)


@small_kernel
def choose_schemes(lanes: np.ndarray) -> None:
    """Set THRESHOLD and EFFICIENCY to the highest row that the SINR reaches after its BACKOFF, or to the lowest."""
    for u in range(lanes.shape[1]):
        sinrs, backoffs, rows = lanes[SINR, u], lanes[BACKOFF, u], lanes[SPARE, u]
        for i in range(len(rows)):
            rows[i] = ZERO
        for needed in THRESHOLDS[1:]:
            for i in range(len(rows)):
                rows[i] += ONE if sinrs[i] >= needed * backoffs[i] else ZERO
        for i in range(len(rows)):
            row = np.uint32(rows[i])
            lanes[THRESHOLD, u, i], lanes[EFFICIENCY, u, i] = THRESHOLDS[row], EFFICIENCIES[row]


@small_kernel
def deliver(lanes: np.ndarray, rules: np.ndarray, field: Whole) -> None:
    """Set RATE_BPS from the true SINRs. A block is lost if its receiver's DRAW is under its error probability.

    A member must first decode every block that it cancels. In the downlink that happens at its own receiver, so its own
    draw decides them all. `field` holds the true values of psi.
    """
    (_, places, links), psi = lanes.shape, np.uint64(field)
    uplink, sic, max_sinr, subchannel_hz = rules[0].uplink, rules[0].sic, rules[0].max_sinr, rules[0].subchannel_hz
    for u in range(places):
        for i in range(links):
            lanes[_MARGIN, u, i] = needed_margin(lanes[DRAW, u, i])
        for i in range(links):
            lanes[RATE_BPS, u, i] = lanes[EFFICIENCY, u, i] * subchannel_hz if lanes[WATTS, u, i] > 0 else ZERO
    for u in range(places):
        for v in range(places):
            receiver, other = (np.uint64(v), np.uint64(u)) if uplink else (np.uint64(u), np.uint64(v))
            for i in range(links if sic or u == v else 0):
                heard = min(sinr(lanes[WATTS, v, i], lanes[psi, u, i], lanes[UNDECODED, v, i]), max_sinr)
                at_site = lanes[SINR, v, i]
                lost = (at_site if uplink else heard) < lanes[THRESHOLD, v, i] * lanes[_MARGIN, receiver, i]
                needed = (lanes[WATTS, v, i] > 0) & ((u == v) | stronger(lanes, receiver, other, i))
                lanes[RATE_BPS, u, i] *= ZERO if lost & needed else ONE
