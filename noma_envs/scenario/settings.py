"""The keywords that say where sites and users stand."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.scenario.geometry import hexagonal_sites
from noma_envs.settings import Settings

MAX_CELLS, MAX_USERS = 1000, 512


@dataclass(frozen=True, kw_only=True)
class Scenario(Settings):
    """M cells with K users in all, who are numbered cell by cell."""

    cells: int = 3
    users: int | tuple[int, ...] = 4
    cell_radius_m: float = 200.0
    min_distance_m: float = 10.0
    site_distance_m: float | None = None
    slot_s: float = 1e-3

    def __post_init__(self) -> None:
        self._check_integers(cells=(1, MAX_CELLS))
        given: Any = self.users
        counts = [checks.integer("users", n, 1, MAX_USERS) for n in (given if np.ndim(given) else [given])]
        if np.ndim(given) and len(counts) != self.cells:
            raise ValueError(f"users lists {len(counts)} cells, but cells is {self.cells}")
        self._set("users", counts[0] if len(set(counts)) == 1 else tuple(counts))
        self._check_numbers(cell_radius_m=(1e-3, 1e7), min_distance_m=(1e-3, 1e7), slot_s=(1e-9, 1e3))
        self._check_optional_numbers(site_distance_m=(0, 1e8))
        if self.min_distance_m > self.cell_radius_m:
            raise ValueError(f"min_distance_m ({self.min_distance_m:g}) exceeds cell_radius_m ({self.cell_radius_m:g})")

    @cached_property
    def cell_users(self) -> tuple[int, ...]:
        """How many users are placed in each cell."""
        return self.users if isinstance(self.users, tuple) else (self.users,) * self.cells

    @cached_property
    def total_users(self) -> int:
        return sum(self.cell_users)

    @cached_property
    def home(self) -> np.ndarray:
        """`[K]`, the cell that each user is placed in."""
        return np.repeat(np.arange(self.cells), self.cell_users)

    @property
    def associates(self) -> bool:
        """Whether a user's serving cell can be another than its home. It is then state, and is observed."""
        return False

    @cached_property
    def seats(self) -> tuple[int, ...]:
        """How many users each cell can serve. Actions name a cell's users by their seats."""
        return self.cell_users

    @cached_property
    def home_roster(self) -> np.ndarray:
        """`[M, most seats]`: each cell's own users, and then -1."""
        return rosters(self.home[None], self.cells, max(*self.seats, *self.cell_users))[0]

    @property
    def site_positions_m(self) -> np.ndarray:
        """`[sites, 2]`."""
        distance_m = 2 * self.cell_radius_m if self.site_distance_m is None else self.site_distance_m
        return hexagonal_sites(self.cells, distance_m)


def rosters(serving: np.ndarray, cells: int, seats: int) -> np.ndarray:
    """`[B, M, seats]` from each user's cell `[B, K]`: each cell's users, rising, and then -1."""
    users = np.argsort(serving, axis=1, kind="stable")
    cell = np.take_along_axis(serving, users, axis=1)
    rank = np.arange(serving.shape[1])
    seat = rank - np.maximum.accumulate(np.where(np.diff(cell, axis=1, prepend=-1) > 0, rank, 0), axis=1)
    if seat.max() >= seats:
        raise ValueError(f"a cell serves {seat.max() + 1} users, and has only {seats} seats")
    roster = np.full((len(serving), cells, seats), -1)
    roster[np.arange(len(serving))[:, None], cell, seat] = users
    return roster
