"""The groups of a cell's seats that can share a link, in lexicographic order. With two places, a group is a pair."""

import itertools
import math
from functools import cached_property
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.allocation.seating import NO_GROUPS, new_room, seat
from noma_envs.jit import formula

MAX_TABLE = 2**25  # seats, over all cells' groups


class Groups:
    """Index tables for a network.

    Attributes:
        sizes: `[M]`, each cell's number of seats.
        first_user: `[M + 1]`, where each cell's seats begin. While users stay in their home cells, seats are users.
        counts: `[M]`, each cell's number of groups.
        home: `[seats]`, each seat's cell.
    """

    def __init__(self, seats: tuple[int, ...], subchannels: int, coverage: bool, places: int) -> None:
        self.shape = (len(seats), subchannels)
        self.coverage, self.places = coverage, places
        self.sizes = np.array(seats, np.int64)
        self.first_user = np.concatenate([[0], np.cumsum(self.sizes)])
        self.counts = np.array([math.comb(size, places) for size in seats])
        self.home = np.repeat(np.arange(len(seats)), seats)

    @cached_property
    def table(self) -> np.ndarray:
        """`[M, most groups, U]`, each group's seats in its cell, rising. Padding repeats a cell's groups."""
        most = int(self.counts.max())
        if len(self.sizes) * most * self.places > MAX_TABLE:
            raise ValueError(
                f"a cell has {most:,} groups of {self.places} users, which is too many to number: "
                "use action_format='factored'"
            )
        tables = {
            size: np.resize(list(itertools.combinations(range(size), self.places)), (most, self.places))
            for size in set(self.sizes.tolist())
        }
        return np.stack([tables[size] for size in self.sizes])

    @cached_property
    def users(self) -> np.ndarray:
        """`table` in the network's numbering. With one place, a group lists its user twice, as a pair."""
        return self.table.repeat(1 + (self.places == 1), axis=2) + self.first_user[:-1, None, None]

    @cached_property
    def roster(self) -> np.ndarray:
        """`[M, most seats]`: each cell's seats in the network's numbering, and then -1."""
        seats = np.arange(self.sizes.max())
        return np.where(seats < self.sizes[:, None], self.first_user[:-1, None] + seats, -1)

    def checked(self, pairs: Any, batch: int | None = None) -> np.ndarray:
        """An int64 copy of group indices `[B, M, N]`."""
        lead = (np.shape(pairs)[:1] or (1,)) if batch is None else (batch,)
        values = checks.array("pairs", pairs, (*lead, *self.shape), np.int64)
        check_range("pair index", values, self.counts)
        return values

    def seats_of(self, pairs: np.ndarray) -> np.ndarray:
        """`[B, M, N, U]`, the seats of checked group indices."""
        return self.table[np.arange(self.shape[0])[:, None], pairs]

    def members_of(self, pairs: np.ndarray) -> np.ndarray:
        """`seats_of` in the network's numbering."""
        return self.seats_of(pairs) + self.first_user[:-1, None, None]

    def indices_of(self, seats: np.ndarray) -> np.ndarray:
        """`[B, M, N]`: the inverse of `seats_of`, for seats in any order, and -1 where a place is empty."""
        pairs, roster = np.empty(seats.shape[:3], np.int64), self.roster[None].repeat(len(seats), axis=0)
        seat(roster, NO_GROUPS, self.sizes, False, pairs, seats.copy(), np.empty(pairs.shape, bool), new_room())
        return pairs

    def repair(self, pairs: np.ndarray) -> np.ndarray:
        """Apply the coverage rule to checked `pairs`, in place. Returns which links changed."""
        changed = np.zeros(pairs.shape, bool)
        if self.coverage:
            roster, members = self.roster[None].repeat(len(pairs), axis=0), (*pairs.shape, self.places)
            seat(roster, self.table, self.sizes, True, pairs, np.empty(members, np.int64), changed, new_room())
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
