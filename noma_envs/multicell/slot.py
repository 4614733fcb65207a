"""One slot of a batch of networks: Dinkelbach's power for the chosen pairs, then rates and reward."""

from typing import Any

import numpy as np

from noma_envs.jit import formula, kernel
from noma_envs.multicell.pairs import repair_in_place
from noma_envs.multicell.tile import (
    BEND,
    HARM,
    POWER,
    PSI,
    RATE,
    SLOPE,
    WEIGHT,
    best_response,
    new_tile,
    single,
    update_psi,
    update_rates,
    update_slopes,
)
from noma_envs.radio.fastmath import ZERO, log1p
from noma_envs.radio.link import link_sinrs, strong_share
from noma_envs.threads import Rows

# noise_w, subchannel_hz, max_power_w, idle_w, bill_per_w, and the three numbers of a `Link`
Constants = tuple[float, float, float, float, float, float, float, float]
NO_WEIGHTS, NO_SHARES = np.empty((0, 0), np.float32), np.empty((0, 0, 0), np.float32)

_VECTOR = 8  # lanes in one instruction
_LANES, _TILE_GAINS = 256, 2**16  # a tile stays in the processor's cache


@kernel
def play(
    gains: Rows,
    pairs: Rows,
    users: np.ndarray,
    weights: Rows,
    constants: Constants,
    rounds: int,
    power_w: Rows,
    user_rates_bps: Rows,
    sum_rates_bps: Rows,
    rewards: Rows,
) -> None:
    """Improve `power_w[B, M, N]` for `rounds` rounds, which may be 0, and fill in the three outputs.

    `user_rates_bps[B, K]` must arrive as zeros. `weights[B, K]`, unless empty, weigh the users in the objective.
    """
    heard, work, links, width = _tile_for(gains)
    link = single(constants[5:])
    for start in range(0, len(gains), width):
        _load(gains, pairs, users, weights, power_w, constants[0], start, heard, work)
        update_rates(heard, work, links, link)
        for _ in range(rounds):
            update_slopes(heard, work, links, link)
            _dinkelbach_round(work, constants, gains.shape[2], min(width, len(gains) - start))
            update_rates(heard, work, links, link)
        _unload(work, pairs, users, constants, start, power_w, user_rates_bps, sum_rates_bps, rewards)


@kernel
def allocate(
    gains: Rows,
    pairs: Rows,
    users: np.ndarray,
    first_user: np.ndarray,
    places: int,
    weights: Rows,
    constants: Constants,
    start_w: float,
    rounds: int,
    repaired: Rows,
    power_w: Rows,
    user_rates_bps: Rows,
    sum_rates_bps: Rows,
    rewards: Rows,
) -> None:
    """Repair `pairs` in place, unless `places` is 0, then `play` from a built-in allocator's starting watts."""
    if places:
        repair_in_place(pairs, users, first_user, places, repaired)
    power_w.fill(start_w)
    play(gains, pairs, users, weights, constants, rounds, power_w, user_rates_bps, sum_rates_bps, rewards)


@kernel
def realise(
    gains: Rows,
    known: Rows,
    pairs: Rows,
    users: np.ndarray,
    weights: Rows,
    constants: Constants,
    shares: Rows,
    power_w: Rows,
    user_rates_bps: Rows,
    sum_rates_bps: Rows,
    rewards: Rows,
) -> None:
    """As `play` with no rounds, with the SIC order and the split from the `known` gains, or the split from `shares`."""
    heard, work, links, width = _tile_for(gains)
    link, (_, cells, lanes) = single(constants[5:]), work.shape
    known_a, known_b, share = SLOPE, BEND, HARM  # rows that are free here
    for start in range(0, len(gains), width):
        _load(known, pairs, users, weights, power_w, constants[0], start, heard, work)
        update_psi(heard, work)
        for i in range(cells * lanes):
            psi_a, psi_b = links[known_a, i], links[known_b, i] = links[PSI, i], links[PSI + 1, i]
            links[share, i] = strong_share(psi_a, psi_b, links[POWER, i], links[WEIGHT, i], links[WEIGHT + 1, i], link)
        for e in range(min(width, len(shares) - start)):
            for m in range(cells):
                for n in range(gains.shape[2]):
                    work[share, m, e * gains.shape[2] + n] = shares[start + e, m, n]
        _load(gains, pairs, users, weights, power_w, constants[0], start, heard, work)
        update_psi(heard, work)
        for i in range(cells * lanes):
            first, second = link_sinrs(
                links[PSI, i],
                links[PSI + 1, i],
                links[POWER, i],
                links[known_a, i],
                links[known_b, i],
                links[share, i],
                link[2],
            )
            links[RATE, i], links[RATE + 1, i] = log1p(first), log1p(second)
        _unload(work, pairs, users, constants, start, power_w, user_rates_bps, sum_rates_bps, rewards)


