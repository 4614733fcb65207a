"""A cell's user pairs, in lexicographic order, and the coverage rule."""

from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.jit import formula, kernel


class Pairs:
    """Index tables for a network. With one place on a link, pair k is user k twice.

    Attributes:
        first_user: `[M + 1]`, where each cell's users begin.
        counts: `[M]`, each cell's number of pairs.
        users: `[M, most pairs, 2]`, each pair's users in the network's numbering. Padding repeats a cell's pairs.
        home: `[K]`, each user's cell.
    """

    def __init__(self, cell_users: tuple[int, ...], subchannels: int, coverage: bool, places: int) -> None:
        sizes = np.array(cell_users, np.int64)
        self.shape = (len(sizes), subchannels)
        self.coverage, self.places = coverage, places
        self.sizes = sizes
        self.first_user = np.concatenate([[0], np.cumsum(sizes)])
        self.counts = sizes * (sizes - 1) // 2 if places == 2 else sizes
        self.home = np.repeat(np.arange(len(sizes)), sizes)
        tables = {
            size: np.resize(
                np.transpose(np.triu_indices(size, 1) if places == 2 else np.diag_indices(size)), (self.counts.max(), 2)
            )
            for size in cell_users
        }
        self.users = np.stack([tables[size] for size in cell_users]) + self.first_user[:-1, None, None]

    def checked(self, pairs: Any, batch: int | None = None) -> np.ndarray:
        """An int64 copy of pair indices `[B, M, N]`."""
        lead = (np.shape(pairs)[:1] or (1,)) if batch is None else (batch,)
        values = checks.array("pairs", pairs, (*lead, *self.shape), np.int64)
        check_range("pair index", values, self.counts)
        return values

    def repair(self, pairs: np.ndarray) -> np.ndarray:
        """Apply the coverage rule to checked `pairs`, in place. Returns which links changed."""
        changed = np.zeros(pairs.shape, bool)
        if self.coverage:
            repair_in_place(pairs, self.users, self.first_user, self.places, changed)
        return changed


def check_range(name: str, values: np.ndarray, limits: np.ndarray) -> None:
    """Require `0 <= values[b, m, n] < limits[m]`."""
    at = checks.first_out_of_range(values, limits)
    if at >= 0:
        b, m, n = np.unravel_index(at, values.shape)
        raise ValueError(
            f"{name} {values[b, m, n]} is out of range: cell {m}, subchannel {n} takes 0 to {limits[m] - 1}"
        )


@formula
def pair_index(low: Any, high: Any, size: Any) -> Any:
    """The index of the pair (low, high), with low < high numbered within a cell of `size` users."""
    return low * (2 * size - low - 3) // 2 + high - 1


@kernel
def repair_in_place(
    pairs: np.ndarray, users: np.ndarray, first_user: np.ndarray, places: int, changed: np.ndarray
) -> None:
    """Walk each cell's subchannels, and replace a pair only when the rest could no longer serve everyone left.

    The replacement has enough unserved users, shares most users with the chosen pair, and has the lowest index.
    """
    batch, cells, subchannels = pairs.shape
    members = users.view(np.uint64)  # unsigned indices need no test for wrapping round
    waiting = np.empty(first_user[cells], np.int64)
    for b in range(batch):
        for k in range(len(waiting)):
            waiting[k] = 1
        for m in range(cells):
            size = left = first_user[m + 1] - first_user[m]
            for n in range(subchannels):
                needed = min(places, left - places * (subchannels - 1 - n))
                chosen = np.uint64(pairs[b, m, n])
                one, two = members[m, chosen, 0], members[m, chosen, 1]
                if waiting[one] + (places - 1) * waiting[two] < needed:
                    best = 0
                    for pair in range(size * (size - 1) // 2 if places == 2 else size):
                        x, y = members[m, pair, 0], members[m, pair, 1]
                        shared = (x == one) + (x == two) + (y == one) + (y == two)
                        enough = waiting[x] + (places - 1) * waiting[y] >= needed
                        best = max(best, enough * ((shared + 1 << 32) - pair))  # a search with no branches
                    chosen = np.uint64(-best & 0xFFFFFFFF)
                    pairs[b, m, n], changed[b, m, n] = chosen, True
                    one, two = members[m, chosen, 0], members[m, chosen, 1]
                left -= waiting[one] + (places - 1) * waiting[two]
                waiting[one] = waiting[two] = 0
