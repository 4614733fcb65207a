"""From each link's value for each pair to a joint action."""

import numpy as np

from noma_envs.jit import kernel
from noma_envs.multicell import MultiCellConfig


def choose(config: MultiCellConfig, values: np.ndarray, prefer_unserved: bool = False) -> np.ndarray:
    """The repaired pairs `[B, M, N]` with the highest `values[B, M, N, pairs]`."""
    tables = config.pairs
    pairs = np.empty(values.shape[:3], np.int64)
    prefer = prefer_unserved and config.coverage
    _choose(np.ascontiguousarray(values, np.float32), tables.users, tables.counts, tables.home, prefer, pairs)
    tables.repair(pairs)
    return pairs


@kernel
def _choose(
    values: np.ndarray, users: np.ndarray, counts: np.ndarray, home: np.ndarray, prefer: bool, pairs: np.ndarray
) -> None:
    """Eq. 11 of Sun et al.: while a cell has unserved users, its next agent picks among the pairs that hold one."""
    batch, cells, subchannels = pairs.shape
    waiting = np.empty(len(home), np.bool_)
    for b in range(batch):
        waiting[:] = prefer
        for m in range(cells):
            for n in range(subchannels):
                best, best_is_new = 0, False
                for pair in range(counts[m]):
                    is_new = waiting[users[m, pair, 0]] or waiting[users[m, pair, 1]]
                    if is_new > best_is_new or (
                        is_new == best_is_new and values[b, m, n, pair] > values[b, m, n, best]
                    ):
                        best, best_is_new = pair, is_new
                pairs[b, m, n] = best
                waiting[users[m, best, 0]] = waiting[users[m, best, 1]] = False
