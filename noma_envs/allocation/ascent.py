"""WMMSE and fractional programming: two ways to climb to a local optimum of a weighted sum rate.

WMMSE is from Shi, Razaviyayn, Luo and He, IEEE Trans. Signal Process. 59(9):4331, 2011. Closed-form fractional
programming (FP) is from Shen and Yu, IEEE Trans. Signal Process. 66(10):2616, 2018. Both set each
transmitter's amplitude to a ratio of two sums, and have the same fixed points. They differ in one thing: FP finds its
auxiliary variable y from the SINRs of the iteration before, where WMMSE's receivers and weights are both current.
"""

from typing import NamedTuple

import numpy as np

from noma_envs.jit import formula, kernel
from noma_envs.threads import Rows, spread

METHODS = ("wmmse", "fp")
ITERATIONS = 100
TOLERANCE = 1e-6  # an iteration that adds less than this share of the objective is the last
_OFF = 1e-20  # the share of a budget under which a power counts as 0
_NEWTON_STEPS = 50


class InterferenceChannel(NamedTuple):
    """B problems, each with N bands, and on each band T transmitters and R receivers. Gains are over the noise power.

    Receiver r listens to transmitter `r // (R // T)`. Its SINR is its `direct` gain times that transmitter's watts,
    over 1 plus the sum of all transmitters' watts times their `cross` gains.
    """

    direct: np.ndarray  # [B, N, R]
    cross: np.ndarray  # [B, N, T, R]
    weights: np.ndarray  # [B, N, R], what a nat of each receiver's rate is worth
    owners: np.ndarray  # [B, N, T], the budget that each transmitter draws on
    budgets_w: np.ndarray  # [B, budgets]


def climb(
    method: str,
    channel: InterferenceChannel,
    start_w: np.ndarray,
    prices: np.ndarray | None = None,
    iterations: int = ITERATIONS,
    threads: int = 1,
) -> np.ndarray:
    """Watts `[B, N, T]` that raise the weighted sum rate, less `prices[B]` in nats for each watt.

    `start_w` must keep to the budgets. No iteration lowers the objective, and a transmitter that is off stays off.
    """
    direct, cross, weights, budgets_w = (
        np.ascontiguousarray(values, np.float64) for values in (*channel[:3], channel.budgets_w)
    )
    watts, owners = np.array(start_w, np.float64, order="C"), np.ascontiguousarray(channel.owners, np.int64)
    prices = np.zeros(len(watts)) if prices is None else prices
    spread(_climb, threads)(direct, cross, weights, owners, budgets_w, prices, method == "fp", iterations, watts)
    return watts


@kernel
def _climb(
    direct: Rows,
    cross: Rows,
    weights: Rows,
    owners: Rows,
    budgets_w: Rows,
    prices: Rows,
    lagging: bool,
    iterations: int,
    watts: Rows,
) -> None:
    """In float64, since the objective must tell a small gain from a small loss.

    FP's lag can overshoot. Such an iteration is dropped, and done again with current SINRs, which cannot.
    """
    batch, bands, senders, receivers = cross.shape
    sharing, by_receiver = receivers // senders, (bands, receivers)
    back, trial = np.empty((bands, receivers, senders)), np.empty((bands, senders))
    heard, sinrs, lagged = np.empty(by_receiver), np.empty(by_receiver), np.empty(by_receiver)
    above, below, sums = np.empty((bands, senders)), np.empty((bands, senders)), np.empty((3, budgets_w.shape[1]))
    for b in range(batch):
        for n in range(bands):
            for t in range(senders):
                trial[n, t] = watts[b, n, t]
                for r in range(receivers):
                    back[n, r, t] = cross[b, n, t, r]
        best, current, done = -np.inf, True, -1
        while True:
            value = _objective(direct[b], cross[b], weights[b], prices[b], trial, heard, sinrs)
            if not value >= best:
                if current:
                    break
                _copy(watts[b], trial)
                best, current, done = -np.inf, True, done - 1
                continue
            _copy(trial, watts[b])
            done, settled = done + 1, value - best <= TOLERANCE * abs(value)
            if done >= iterations or (settled and current):
                break
            best, current = value, not lagging or settled or best == -np.inf
            if current:
                _copy(sinrs, lagged)
            for n in range(bands):
                for t in range(senders):
                    above[n, t], below[n, t] = 0, prices[b]
                for r in range(receivers):
                    t, grown = r // sharing, 1 + sinrs[n, r]
                    y2 = weights[b, n, r] * (1 + lagged[n, r]) * sinrs[n, r] / (grown * grown * heard[n, r])
                    above[n, t] += np.sqrt(y2 * weights[b, n, r] * grown * direct[b, n, r])
                    below[n, t] += y2 * direct[b, n, r]
                    for other in range(senders if y2 else 0):
                        below[n, other] += y2 * back[n, r, other]
            _copy(sinrs, lagged)
            _share_out(above, below, owners[b], budgets_w[b], sums, trial)


@formula
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for n in range(len(source)):
        for i in range(source.shape[1]):
            target[n, i] = source[n, i]


@formula
def _objective(
    direct: np.ndarray,
    cross: np.ndarray,
    weights: np.ndarray,
    price: float,
    watts: np.ndarray,
    heard: np.ndarray,
    sinrs: np.ndarray,
) -> float:
    """Of one problem. It leaves each receiver's noise plus interference in `heard`, and its SINR."""
    bands, senders, receivers = cross.shape
    value, sharing = 0.0, receivers // senders
    for n in range(bands):
        for r in range(receivers):
            heard[n, r] = 1
        for t in range(senders):
            own_w = watts[n, t]
            value -= price * own_w
            for r in range(receivers if own_w else 0):
                heard[n, r] += cross[n, t, r] * own_w
        for r in range(receivers):
            sinrs[n, r] = direct[n, r] * watts[n, r // sharing] / heard[n, r]
            if sinrs[n, r]:
                value += weights[n, r] * np.log1p(sinrs[n, r])
    return value


@formula
def _share_out(
    above: np.ndarray, below: np.ndarray, owners: np.ndarray, budgets_w: np.ndarray, sums: np.ndarray, watts: np.ndarray
) -> None:
    """Set watts to (above / (below + multiplier))^2, with each budget's least multiplier that keeps to it.

    Newton's method on 1 / sqrt(watts spent), which is concave, rises to that multiplier and never passes it. For a
    budget with one transmitter, its first step is exact.
    """
    multipliers, spent_w, slopes = sums[0], sums[1], sums[2]
    for o in range(len(budgets_w)):
        multipliers[o] = 0
    for _ in range(_NEWTON_STEPS):
        for o in range(len(budgets_w)):
            spent_w[o] = slopes[o] = 0
        for n in range(len(watts)):
            for t in range(watts.shape[1]):
                o, watts[n, t] = owners[n, t], 0
                if above[n, t] and budgets_w[o]:
                    inverse = 1 / (below[n, t] + multipliers[o])
                    wanted_w = (above[n, t] * inverse) ** 2
                    watts[n, t] = wanted_w if wanted_w > _OFF * budgets_w[o] else 0
                    spent_w[o] += wanted_w
                    slopes[o] += wanted_w * inverse
        within = True
        for o in range(len(budgets_w)):
            if spent_w[o] > budgets_w[o] * (1 + 1e-12):
                multipliers[o] += (np.sqrt(spent_w[o] / budgets_w[o]) - 1) * spent_w[o] / slopes[o]
                within = False
        if within:
            break
