"""The greedy pairing rule. It is an agent, and also the baseline of `reward="over_greedy"`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from noma_envs.jit import kernel
from noma_envs.multicell.pairs import pair_index

if TYPE_CHECKING:
    from noma_envs.multicell.config import MultiCellConfig


def greedy_pairs(gains: np.ndarray, config: MultiCellConfig) -> np.ndarray:
    """Each link's highest-SINR users, with every link at `config.typical_w`. For checked gains, and not repaired."""
    pairs = np.empty(gains.shape[:3], np.int64)
    _top_users(gains, config.pairs.first_user, config.pairs.places, config.noise_w / config.typical_w, pairs)
    return pairs


@kernel
def _top_users(gains: np.ndarray, first_user: np.ndarray, places: int, noise: float, pairs: np.ndarray) -> None:
    batch, cells, subchannels = pairs.shape
    for b in range(batch):
        for m in range(cells):
            first, size = first_user[m], first_user[m + 1] - first_user[m]
            for n in range(subchannels):
                best, second, best_sinr, second_sinr = 0, 0, -1.0, -1.0
                for k in range(size):
                    disturbance = noise
                    for c in range(cells):
                        disturbance += (c != m) * gains[b, c, n, first + k]
                    sinr = gains[b, m, n, first + k] / disturbance
                    if sinr > best_sinr:
                        best, second, best_sinr, second_sinr = k, best, sinr, best_sinr
                    elif sinr > second_sinr:
                        second, second_sinr = k, sinr
                pairs[b, m, n] = pair_index(min(best, second), max(best, second), size) if places == 2 else best
