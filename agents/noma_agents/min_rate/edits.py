"""The kernel that revises drafts. It follows a list of edits, and keeps or undoes each group of them by the reward."""

from typing import Any

import numpy as np

from noma_agents.min_rate.draft import (
    FIELDS,
    LEVEL,
    RATE_BPS,
    USER,
    WATTS,
    Problem,
    Work,
    psi_of,
    settle,
    tally,
    user_at,
)
from noma_envs.jit import formula, small_kernel
from noma_envs.objectives.reward import efficiency

# What an edit does to place u of link (m, n). Some kinds take `ALL` for the cell or the place.
SWAP = 0  # exchange its member with that of place `other_u` of link (m, `other_n`); with `value` 1, the levels too
EXCHANGE = 1  # exchange the whole link with (m, `other_n`)
REPLACE = 2  # give it to the user whose seat is the share `value` down the roster
SCALE = 3  # set its level to `value` times its watts or, for all places, times their levels
SET = 4  # set its level to `value` times a link's typical watts
DROP = 5  # owe its member nothing, and set its level to 0
ADMIT = 6  # owe the minimum to a user who lacks it: the one that is the share `value` down their list
ADMIT_HERE = 7  # owe it to everyone on the subchannels that the group has changed so far
TARGET = 8  # under max-min, owe everyone `value` times the lowest weighted rate
ALL = -1

_FIRST_TARGET = 1e-6  # bit/s/Hz, while the lowest rate is 0

EDIT = np.dtype(
    [
        ("kind", "i4"),
        ("u", "i4"),
        ("other_u", "i4"),
        ("last", "i4"),  # whether its group ends here, and is judged
        ("m", "i4"),
        ("n", "i4"),
        ("other_n", "i4"),
        ("value", "f4"),
        ("tolerance", "f4"),  # the share of the objective that the group may lose
        ("leniency", "f4"),  # the share of the penalties that is forgiven
    ]
)


@small_kernel
def revise(
    problem: Problem, b: int, edits: np.ndarray, margin: float, best: np.ndarray, copies: np.ndarray, work: Work
) -> float:
    """Improve slot b's draft `best` in place, and return its reward. `copies` is working space for two more drafts."""
    rule, subchannels, tried, kept, touched = problem.rules[0], len(best), copies[0], copies[1], work.touched
    for n in range(subchannels):
        _copy(best, kept, n)
        _copy(best, tried, n)
    objective, penalty, lowest_bps = _judge(problem, b, kept, work)
    _owe(problem, b, lowest_bps / (1 + margin), work)
    best_reward, touched[0], valid = objective - penalty, 0, True
    for edit in edits:
        valid = valid and _apply(problem, b, tried, edit, lowest_bps, work)
        if not edit.last:
            continue
        for i in range(1, touched[0] + 1):
            valid = valid and settle(problem, b, tried, touched[i], margin, work)
        if valid:
            judged = _judge(problem, b, tried, work)
            gain = judged[0] - objective - (judged[1] - penalty) * (1 - edit.leniency)
            valid = edit.tolerance == np.inf or gain >= -edit.tolerance * objective
            if valid:
                objective, penalty, lowest_bps = judged
        for i in range(1, touched[0] + 1):
            _copy(tried if valid else kept, kept if valid else tried, touched[i])
        if objective - penalty > best_reward:
            best_reward = objective - penalty
            for n in range(subchannels):
                _copy(kept, best, n)
        if rule.min_rate_penalty or rule.max_min:
            tally(kept, -1, work)
            _owe(problem, b, lowest_bps / (1 + margin), work)
        touched[0], valid = 0, True
    return best_reward


@formula
def _judge(problem: Problem, b: int, places: np.ndarray, work: Work) -> tuple[float, float, float]:
    """The objective, the penalties, and the lowest weighted rate."""
    tally(places, -1, work)
    rule, users = problem.rules[0], problem.weights.shape[1]
    worth_bps, spent_w, lowest_bps, penalty = 0.0, 0.0, np.inf, 0.0
    for k in range(users):
        worth_bps += work.rates_bps[k] * problem.weights[b, k]
        lowest_bps = min(lowest_bps, work.rates_bps[k] * problem.weights[b, k])
        spent_w += work.spent_w[k]
        penalty += rule.min_rate_penalty * (work.rates_bps[k] < rule.min_rate_bps)
    objective = efficiency(lowest_bps if rule.max_min else worth_bps, spent_w, rule.idle_w, rule.bill_per_w)
    return objective, penalty, lowest_bps


@formula
def _owe(problem: Problem, b: int, lowest_bps: float, work: Work) -> None:
    """After `tally`: whoever has the minimum rate keeps it, and under max-min nobody falls below the lowest."""
    rule = problem.rules[0]
    for k in range(problem.weights.shape[1]):
        work.owed_bps[k] = rule.min_rate_bps * (rule.min_rate_penalty > 0 and work.rates_bps[k] >= rule.min_rate_bps)
        if rule.max_min:
            work.owed_bps[k] = max(work.owed_bps[k], lowest_bps / problem.weights[b, k])