@formula
def _tile_for(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """A tile, and how many environments it holds."""
    batch, cells, subchannels, _ = gains.shape
    wanted = max(batch, _VECTOR // subchannels)  # idle lanes cost less than a scalar loop
    width = max(1, min(wanted, _LANES // subchannels, _TILE_GAINS // (2 * cells * cells * subchannels)))
    heard, work, links = new_tile(cells, subchannels * width)
    return heard, work, links, width


@formula
def _load(
    gains: np.ndarray,
    pairs: np.ndarray,
    users: np.ndarray,
    weights: np.ndarray,
    power_w: np.ndarray,
    noise_w: float,
    start: int,
    heard: np.ndarray,
    work: np.ndarray,
) -> None:
    batch, cells, subchannels, _ = gains.shape
    per_noise = np.float32(1 / noise_w)
    for e in range(min(work.shape[2] // subchannels, batch - start)):
        b = np.uint64(start + e)
        for m in range(cells):
            for n in range(subchannels):
                lane = np.uint64(e * subchannels + n)
                work[POWER, m, lane] = power_w[b, m, n]
                one, two = (
                    np.uint64(users[m, np.uint64(pairs[b, m, n]), 0]),
                    np.uint64(users[m, np.uint64(pairs[b, m, n]), 1]),
                )
                if len(weights):
                    work[WEIGHT, m, lane], work[WEIGHT + 1, m, lane] = weights[b, one], weights[b, two]
                for c in range(np.uint64(cells)):
                    heard[m, c, 0, lane] = gains[b, c, n, one] * per_noise
                    heard[m, c, 1, lane] = gains[b, c, n, two] * per_noise


@formula
def _unload(
    work: np.ndarray,
    pairs: np.ndarray,
    users: np.ndarray,
    constants: Constants,
    start: int,
    power_w: np.ndarray,
    user_rates_bps: np.ndarray,
    sum_rates_bps: np.ndarray,
    rewards: np.ndarray,
) -> None:
    batch, cells, subchannels = pairs.shape
    bps_per_nat = np.float32(constants[1] / np.log(2.0))
    for e in range(min(work.shape[2] // subchannels, batch - start)):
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
        rewards[b] = reward(worth_bps, spent_w, constants[3], constants[4])


@formula
def reward(rate_bps: Any, power_w: Any, idle_w: float, bill_per_w: float) -> Any:
    """Mbit/J (Eq. 6), or Mbit/s where the bill is a constant 1."""
    return 1e-6 * rate_bps / (idle_w + bill_per_w * power_w)


@formula
def _dinkelbach_round(work: np.ndarray, constants: Constants, subchannels: int, environments: int) -> None:
    """Move every link to its best response, at a cost per watt of three parts.

    They are the current rate per watt billed (Dinkelbach's lambda), the rate that other cells lose, and the budget's
    multiplier. The last is estimated as sum(p (slope - other costs)) / budget: at a fixed point that is zero for a
    slack budget and exact for a binding one. A cell still over its budget is scaled down.
    """
    budget_w, idle_w, bill_per_w = np.float32(constants[2]), np.float32(constants[3]), np.float32(constants[4])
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
            for lane in range(first, first + span):
                work[HARM, m, lane] += price + max(surplus, ZERO) / budget_w
    for m in range(cells):
        for lane in range(lanes):
            work[POWER, m, lane] = best_response(
                work[POWER, m, lane], work[SLOPE, m, lane], work[BEND, m, lane], work[HARM, m, lane], budget_w
            )
    for m in range(cells):
        for e in range(environments):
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
    outputs = new_outputs(gains)
    play(gains, pairs, users, weights, constants, rounds, power_w, *outputs)
    return outputs


def new_outputs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    batch = len(gains)
    return np.zeros((batch, gains.shape[3]), np.float32), np.zeros(batch, np.float32), np.zeros(batch)
