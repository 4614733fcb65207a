"""One slot of a batch of networks: Dinkelbach's power for the chosen pairs, then rates and reward."""

from typing import Any

import numpy as np

from noma_envs.jit import formula, kernel
from noma_envs.multicell.tile import (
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
from noma_envs.radio.fastmath import ZERO

Constants = tuple[float, float, float, float, float]  # noise_w, subchannel_hz, max_power_w, idle_w, bill_per_w
NO_WEIGHTS = np.empty((0, 0), np.float32)

_LANES, _TILE_GAINS = 256, 2**16  # a tile stays in the processor's cache


@kernel
def play(
    gains: np.ndarray,
    pairs: np.ndarray,
    users: np.ndarray,
    weights: np.ndarray,
    constants: Constants,
    rounds: int,
    power_w: np.ndarray,
    user_rates_bps: np.ndarray,
    sum_rates_bps: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Improve `power_w[B, M, N]` for `rounds` rounds, which may be 0, and fill in the three outputs.

    `user_rates_bps[B, K]` must arrive as zeros. `weights[B, K]`, unless empty, weigh the users in the objective.
    """
    noise_w, subchannel_hz, _, idle_w, bill_per_w = constants
    batch, cells, subchannels, _ = gains.shape
    width = max(1, min(batch, _LANES // subchannels, _TILE_GAINS // (2 * cells * cells * subchannels)))
    heard, work = new_tile(cells, subchannels * width)
    per_noise, bps_per_nat = np.float32(1 / noise_w), np.float32(subchannel_hz / np.log(2.0))
    for start in range(0, batch, width):
        count = min(width, batch - start)
        for e in range(count):
            b = np.uint64(start + e)
            for m in range(cells):
                for n in range(subchannels):
                    lane = np.uint64(e * subchannels + n)
                    work[POWER, m, lane] = power_w[b, m, n]
                    for u in range(2):
                        k = np.uint64(users[m, np.uint64(pairs[b, m, n]), u])
                        if len(weights):
                            work[WEIGHT + u, m, lane] = weights[b, k]
                        for c in range(cells):
                            heard[m, c, u, lane] = gains[b, c, n, k] * per_noise
        update_rates(heard, work)
        for _ in range(rounds):
            update_slopes(heard, work)
            _dinkelbach_round(work, constants, subchannels)
            update_rates(heard, work)
        for e in range(count):
            b = np.uint64(start + e)
            rate_bps = worth_bps = spent_w = 0.0
            for m in range(cells):
                for n in range(subchannels):
                    lane = np.uint64(e * subchannels + n)
                    power_w[b, m, n] = work[POWER, m, lane]
                    spent_w += work[POWER, m, lane]
                    for u in range(2):
                        rate = work[RATE + u, m, lane] * bps_per_nat
                        user_rates_bps[b, np.uint64(users[m, np.uint64(pairs[b, m, n]), u])] += rate
                        rate_bps += rate
                        worth_bps += rate * work[WEIGHT + u, m, lane]
            sum_rates_bps[b] = rate_bps
            rewards[b] = reward(worth_bps, spent_w, idle_w, bill_per_w)


@formula
def reward(rate_bps: Any, power_w: Any, idle_w: float, bill_per_w: float) -> Any:
    """Mbit/J (Eq. 6), or Mbit/s where the bill is a constant 1."""
    return 1e-6 * rate_bps / (idle_w + bill_per_w * power_w)


@formula
def _dinkelbach_round(work: np.ndarray, constants: Constants, subchannels: int) -> None:
    """Move every link to its best response, at a cost per watt of three parts.

    They are the current rate per watt billed (Dinkelbach's lambda), the rate that other cells lose, and the budget's
    multiplier. The last is estimated as sum(p (slope - other costs)) / budget: at a fixed point that is zero for a
    slack budget and exact for a binding one. A cell still over its budget is scaled down.
    """
    budget_w, idle_w, bill_per_w = np.float32(constants[2]), np.float32(constants[3]), np.float32(constants[4])
    _, cells, lanes = work.shape
    span = np.uint64(subchannels)
    for e in range(lanes // subchannels):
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
            for lane in range(first, first + span):
                work[HARM, m, lane] += price + max(surplus, ZERO) / budget_w
    for m in range(cells):
        for lane in range(lanes):
            work[POWER, m, lane] = best_response(
                work[POWER, m, lane], work[SLOPE, m, lane], work[BEND, m, lane], work[HARM, m, lane], budget_w
            )
    for m in range(cells):
        for e in range(lanes // subchannels):
            first, spent_w = np.uint64(e * subchannels), ZERO
            for lane in range(first, first + span):
                spent_w += work[POWER, m, lane]
            if spent_w > budget_w:
                for lane in range(first, first + span):
                    work[POWER, m, lane] *= budget_w / spent_w


def run(
    gains: np.ndarray,
    pairs: np.ndarray,
    users: np.ndarray,
    constants: Constants,
    power_w: np.ndarray,
    rounds: int = 0,
    weights: np.ndarray = NO_WEIGHTS,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`play` on checked arrays. Returns user rates, sum rates and rewards."""
    batch = len(gains)
    outputs = np.zeros((batch, gains.shape[3]), np.float32), np.empty(batch, np.float32), np.empty(batch)
    play(gains, pairs, users, weights, constants, rounds, power_w, *outputs)
    return outputs
