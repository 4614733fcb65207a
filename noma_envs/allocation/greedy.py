"""The greedy rule for choosing members. It is an agent, and also the baseline of `reward="over_greedy"`."""

import numpy as np

from noma_envs.jit import formula, small_kernel


def greedy_seats(gains: np.ndarray, roster: np.ndarray, places: int, noise_per_w: float) -> np.ndarray:
    """`[B, M, N, U]`: the seats of each link's highest-SINR users, rising, if all links have the same power.

    Args:
        gains: Checked, `[B, M, N, K]`.
        roster: `[B, M, seats]`.
        noise_per_w: The noise power over that power.
    """
    seats = np.empty((*gains.shape[:3], places), np.int64)
    _choose(gains, roster, noise_per_w, np.empty(roster.shape[2]), seats)
    return seats


@small_kernel
def _choose(gains: np.ndarray, roster: np.ndarray, noise_per_w: float, scores: np.ndarray, seats: np.ndarray) -> None:
    batch, cells, subchannels, _ = seats.shape
    for b in range(batch):
        for m in range(cells):
            for n in range(subchannels):
                for s in range(len(scores)):
                    k, disturbance = np.uint64(max(roster[b, m, s], 0)), noise_per_w
                    for c in range(cells):
                        disturbance += (c != m) * gains[b, c, n, k]
                    scores[s] = -1.0 if roster[b, m, s] < 0 else gains[b, m, n, k] / disturbance
                choose_highest(scores, seats[b, m, n])


@formula
def choose_highest(scores: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen` with the indices of the highest `scores`, rising. The lower wins a tie. `scores` is spoilt."""
    for u in range(len(chosen)):
        best, best_score = 0, scores[0]
        for s in range(1, len(scores)):
            best, best_score = s if scores[s] > best_score else best, max(best_score, scores[s])
        scores[np.uint64(best)] = -np.inf
        for v in range(u):
            chosen[v], best = min(chosen[v], best), max(chosen[v], best)
        chosen[u] = best
