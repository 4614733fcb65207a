"""The solvers' inner loop: Dinkelbach's power for pairs from any start, with the rates and reward of its own tile."""

import numpy as np

from noma_envs._kernels.fastmath import ZERO
from noma_envs.allocation.dinkelbach import improve, tile_for
from noma_envs.allocation.tile import HARM, POWER, RATE, WEIGHT, single, update_rates, update_slopes
from noma_envs.jit import formula, kernel
from noma_envs.objectives.reward import efficiency
from noma_envs.rules import NO_WEIGHTS
from noma_envs.threads import Rows

# noise_w, subchannel_hz, max_power_w, idle_w, bill_per_w, and the three numbers of a `Link`
Constants = tuple[float, float, float, float, float, float, float, float]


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
    heard, work, links, width = tile_for(gains)
    link, budgets_w = single(constants[5:]), np.full(work.shape[1:], constants[2], np.float32)
    idle_w, bill_per_w = np.float32(constants[3]), np.float32(constants[4])
    for start in range(0, len(gains), width):
        _load(gains, pairs, users, weights, power_w, constants[0], start, heard, work)
        update_rates(heard, work, links, link)
        for _ in range(rounds):
            update_slopes(heard, work, links, link)
            for i in range(links.shape[1]):  # under imperfect SIC a negative harm would ask for the whole budget
                links[HARM, i] = max(links[HARM, i], ZERO)
            improve(work, budgets_w, idle_w, bill_per_w, gains.shape[2], min(width, len(gains) - start))
            update_rates(heard, work, links, link)
        _unload(work, pairs, users, constants, start, power_w, user_rates_bps, sum_rates_bps, rewards)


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
        rewards[b] = efficiency(worth_bps, spent_w, constants[3], constants[4])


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
