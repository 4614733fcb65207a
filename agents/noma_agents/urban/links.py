"""What a link is worth to a scheduler that knows the table of schemes, and which of a cell's users make the best one.

`users[field, k]` describes users, in the fields below. A link's worth is the sum of its members' WORTH times the
bit/s/Hz that each can expect.
"""

from typing import Any, NamedTuple

import numpy as np

from noma_envs._kernels.fastmath import ONE, ZERO
from noma_envs.jit import formula
from noma_envs.phy import mcs
from noma_envs.phy.member import sinr
from noma_envs.phy.pair import strong_share

WORTH = 0  # of a user's rate to the scheduler
WEIGHT = 1  # the same to the task, which splits a link's power by it
CAUTION = 2  # the factor by which its outer loop lowers the SINR that its sender expects

EFFICIENCY, PER_THRESHOLD, CHANCE = range(3)

# A curve has 32 points in each doubling of a ratio, from 2^-20 to 2^44, so that a float32's leading bits index it.
_DROPPED_BITS, _POINTS = 18, 64 * 32
_FIRST_POINT = int(np.float32(2**-20).view(np.int32)) >> _DROPPED_BITS


class Rules(NamedTuple):
    """Attributes:
    curves: From `link_curves`.
    link: The task's rule for the split.
    shares: The stronger member's shares to choose from, or none where that rule decides.
    singles: Whether a link may have one member.
    pair_factor: What a pair's worth is multiplied by, for the risks that the curves do not know. It is 0 under OMA.
    """

    curves: np.ndarray
    link: tuple[np.float32, np.float32, np.float32]
    shares: np.ndarray
    singles: bool
    pair_factor: np.float32


def link_curves(rate_model: str, even_margin: float, steepness: float) -> np.ndarray:
    """`[3, points]`: the EFFICIENCY and PER_THRESHOLD of the scheme that a sender picks at each SINR, and the CHANCE
    that a block arrives at each margin.

    A margin is the reported psi over the least that would carry the block. Reports are stale, so the odds of arriving
    are taken as (margin / `even_margin`)^`steepness`. Shannon's rates always arrive.
    """
    middles = ((_FIRST_POINT + np.arange(_POINTS) + 0.5) * 2**_DROPPED_BITS).astype(np.int32)
    ratios = middles.view(np.float32).astype(np.float64)
    if rate_model == "mcs":
        rows = (np.searchsorted(mcs.THRESHOLDS, ratios, side="right") - 1).clip(0)
        curves = [mcs.EFFICIENCIES[rows], 1 / mcs.THRESHOLDS[rows], 1 / (1 + (even_margin / ratios) ** steepness)]
    else:
        curves = [np.log2(1 + ratios), np.ones(_POINTS), np.ones(_POINTS)]
    return np.array(curves, np.float32)


@formula
def _point(ratio: Any) -> Any:
    bits: Any = np.float32(ratio).view(np.int32)
    return np.uint64(min(max((bits >> _DROPPED_BITS) - _FIRST_POINT, 0), _POINTS - 1))


@formula
def single_worth(curves: np.ndarray, users: np.ndarray, k: Any, psi: Any, power_w: Any) -> Any:
    """`psi` is the user's SINR per watt."""
    scheme = _point(psi * power_w * users[CAUTION, k])
    chance = curves[CHANCE, _point(psi * power_w * curves[PER_THRESHOLD, scheme])]
    return users[WORTH, k] * curves[EFFICIENCY, scheme] * chance if power_w > 0 else ZERO


@formula
def pair_worth(
    curves: np.ndarray, link: tuple, users: np.ndarray, k: Any, j: Any, psi_k: Any, psi_j: Any, power_w: Any, share: Any
) -> Any:
    """`share` is the stronger member's, or negative for the one that the task's rule gives.

    A block of threshold T that is heard beside u watts needs psi (watts / T - u) >= 1, which is its margin. The
    stronger member must decode both blocks.
    """
    if share < 0:
        share = strong_share(psi_k, psi_j, power_w, users[WEIGHT, k], users[WEIGHT, j], link)
    strong, weak, strong_psi, weak_psi = (k, j, psi_k, psi_j) if psi_k >= psi_j else (j, k, psi_j, psi_k)
    if share <= 0 or share >= 1:
        return single_worth(curves, users, strong if share else weak, strong_psi if share else weak_psi, power_w)
    strong_w = power_w * share
    weak_w = power_w - strong_w
    left_w = weak_w * link[2]
    strong_scheme = _point(sinr(strong_w, strong_psi, left_w) * users[CAUTION, strong])
    weak_scheme = _point(sinr(weak_w, weak_psi, strong_w) * users[CAUTION, weak])
    weak_room_w = weak_w * curves[PER_THRESHOLD, weak_scheme] - strong_w
    strong_room_w = min(strong_w * curves[PER_THRESHOLD, strong_scheme] - left_w, weak_room_w)
    strong_bits = curves[EFFICIENCY, strong_scheme] * curves[CHANCE, _point(strong_psi * strong_room_w)]
    weak_bits = curves[EFFICIENCY, weak_scheme] * curves[CHANCE, _point(weak_psi * weak_room_w)]
    return users[WORTH, strong] * strong_bits + users[WORTH, weak] * weak_bits


@formula
def best_link(rules: Rules, users: np.ndarray, psi: np.ndarray, count: int, power_w: Any) -> tuple[Any, Any, Any, Any]:
    """Of the first `count` users: the best link's worth, its members (-1 for none), and its `share`."""
    curves, link, shares, singles, pair_factor = rules
    best, first, second, best_share = -ONE, np.int64(-1), np.int64(-1), -ONE
    for k in range(count if singles or count == 1 else 0):
        worth = single_worth(curves, users, np.uint64(k), psi[np.uint64(k)], power_w)
        if worth > best:
            best, first = worth, np.int64(k)
    for option in range(max(len(shares), 1) if pair_factor > 0 else 0):
        share = shares[option] if len(shares) else -ONE
        for k in range(np.uint64(count)):
            for j in range(k):
                worth = pair_factor * pair_worth(curves, link, users, k, j, psi[k], psi[j], power_w, share)
                if worth > best:
                    best, first, second, best_share = worth, np.int64(j), np.int64(k), share
    return max(best, ZERO), first, second, best_share
