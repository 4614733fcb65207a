"""Link adaptation: a sender picks a modulation and coding scheme (MCS), and the block arrives whole or not at all."""

from typing import Any

import numpy as np

from noma_envs._kernels.fastmath import ONE, ZERO, exp, log
from noma_envs.jit import formula, kernel
from noma_envs.phy.decoding import stronger
from noma_envs.phy.lanes import RATE_BPS, SINR, SPARE, TRUE_PSI, UNDECODED, WATTS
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

SCHEME = SPARE + 2  # the field of the lanes that holds each member's row of the table


def threshold(efficiency: Any) -> Any:
    """The linear SINR at which a block of so many bit/s/Hz is lost 10% of the time."""
    return (2**efficiency - 1) * 10 ** ((GAP_DB + GAP_DB_PER_BIT * efficiency) / 10)


EFFICIENCIES = np.sort(np.float32([bits * rate / 1024 for bits, rates in _CODE_RATES.items() for rate in rates]))
THRESHOLDS = threshold(EFFICIENCIES)
TOP_SINR = 1.01 * float(THRESHOLDS[-1])  # more buys nothing

# The allocator's stand-in for the table: SMOOTH_SLOPE x log2(1 + SINR / SMOOTH_GAP) bit/s/Hz arrive on average.
SMOOTH_SLOPE, SMOOTH_GAP = 0.84, 1.35


def least_sinr(efficiency: float) -> float:
    """The threshold of the first row with at least so many bit/s/Hz, and infinity if there is none."""
    return float(THRESHOLDS[efficiency <= EFFICIENCIES].min(initial=np.inf))


@formula
def error_probability(block_sinr: Any, block_threshold: Any) -> Any:
    """A logistic curve in dB, for a kernel's float32 numbers."""
    margin = ERROR_SLOPE * log(block_sinr / block_threshold)
    return ONE / (ONE + np.float32(9) * exp(min(max(margin, np.float32(-60)), np.float32(60))))


@kernel
def choose_schemes(lanes: np.ndarray, backoffs: np.ndarray) -> None:
    """Set SCHEME to the highest row whose threshold, times `backoffs[place, link]`, the SINR reaches, or the lowest."""
    for u in range(lanes.shape[1]):
        for i in range(lanes.shape[2]):
            lanes[SCHEME, u, i] = ZERO
        for row in range(1, len(THRESHOLDS)):
            for i in range(lanes.shape[2]):
                lanes[SCHEME, u, i] += ONE if lanes[SINR, u, i] >= THRESHOLDS[row] * backoffs[u, i] else ZERO


@kernel
def deliver(lanes: np.ndarray, rules: np.ndarray, draws: np.ndarray) -> None:
    """Set RATE_BPS from the true SINRs. A block is lost if its receiver's draw is under its error probability.

    A member must first decode every block that it cancels. In the downlink that happens at its own receiver, so its own
    draw decides them all.
    """
    rule, (_, places, links) = rules[0], lanes.shape
    for i in range(links):
        for u in range(places):
            arrives = lanes[WATTS, u, i] > 0
            for v in range(places):
                cancelled = rule.sic and (stronger(lanes, v, u, i) if rule.uplink else stronger(lanes, u, v, i))
                if not (arrives and lanes[WATTS, v, i] > 0 and (u == v or cancelled)):
                    continue
                if rule.uplink:
                    heard, draw = lanes[SINR, v, i], draws[v, i]
                else:
                    heard = min(sinr(lanes[WATTS, v, i], lanes[TRUE_PSI, u, i], lanes[UNDECODED, v, i]), rule.max_sinr)
                    draw = draws[u, i]
                arrives = draw >= error_probability(heard, THRESHOLDS[np.uint64(lanes[SCHEME, v, i])])
            lanes[RATE_BPS, u, i] = arrives * EFFICIENCIES[np.uint64(lanes[SCHEME, u, i])] * rule.subchannel_hz
