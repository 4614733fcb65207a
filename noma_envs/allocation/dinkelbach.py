"""The default allocator for one or two users a downlink link: Dinkelbach's method, with a Newton step for each link."""

import numpy as np

from noma_envs._kernels.fastmath import TINY, ZERO
from noma_envs.allocation.tile import (
    BEND,
    HARM,
    POWER,
    RATE,
    SLOPE,
    WEIGHT,
    best_response,
    new_tile,
    update_rates,
    update_slopes,
)
from noma_envs.jit import formula, kernel
from noma_envs.threads import Rows

START_SHARE = 0.1  # of a typical power: starting low lets the links that suffer most from interference stay off

_VECTOR = 8  # lanes in one instruction
_LANES, _TILE_GAINS = 256, 2**16  # a tile stays in the processor's cache


@kernel
def allocate(
    gains: Rows, members: Rows, weights: Rows, max_power_w: Rows, rules: np.ndarray, rounds: int, power_w: Rows
) -> None:
    """Fill `power_w[B, M, N]` for `members[B, M, N, U]`, with U at most 2, within `max_power_w[B, M]`."""
    rule, (batch, cells, subchannels, _) = rules[0], gains.shape
    heard, work, links, width = tile_for(gains)
    link, budgets_w = (rule.split, rule.shares[0], rule.residual), np.ones(work.shape[1:], np.float32)
    for start in range(0, batch, width):
        count = min(width, batch - start)
        _load(gains, members, weights, max_power_w, rules, start, count, heard, work, budgets_w)
        for _ in range(rounds):
            update_rates(heard, work, links, link)
            update_slopes(heard, work, links, link)
            improve(work, budgets_w, np.float32(rule.idle_w), np.float32(rule.bill_per_w), subchannels, count)
        for e in range(count):
            for m in range(cells):
                for n in range(subchannels):
                    power_w[np.uint64(start + e), m, n] = work[POWER, m, np.uint64(e * subchannels + n)]


@formula
def tile_for(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """A tile, and how many environments it holds."""
    batch, cells, subchannels, _ = gains.shape
    wanted = max(batch, _VECTOR // subchannels)  # idle lanes cost less than a scalar loop
    width = max(1, min(wanted, _LANES // subchannels, _TILE_GAINS // (2 * cells * cells * subchannels)))
    heard, work, links = new_tile(cells, subchannels * width)
    return heard, work, links, width


@formula
def _load(
    gains: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    max_power_w: np.ndarray,
    rules: np.ndarray,
    start: int,
    count: int,
    heard: np.ndarray,
    work: np.ndarray,
    budgets_w: np.ndarray,
) -> None:
    """A member that is alone is paired with itself, which gives the link the same rate."""
    _, cells, subchannels, places = members.shape
    per_noise, last = np.float32(1 / rules[0].noise_w), np.uint64(places - 1)
    for e in range(count):
        b = np.uint64(start + e)
        for m in range(cells):
            start_w = START_SHARE * (min(rules[0].efficient_w, max_power_w[b, m]) / subchannels)
            for n in range(subchannels):
                lane = np.uint64(e * subchannels + n)
                first, second = members[b, m, n, 0], members[b, m, n, last]
                anyone = max(first, second, 0)
                one, two = np.uint64(anyone if first < 0 else first), np.uint64(anyone if second < 0 else second)
                scale = ZERO if max(first, second) < 0 else per_noise
                work[POWER, m, lane], budgets_w[m, lane] = start_w * (scale > 0), max_power_w[b, m]
                if len(weights):
                    work[WEIGHT, m, lane], work[WEIGHT + 1, m, lane] = weights[b, one], weights[b, two]
                for c in range(np.uint64(cells)):
                    heard[m, c, 0, lane] = gains[b, c, n, one] * scale
                    heard[m, c, 1, lane] = gains[b, c, n, two] * scale


@formula
def improve(
    work: np.ndarray, budgets_w: np.ndarray, idle_w: float, bill_per_w: float, subchannels: int, environments: int
) -> None:
    """Move every link of a tile to its best response, at a cost per watt of three parts.

    They are the current rate per watt billed (Dinkelbach's lambda), the rate that other cells lose, and the budget's
    multiplier. The last is estimated as sum(p (slope - other costs)) / budget: at a fixed point that is zero for a
    slack budget and exact for a binding one. A cell still over its `budgets_w[m, lane]` is scaled down.
    """
    _, cells, lanes = work.shape
    span = np.uint64(subchannels)
    for e in range(environments):
        first = np.uint64(e * subchannels)
        worth = spent_w = ZERO
        for m in range(cells):
            for lane in range(first, first + span):
                worth += (
                    work[WEIGHT, m, lane] * work[RATE, m, lane] + work[WEIGHT + 1, m, lane] * work[RATE + 1, m, lane]
                )
                spent_w += work[POWER, m, lane]
        price = worth * bill_per_w / (idle_w + bill_per_w * spent_w)
        for m in range(cells):
            surplus = ZERO
            for lane in range(first, first + span):
                surplus += work[POWER, m, lane] * (work[SLOPE, m, lane] - work[HARM, m, lane] - price)
            cost = price + max(surplus, ZERO) / max(budgets_w[m, first], TINY)
            for lane in range(first, first + span):
                work[HARM, m, lane] += cost
    for m in range(cells):
        for lane in range(lanes):
            work[POWER, m, lane] = best_response(
                work[POWER, m, lane], work[SLOPE, m, lane], work[BEND, m, lane], work[HARM, m, lane], budgets_w[m, lane]
            )
    for m in range(cells):
        for e in range(environments):
            first, spent_w = np.uint64(e * subchannels), ZERO
            for lane in range(first, first + span):
                spent_w += work[POWER, m, lane]
            if spent_w > budgets_w[m, first]:
                for lane in range(first, first + span):
                    work[POWER, m, lane] *= budgets_w[m, first] / spent_w
