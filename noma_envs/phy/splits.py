"""How a downlink link's power is divided among its members. Each rule sets WATTS from LINK_W and KNOWN_PSI."""

import numpy as np

from noma_envs._kernels.fastmath import ONE, TINY, ZERO, exp, log
from noma_envs.jit import formula, small_kernel
from noma_envs.phy.lanes import KNOWN_PSI, LINK_W, MIN_SINR, NOBODY, SPARE, USER, WATTS, WEIGHT
from noma_envs.phy.member import FRACTIONAL_EXPONENT, left_after_minimum, outranks, watts_for_minimum
from noma_envs.phy.pair import strong_share
from noma_envs.rules import FRACTIONAL, LISTED, MIN_RATE, WEIGHTED

_RANK, _LOW, _HIGH = SPARE, SPARE + 1, SPARE + 2


@small_kernel
def split(lanes: np.ndarray, rules: np.ndarray, strong_shares: np.ndarray) -> None:
    """`strong_shares`, unless empty, has the agents' own choice for each link of two places."""
    rule, places = rules[0], lanes.shape[1]
    if rule.split == FRACTIONAL:
        for u in range(places):
            for i in range(lanes.shape[2]):
                lanes[WATTS, u, i] = exp(FRACTIONAL_EXPONENT * log(lanes[KNOWN_PSI, u, i] + TINY))
        _in_proportion(lanes)
    elif rule.split == LISTED:
        _rank(lanes)
        for u in range(places):
            for i in range(lanes.shape[2]):
                lanes[WATTS, u, i] = rule.shares[np.uint64(lanes[_RANK, u, i])]
        _in_proportion(lanes)
    elif rule.split == MIN_RATE:
        _rank(lanes)
        _by_minimum_rate(lanes, rule.residual, rule.min_sinr <= rule.max_sinr)
    elif places == 1:
        for i in range(lanes.shape[2]):
            lanes[WATTS, 0, i] = lanes[LINK_W, 0, i]
    elif places == 2:
        _between_two(lanes, (rule.split, rule.shares[0], ZERO), strong_shares)
    else:
        _by_weight(lanes)


@formula
def _stronger(lanes: np.ndarray, u: int, v: int, i: int) -> bool:
    return outranks(lanes[KNOWN_PSI, u, i], lanes[USER, u, i], lanes[KNOWN_PSI, v, i], lanes[USER, v, i])


@formula
def _pair_share(lanes: np.ndarray, u: int, v: int, i: int, link: tuple) -> np.float32:
    """The stronger one's share under a two-user rule, if members u and v were alone on link i."""
    psi_u, psi_v = lanes[KNOWN_PSI, u, i], lanes[KNOWN_PSI, v, i]
    return strong_share(psi_u, psi_v, lanes[LINK_W, 0, i], lanes[WEIGHT, u, i], lanes[WEIGHT, v, i], link)


@formula
def _between_two(lanes: np.ndarray, link: tuple, strong_shares: np.ndarray) -> None:
    for i in range(lanes.shape[2]):
        lanes[SPARE, 0, i] = _pair_share(lanes, 0, 1, i, link)
    for i in range(len(strong_shares)):
        lanes[SPARE, 0, i] = strong_shares[i]
    for i in range(lanes.shape[2]):
        alone = (lanes[USER, 0, i] == NOBODY) | (lanes[USER, 1, i] == NOBODY)
        strong_w = lanes[LINK_W, 0, i] * (ONE if alone else lanes[SPARE, 0, i])
        weak_w, first = lanes[LINK_W, 0, i] - strong_w, _stronger(lanes, 0, 1, i)
        lanes[WATTS, 0, i], lanes[WATTS, 1, i] = strong_w if first else weak_w, weak_w if first else strong_w


@small_kernel
def _rank(lanes: np.ndarray) -> None:
    """Count the members that are stronger than each."""
    for u in range(lanes.shape[1]):
        for i in range(lanes.shape[2]):
            lanes[_RANK, u, i] = ZERO
        for v in range(lanes.shape[1]):
            for i in range(lanes.shape[2]):
                lanes[_RANK, u, i] += ONE if _stronger(lanes, v, u, i) else ZERO


@small_kernel
def _in_proportion(lanes: np.ndarray) -> None:
    """Scale WATTS so that a link's members get all of its power."""
    for i in range(lanes.shape[2]):
        lanes[_LOW, 0, i] = TINY
    for u in range(lanes.shape[1]):
        for i in range(lanes.shape[2]):
            lanes[WATTS, u, i] = ZERO if lanes[USER, u, i] == NOBODY else lanes[WATTS, u, i]
            lanes[_LOW, 0, i] += lanes[WATTS, u, i]
    for u in range(lanes.shape[1]):
        for i in range(lanes.shape[2]):
            lanes[WATTS, u, i] = lanes[WATTS, u, i] / lanes[_LOW, 0, i] * lanes[LINK_W, 0, i]


@small_kernel
def _by_minimum_rate(lanes: np.ndarray, residual: float, reachable: bool) -> None:
    """From the weakest up, each member gets just its minimum rate, or nothing. The strongest gets the rest.

    Args:
        reachable: Whether the cap on the SINR allows the minimum rate.
    """
    places = lanes.shape[1]
    for i in range(lanes.shape[2]):
        lanes[_LOW, 0, i] = lanes[LINK_W, 0, i]
    for u in range(places):
        for i in range(lanes.shape[2]):
            lanes[WATTS, u, i] = ZERO
    for rank in range(places - 1 if reachable else 0, -1, -1):
        for u in range(places):
            for i in range(lanes.shape[2]):
                left_w = lanes[_LOW, 0, i]
                floor_w = ONE / (lanes[KNOWN_PSI, u, i] + TINY) + residual * (lanes[LINK_W, 0, i] - left_w)
                rest_w = left_after_minimum(left_w, floor_w, lanes[MIN_SINR, u, i]) if rank else ZERO
                served = (lanes[_RANK, u, i] == rank) & (lanes[USER, u, i] != NOBODY) & (rest_w >= 0)
                own_w = watts_for_minimum(left_w, floor_w, lanes[MIN_SINR, u, i]) if rank else left_w
                lanes[WATTS, u, i] += own_w if served else ZERO
                lanes[_LOW, 0, i] = rest_w if served else left_w


@small_kernel
def _by_weight(lanes: np.ndarray) -> None:
    """The weighted sum rate's optimum for any number of members.

    Stack the watts from the strongest member's up. Each level goes to the member that gains most from it, and two
    members change places at the level that the two-user rule gives. So a member has the levels above all its crossings
    with stronger members, and below all those with weaker ones.
    """
    link = np.float32(WEIGHTED), ZERO, ZERO
    for u in range(lanes.shape[1]):
        for i in range(lanes.shape[2]):
            lanes[_LOW, 0, i], lanes[_HIGH, 0, i] = ZERO, ZERO if lanes[USER, u, i] == NOBODY else ONE
        for v in range(lanes.shape[1]):
            for i in range(lanes.shape[2]):
                if _stronger(lanes, v, u, i):
                    lanes[_LOW, 0, i] = max(lanes[_LOW, 0, i], _pair_share(lanes, v, u, i, link))
                elif u != v and lanes[USER, v, i] != NOBODY:
                    lanes[_HIGH, 0, i] = min(lanes[_HIGH, 0, i], _pair_share(lanes, u, v, i, link))
        for i in range(lanes.shape[2]):
            lanes[WATTS, u, i] = max(lanes[_HIGH, 0, i] - lanes[_LOW, 0, i], ZERO) * lanes[LINK_W, 0, i]
