"""The greedy rule for choosing members. It is an agent, and also the baseline of `reward="over_greedy"`."""

import numpy as np

from noma_envs.jit import kernel


def greedy_seats(gains: np.ndarray, roster: np.ndarray, places: int, noise_per_w: float) -> np.ndarray:
    """`[B, M, N, U]`: the seats of each link's highest-SINR users, rising, if all links have the same power.

    Args:
        gains: Checked, `[B, M, N, K]`.
        roster: `[B, M, seats]`.
        noise_per_w: The noise power over that power.
    """
    scores = np.empty((*gains.shape[:3], roster.shape[2]))
    _score(gains, roster, noise_per_w, scores)
    seats = np.empty((*gains.shape[:3], places), np.int64)
    highest(scores.reshape(-1, roster.shape[2]), seats.reshape(-1, places))
    return seats


@kernel
def _score(gains: np.ndarray, roster: np.ndarray, noise_per_w: float, scores: np.ndarray) -> None:
    batch, cells, subchannels, seats = scores.shape
    for b in range(batch):
        for m in range(cells):
            for n in range(subchannels):
                for s in range(seats):
                    k, disturbance = np.uint64(max(roster[b, m, s], 0)), noise_per_w
                    for c in range(cells):
                        disturbance += (c != m) * gains[b, c, n, k]
                    scores[b, m, n, s] = -1.0 if roster[b, m, s] < 0 else gains[b, m, n, k] / disturbance


@kernel
def highest(scores: np.ndarray, chosen: np.ndarray) -> None:
    """Fill each row of `chosen` with the columns of its highest `scores`, rising. The lower column wins a tie."""
    count = chosen.shape[1]
    for row in range(len(scores)):
        for u in range(count):
            best, best_score = 0, -np.inf
            for s in range(scores.shape[1]):
                if scores[row, s] > best_score:
                    best, best_score = s, scores[row, s]
            scores[row, np.uint64(best)], chosen[row, u] = -np.inf, best
            for v in range(u):
                chosen[row, v], chosen[row, u] = (
                    min(chosen[row, v], chosen[row, u]),
                    max(chosen[row, v], chosen[row, u]),
                )
