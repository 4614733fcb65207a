"""From the seats that an action names to each link's members, under the coverage rule."""

import math

import numpy as np

from noma_envs.jit import formula, kernel
from noma_envs.rules import MAX_PLACES
from noma_envs.threads import Rows

MAX_SEATS = 128  # in a cell
NO_GROUPS = np.empty((0, 0, 0), np.int64)

_BINOMIALS = np.array([[math.comb(n, k) for k in range(MAX_PLACES + 1)] for n in range(MAX_SEATS + 1)])


@kernel
def seat(
    roster: Rows, table: np.ndarray, sizes: np.ndarray, coverage: bool, groups: Rows, members: Rows, repaired: Rows
) -> None:
    """Turn seats into users. A seat that is empty, or that a link names again, leaves its place empty.

    The coverage rule walks each cell's subchannels, and changes a group only when the rest could no longer serve
    everyone left. The new group has enough unserved users, shares most with the chosen one, and has the lowest index.

    Args:
        roster: `[B, M, seats]`, the user in each seat, or -1.
        table: `Groups.table`, if `groups` holds the choice. Otherwise it is empty, and `members` arrives as seats.
        sizes: `[M]`, each cell's number of seats.
        groups: `[B, M, N]`. It leaves with the index of each group as played, or -1 if a place is empty.
        members: `[B, M, N, U]`.
        repaired: `[B, M, N]`, set to whether the rule changed the link.
    """
    batch, cells, subchannels, places = members.shape
    indexed = len(table) > 0
    waiting, seats = np.zeros(roster.shape[2] + 1, np.int64), np.empty(places, np.int64)
    nobody = roster.shape[2]  # an empty place's seat, which never waits
    for b in range(batch):
        for m in range(cells):
            left = 0
            for s in range(nobody if coverage else 0):
                waiting[s] = roster[b, m, s] >= 0
                left += waiting[s]
            for n in range(subchannels):
                served, whole = 0, True
                for u in range(places):
                    s = table[m, np.uint64(groups[b, m, n]), u] if indexed else members[b, m, n, u]
                    empty = s < 0 or roster[b, m, np.uint64(s)] < 0
                    for v in range(0 if indexed else u):
                        empty |= seats[v] == s
                    seats[u] = nobody if empty else s
                    served, whole = served + waiting[np.uint64(seats[u])], whole and not empty
                missing = min(places, left - places * (subchannels - 1 - n)) - served
                repaired[b, m, n] = missing > 0
                if missing > 0:
                    _admit(waiting, missing, seats, indexed)
                if missing > 0 or not (indexed and whole):
                    groups[b, m, n] = _index(seats, sizes[m], nobody)
                for u in range(places):
                    at = np.uint64(seats[u])
                    left, waiting[at] = left - waiting[at], 0
                    members[b, m, n, u] = -1 if seats[u] == nobody else roster[b, m, at]


@formula
def _admit(waiting: np.ndarray, missing: int, seats: np.ndarray, in_order: bool) -> None:
    """Put the lowest waiting seats in the places of the highest that are empty or already served."""
    newcomer = 0
    for _ in range(missing):
        while True:
            present = False
            for u in range(len(seats)):
                present |= seats[u] == newcomer
            if waiting[np.uint64(newcomer)] > present:
                break
            newcomer += 1
        place, highest = 0, -1
        for u in range(len(seats)):
            if seats[u] > highest and not waiting[np.uint64(seats[u])]:
                place, highest = u, seats[u]
        seats[np.uint64(place)] = newcomer
    for u in range(len(seats) if in_order else 0):
        for v in range(u):
            seats[v], seats[u] = min(seats[v], seats[u]), max(seats[v], seats[u])


@formula
def _index(seats: np.ndarray, size: int, nobody: int) -> int:
    """A group's lexicographic rank: the number of groups, less those that come after it."""
    index = _BINOMIALS[np.uint64(size), len(seats)] - 1
    for u in range(len(seats)):
        if seats[u] == nobody:
            return -1
        from_here = 0
        for v in range(len(seats)):
            from_here += seats[v] >= seats[u]
        index -= _BINOMIALS[np.uint64(size - 1 - seats[u]), np.uint64(from_here)]
    return index