@formula
def _apply(problem: Problem, b: int, places: np.ndarray, edit: Any, lowest_bps: float, work: Work) -> bool:
    """Returns whether the edit is allowed."""
    rule, users = problem.rules[0], problem.weights.shape[1]
    if edit.kind == SWAP or edit.kind == REPLACE:
        return _reseat(problem, b, places, edit, work.touched)
    if edit.kind == ADMIT:
        return _admit(problem, places, edit.value, work)
    if edit.kind == ADMIT_HERE:
        for i in range(1, work.touched[0] + 1):
            for m in range(places.shape[2]):
                for u in range(places.shape[3]):
                    member = user_at(places, work.touched[i], m, u)
                    work.owed_bps[member] = max(work.owed_bps[member], rule.min_rate_bps * (member < users))
    elif edit.kind == TARGET:
        for k in range(users):
            held_bps = rule.min_rate_bps * (rule.min_rate_penalty > 0 and work.owed_bps[k] >= rule.min_rate_bps)
            wanted_bps = edit.value * max(lowest_bps, _FIRST_TARGET * rule.subchannel_hz) / problem.weights[b, k]
            work.owed_bps[k] = max(held_bps, wanted_bps)
        for n in range(len(places)):
            _touch(work.touched, n)
    else:
        _change_links(problem, places, edit, work)
    return True


@formula
def _reseat(problem: Problem, b: int, places: np.ndarray, edit: Any, touched: np.ndarray) -> bool:
    """Nobody may be on a link twice, and under the coverage rule no fewer users may have a place."""
    m, n, u, other_n, other_u = edit.m, edit.n, edit.u, edit.other_n, edit.other_u
    swaps, nobody = edit.kind == SWAP, problem.weights.shape[1]
    leaves, comes = places[n, USER, m, u], places[other_n, USER, m, other_u]
    if not swaps:
        seated = 0
        for user in problem.roster[b, m]:
            seated += user >= 0
        comes = problem.roster[b, m, np.int64(edit.value * np.float64(seated))]
    within = swaps and other_n == n
    if max(comes, leaves) == nobody or comes == leaves:
        return False
    if not within and (_on_link(places, n, m, comes) or (swaps and _on_link(places, other_n, m, leaves))):
        return False
    _touch(touched, n)
    stays = returns = False
    for each in range(len(places)):  # what the two are owed on their other links may change
        has_leaver, has_comer = _on_link(places, each, m, leaves), _on_link(places, each, m, comes)
        stays, returns = stays or (has_leaver and each != n), returns or has_comer
        if has_leaver or has_comer:
            _touch(touched, each)
    if swaps:
        places[other_n, USER, m, other_u], places[other_n, RATE_BPS, m, other_u] = leaves, 0.0
        if edit.value:
            _trade(places, LEVEL, m, n, u, other_n, other_u)
    elif problem.coverage and returns and not stays:
        return False
    places[n, USER, m, u], places[n, RATE_BPS, m, u] = comes, 0.0
    for side in range(0 if within else 1 + swaps):
        _rank(problem, b, places, other_n if side else n, m)
    return True


@formula
def _change_links(problem: Problem, places: np.ndarray, edit: Any, work: Work) -> None:
    _, _, cells, size = places.shape
    kind, n = edit.kind, edit.n
    _touch(work.touched, n)
    for m in range(max(edit.m, 0), cells if edit.m == ALL else edit.m + 1):
        link_w = 0.0
        for u in range(size):
            link_w += places[n, WATTS, m, u]
        for u in range(max(edit.u, 0), size if edit.u == ALL else edit.u + 1):
            if kind == EXCHANGE:
                for field in range(FIELDS):
                    _trade(places, field, m, n, u, edit.other_n, u)
                _touch(work.touched, edit.other_n)
            elif kind == DROP:
                work.owed_bps[user_at(places, n, m, u)] = places[n, LEVEL, m, u] = 0.0
            elif kind == SET:
                places[n, LEVEL, m, u * problem.by_member] = edit.value * problem.typical_w
            elif edit.u == ALL:
                places[n, LEVEL, m, u] *= edit.value
            else:
                watts = places[n, WATTS, m, u] if problem.by_member else link_w
                places[n, LEVEL, m, u * problem.by_member] = edit.value * watts


@formula
def _admit(problem: Problem, places: np.ndarray, share: float, work: Work) -> bool:
    least_bps, users, lacking = problem.rules[0].min_rate_bps, problem.weights.shape[1], 0
    for k in range(users):
        lacking += work.owed_bps[k] < least_bps
    turn = np.int64(share * np.float64(lacking))
    for k in range(users if lacking else 0):
        turn -= work.owed_bps[k] < least_bps
        if turn < 0:
            work.owed_bps[k] = least_bps
            for n in range(len(places)):
                for m in range(places.shape[2]):
                    if _on_link(places, n, m, k):
                        _touch(work.touched, n)
            return True
    return False


@formula
def _rank(problem: Problem, b: int, places: np.ndarray, n: int, m: int) -> None:
    """Put a link's strongest members first. The levels stay with the places."""
    for u in range(1, places.shape[3]):
        for v in range(u, 0, -1):
            if psi_of(problem, b, places, n, m, v) <= psi_of(problem, b, places, n, m, v - 1):
                break
            _trade(places, USER, m, n, v, n, v - 1)
            _trade(places, RATE_BPS, m, n, v, n, v - 1)


@formula
def _on_link(places: np.ndarray, n: int, m: int, user: float) -> bool:
    found = False
    for u in range(places.shape[3]):
        found |= places[n, USER, m, u] == user
    return found


@formula
def _trade(places: np.ndarray, field: int, m: int, n: int, u: int, other_n: int, other_u: int) -> None:
    here, there = places[n, field, m, u], places[other_n, field, m, other_u]
    places[n, field, m, u], places[other_n, field, m, other_u] = there, here


@formula
def _touch(touched: np.ndarray, n: int) -> None:
    for i in range(1, touched[0] + 1):
        if touched[i] == n:
            return
    touched[0] += 1
    touched[touched[0]] = n


@formula
def _copy(source: np.ndarray, target: np.ndarray, n: int) -> None:
    for field in range(FIELDS):
        for m in range(source.shape[2]):
            for u in range(source.shape[3]):
                target[n, field, m, u] = source[n, field, m, u]
