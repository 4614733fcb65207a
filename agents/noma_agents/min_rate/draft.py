"""A plan under revision, and the watts that follow from it on one subchannel.

A draft does not fix a member's watts. It gives each place a level, and each user a rate that it is owed. A member sends
at its level or, if that is too little, just what it is owed. A search can so slide along the minimum rates, where most
optima lie, and never has to hit them by chance.

`places[N, field, M, U]` holds the fields below. In the uplink a link's places are its decoding order.
"""

from typing import NamedTuple

import numpy as np

from noma_envs._kernels.fastmath import log1p
from noma_envs.jit import Whole, formula, small_kernel
from noma_envs.phy import lanes as lane
from noma_envs.phy import mcs
from noma_envs.phy.member import outranks, sinr
from noma_envs.phy.splits import split

USER = 0  # the member's number, or K for an empty place
LEVEL = 1  # watts. Where the task's rule splits a link's power, place 0 has the link's level
WATTS = 2
RATE_BPS = 3
FIELDS = 4

_SWEEPS = 30  # after which watts that still move count as out of reach
_PSI, _SINR, _OWED_SINR, _MOST_W = range(4)  # the fields of `Work.members`
_FAILED, _STEADY, _MOVED = -1, 0, 1


class Problem(NamedTuple):
    """B slots. Arrays over users end with one more entry, for an empty place."""

    heard: np.ndarray  # [B, N, K + 1, M], the gains over the noise power
    weights: np.ndarray  # [B, K]
    backoffs: np.ndarray  # [B, K + 1], linear, under link adaptation; otherwise it has no rows
    roster: np.ndarray  # [B, M, seats]
    budgets_w: np.ndarray  # [M]
    rules: np.ndarray
    by_member: bool  # whether the search sets each member's watts, and not only each link's
    coverage: bool
    typical_w: float


class Work(NamedTuple):
    """Working space for one slot."""

    owed_bps: np.ndarray  # [K + 1]
    rates_bps: np.ndarray  # [K + 1]
    spent_w: np.ndarray  # [K + 1]
    link_w: np.ndarray  # [M]
    most_link_w: np.ndarray  # [M]
    members: np.ndarray  # [4, M, U]
    lanes: np.ndarray  # one link, for the task's split
    no_shares: np.ndarray
    touched: np.ndarray  # [N + 1]: how many subchannels a group of edits has changed, and then which

    @classmethod
    def sized(cls, cells: int, subchannels: int, places: int, users: int) -> "Work":
        return cls(
            owed_bps=np.zeros(users + 1),
            rates_bps=np.zeros(users + 1),
            spent_w=np.zeros(users + 1),
            link_w=np.zeros(cells),
            most_link_w=np.zeros(cells),
            members=np.zeros((4, cells, places)),
            lanes=np.zeros((lane.FIELDS, places, 1), np.float32),
            no_shares=np.empty(0, np.float32),
            touched=np.zeros(subchannels + 1, np.int64),
        )


@formula
def user_at(places: np.ndarray, n: int, m: int, u: int) -> Whole:
    return np.uint64(np.int64(places[n, USER, m, u]))


@formula
def tally(places: np.ndarray, skipped: int, work: Work) -> None:
    """Set each user's rate and watts, over all subchannels but one."""
    subchannels, _, cells, size = places.shape
    for user in range(len(work.rates_bps)):
        work.rates_bps[user] = work.spent_w[user] = 0.0
    for n in range(subchannels):
        for m in range(cells if n != skipped else 0):
            for u in range(size):
                k = user_at(places, n, m, u)
                work.rates_bps[k] += places[n, RATE_BPS, m, u]
                work.spent_w[k] += places[n, WATTS, m, u]


@formula
def psi_of(problem: Problem, b: int, places: np.ndarray, n: int, m: int, u: int) -> float:
    """In the downlink, a member's SINR per watt. In the uplink its gain, which ranks a link's members alike."""
    k, disturbance = user_at(places, n, m, u), 1.0
    for c in range(0 if problem.rules[0].uplink else places.shape[2]):
        for v in range(places.shape[3] if c != m else 0):
            disturbance += problem.heard[b, n, k, c] * places[n, WATTS, c, v]
    return problem.heard[b, n, k, m] / disturbance


@small_kernel
def settle(problem: Problem, b: int, places: np.ndarray, n: int, margin: float, work: Work) -> bool:
    """Set WATTS and RATE_BPS on subchannel n. Returns whether everyone there can have what it is owed.

    Links take turns to answer the others' watts (Foschini and Miljanic, IEEE Trans. Veh. Technol. 42(4), 1993). They
    aim a relative `margin` over each SINR that is owed, and stop within half of that.
    """
    subchannels, _, cells, size = places.shape
    rule, members = problem.rules[0], work.members
    tally(places, n, work)
    for m in range(cells):
        work.link_w[m], left_w = 0.0, problem.budgets_w[m]
        for u in range(size):
            k = user_at(places, n, m, u)
            members[_OWED_SINR, m, u] = _sinr_for(work.owed_bps[k] - work.rates_bps[k], problem, b, k) * (1 + margin)
            members[_MOST_W, m, u] = max(problem.budgets_w[m] - work.spent_w[k], 0.0) if rule.uplink else np.inf
            work.link_w[m] += places[n, WATTS, m, u]
            for other in range(subchannels):
                left_w -= places[other, WATTS, m, u] * (other != n)
        work.most_link_w[m] = min(np.inf if rule.uplink else max(left_w, 0.0), rule.link_power_w)
    steady = 0  # links in a row that did not move
    for _ in range(_SWEEPS):
        for m in range(cells):
            _load_psi(problem, b, places, n, m, work)
            if problem.by_member:
                state = _answer_by_member(problem, places, n, m, margin, work)
            else:
                state = _answer_by_link(problem, b, places, n, m, margin, work)
            if state == _FAILED:
                return False
            steady = steady + 1 if state == _STEADY else 0
            if steady == cells:
                for c in range(cells):
                    for u in range(size):
                        heard = min(members[_SINR, c, u], rule.max_sinr)
                        places[n, RATE_BPS, c, u] = _rate_at(heard, problem, b, user_at(places, n, c, u))
                return True
    return False


@formula
def _load_psi(problem: Problem, b: int, places: np.ndarray, n: int, m: int, work: Work) -> None:
    _, _, cells, size = places.shape
    heard, uplink, at_site = problem.heard, problem.rules[0].uplink, 1.0
    for c in range(cells if uplink else 0):
        for v in range(size if c != m else 0):
            at_site += heard[b, n, user_at(places, n, c, v), m] * places[n, WATTS, c, v]
    for u in range(size):
        k, disturbance = user_at(places, n, m, u), at_site
        for c in range(0 if uplink else cells):
            disturbance += heard[b, n, k, c] * work.link_w[c] * (c != m)
        work.members[_PSI, m, u] = heard[b, n, k, m] / disturbance


@formula
def _undecoded_w(problem: Problem, places: np.ndarray, n: int, m: int, u: int, work: Work) -> float:
    """The link's other signals that member u's is decoded beside, in watts of its own sender."""
    rule, members, total = problem.rules[0], work.members, 0.0
    for v in range(places.shape[3]):
        watts = places[n, WATTS, m, v] * (v != u)
        if rule.uplink:
            total += watts * members[_PSI, m, v] * (rule.residual if v < u else 1.0)
        else:
            above = outranks(members[_PSI, m, v], places[n, USER, m, v], members[_PSI, m, u], places[n, USER, m, u])
            total += watts * (1.0 if above else rule.residual)
    return total / members[_PSI, m, u] if rule.uplink else total


@formula
def _answer_by_member(problem: Problem, places: np.ndarray, n: int, m: int, margin: float, work: Work) -> int:
    rule, members, size = problem.rules[0], work.members, places.shape[3]
    state, link_w, free_w, loudest = _STEADY, 0.0, 0.0, 0.0
    for turn in range(size):
        u = size - 1 - turn if rule.uplink else turn  # who is decoded last goes first
        psi, now_w = members[_PSI, m, u], places[n, WATTS, m, u]
        floor_w = 1 / psi + _undecoded_w(problem, places, n, m, u, work)  # for an SINR of 1
        level_w = min(places[n, LEVEL, m, u], members[_MOST_W, m, u]) * (user_at(places, n, m, u) < _nobody(work))
        wanted_w = max(min(level_w, rule.max_sinr * floor_w), members[_OWED_SINR, m, u] * floor_w)
        if rule.uplink and rule.sic and wanted_w > 0:
            wanted_w = max(wanted_w, loudest * (1 + margin) / psi)
        if wanted_w > members[_MOST_W, m, u]:
            return _FAILED
        exactly = wanted_w == level_w or now_w > members[_MOST_W, m, u]
        if abs(wanted_w - now_w) > (0.0 if exactly else margin / 2 * wanted_w):
            places[n, WATTS, m, u] = now_w = wanted_w
            state = _MOVED
        members[_SINR, m, u] = now_w / floor_w
        link_w, free_w, loudest = link_w + now_w, free_w + min(now_w, level_w), max(loudest, now_w * psi)
    work.link_w[m] = link_w
    if link_w > work.most_link_w[m]:
        for u in range(size):
            lowered = work.most_link_w[m] / link_w * (1 - margin / 2)
            places[n, LEVEL, m, u] = min(places[n, LEVEL, m, u], places[n, WATTS, m, u]) * lowered
        return _MOVED if free_w > margin * link_w else _FAILED
    return state


@formula
def _answer_by_link(problem: Problem, b: int, places: np.ndarray, n: int, m: int, margin: float, work: Work) -> int:
    """The link has its level or, if that is too little under the task's split, just what its members are owed."""
    members, lanes, size, now_w = work.members, work.lanes, places.shape[3], work.link_w[m]
    if user_at(places, n, m, 0) == _nobody(work):
        return _STEADY
    tried_w = now_w if now_w > 0 else problem.typical_w
    lanes[lane.LINK_W, 0, 0] = tried_w
    for u in range(size):
        k = user_at(places, n, m, u)
        empty = k == _nobody(work)
        lanes[lane.USER, u, 0] = lane.NOBODY if empty else np.float32(k)
        lanes[lane.WEIGHT, u, 0] = 0.0 if empty else problem.weights[b, k]
        lanes[lane.KNOWN_PSI, u, 0] = 0.0 if empty else members[_PSI, m, u]
    split(lanes, problem.rules, work.no_shares)
    for u in range(size):
        places[n, WATTS, m, u] = lanes[lane.WATTS, u, 0]
    wanted_w = level_w = min(places[n, LEVEL, m, 0], work.most_link_w[m])
    for u in range(size):
        psi, owed = members[_PSI, m, u], members[_OWED_SINR, m, u]
        own_w, undecoded_w = places[n, WATTS, m, u], _undecoded_w(problem, places, n, m, u, work)
        members[_SINR, m, u] = sinr(own_w, psi, undecoded_w) * (now_w > 0)
        if owed > 0:
            spare_w = own_w - owed * undecoded_w
            wanted_w = max(wanted_w, tried_w * owed / (psi * spare_w) if spare_w > 0 else np.inf)
    if wanted_w > work.most_link_w[m]:
        return _FAILED
    exactly = wanted_w == level_w or now_w > work.most_link_w[m]
    moved = abs(wanted_w - now_w) > (1e-6 if exactly else margin / 2) * wanted_w
    work.link_w[m] = wanted_w if moved else now_w
    for u in range(size):
        places[n, WATTS, m, u] *= work.link_w[m] / tried_w
    return _MOVED if moved else _STEADY


@formula
def _nobody(work: Work) -> Whole:
    return np.uint64(len(work.owed_bps) - 1)


@formula
def _sinr_for(rate_bps: float, problem: Problem, b: int, k: Whole) -> float:
    """The least SINR that gives user k a rate."""
    rule = problem.rules[0]
    if rate_bps <= 0:
        return 0.0
    if len(problem.backoffs):
        for row in range(len(mcs.EFFICIENCIES)):
            if mcs.EFFICIENCIES[row] * rule.subchannel_hz >= rate_bps:
                return mcs.THRESHOLDS[row] * problem.backoffs[b, k]
        return np.inf
    return rule.min_sinr if rate_bps == rule.min_rate_bps else np.expm1(rate_bps / rule.subchannel_hz * np.log(2.0))


@formula
def _rate_at(heard: float, problem: Problem, b: int, k: Whole) -> float:
    """Under link adaptation, that of the highest block whose threshold the SINR reaches."""
    efficiency = 0.0
    if len(problem.backoffs):
        for row in range(len(mcs.EFFICIENCIES)):
            if heard >= mcs.THRESHOLDS[row] * problem.backoffs[b, k]:
                efficiency = mcs.EFFICIENCIES[row]
    else:
        efficiency = log1p(np.float32(heard)) / np.log(2.0)
    return efficiency * problem.rules[0].subchannel_hz
