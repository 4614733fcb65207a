"""The keywords that say where sites and users stand, how users move, and who serves whom."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.scenario.geometry import WRAPS, hexagonal_sites, nearest_cells
from noma_envs.settings import Keywords, Range, Settings, bounds

MAX_CELLS, MAX_USERS, FARTHEST_M = 1000, 512, 1e9
_MOST_DEFAULT_SEATS = 128  # as many as actions can name

# The keywords that a task with one cell does not offer
MANY_CELLS = (
    *("cells", "site_distance_m", "sites_m", "sectors", "wrap_around", "placement"),
    *("association", "handover_margin_db", "max_users"),
)
_LAYOUT = ("cells", "sites_m", "users_m", "sectors", "cell_radius_m", "site_distance_m", "association")

Points = tuple[tuple[float, float], ...]


@dataclass(frozen=True, kw_only=True)
class Scenario(Settings):
    """M cells at S sites, with K users in all. Cells are numbered site by site, and users by where they are placed."""

    cells: int = 3
    users: int | tuple[int, ...] = 4
    cell_radius_m: float | Range | None = 200.0  # None is half the site distance
    min_distance_m: float | Range = 10.0
    site_distance_m: float | Range | None = None  # None is twice the radius
    sites_m: Points | None = None
    users_m: Points | Callable[..., Any] | None = None
    placement: str = "by_cell"
    cell_shape: str = "disc"
    sectors: int = 1
    wrap_around: bool = False
    speed_m_s: float | Range | None = None
    min_speed_m_s: float | None = None
    slot_s: float = 1e-3
    association: str | None = None
    handover_margin_db: float = 0.0
    max_users: int | None = None

    def implied(self, current: Keywords, changes: Keywords) -> dict[str, Any]:
        """Positions give the counts, and hexagons keep touching when their radius or their distance changes."""
        implied: dict[str, Any] = {}
        wanted = {**current, **changes}
        if wanted["sites_m"] is not None and changes.keys() & {"sites_m", "sectors"}:
            sectors = checks.integer("sectors", wanted["sectors"], 1)
            implied["cells"] = len(checked_points("sites_m", wanted["sites_m"])) * sectors
        if str(wanted["cell_shape"]) == "hexagon" and wanted["sites_m"] is None:
            if changes.get("cell_radius_m") is not None:
                implied["site_distance_m"] = None
            elif (apart_m := wanted["site_distance_m"]) is not None and changes.keys() & {
                "cell_shape",
                "site_distance_m",
            }:
                fixed = not isinstance(apart_m, str)
                implied["cell_radius_m"] = checks.number("site_distance_m", apart_m, 2e-3, 2e7) / 2 if fixed else None
        if "speed_m_s" in changes and changes["speed_m_s"] is None:
            implied["min_speed_m_s"] = None
        listed = wanted["users_m"] is not None and not callable(wanted["users_m"])
        if listed and "users" not in changes and changes.keys() & _LAYOUT:
            wanted = {**current, **implied, **changes}
            implied["users"] = self._counts({name: wanted[name] for name in self.keywords()})
        return implied

    def _counts(self, wanted: Keywords) -> int | tuple[int, ...]:
        """`users` for an array `users_m`: each cell's if they come cell by cell, and otherwise equal shares."""
        total, cells = (
            len(checked_points("users_m", wanted["users_m"])),
            checks.integer("cells", wanted["cells"], 1, MAX_CELLS),
        )
        even = replace(self, **{**wanted, "users": [total // cells + (m < total % cells) for m in range(cells)]})
        counts = np.bincount(even.standing, minlength=cells)
        in_order = (np.diff(even.standing) >= 0).all() and counts.min() >= 2
        if even.association == "drop" and total % cells and not in_order:
            raise ValueError(
                f"with association='drop', users must say how many of the {total} in users_m each cell has"
            )
        return tuple(counts.tolist()) if in_order and not even.hands_over else even.users

    def __post_init__(self) -> None:
        self._check_integers(cells=(1, MAX_CELLS), sectors=(1, 3))
        self._check_flags("wrap_around")
        checks.choice("placement", self.placement, ("by_cell", "random"))
        checks.choice("cell_shape", self.cell_shape, ("disc", "hexagon"))
        checks.choice("association", self.association, (None, "drop", "nearest", "strongest"))
        self._check_numbers(slot_s=(1e-9, 1e3), handover_margin_db=(0, 100))
        self._check_numbers_or_ranges(min_distance_m=(1e-3, 1e7))
        self._check_optional_numbers_or_ranges(cell_radius_m=(1e-3, 1e7), site_distance_m=(0, 1e8), speed_m_s=(0, 1e4))
        self._check_optional_numbers(min_speed_m_s=(0, 1e4))
        self._check_sites()
        self._check_users()
        self._check_speeds()

    def _check_sites(self) -> None:
        if self.sectors == 2:
            raise ValueError("sectors must be 1 or 3, not 2")
        if self.sites_m is not None:
            self._set("sites_m", tuple(map(tuple, checked_points("sites_m", self.sites_m).tolist())))
            if (cells := len(self.sites_m) * self.sectors) != self.cells:
                raise ValueError(f"sites_m and sectors give {cells} cells, but cells is {self.cells}")
        if self.cells % self.sectors:
            raise ValueError(f"a sector is a cell, so with sectors=3, cells must be a multiple of 3, not {self.cells}")
        if self.cell_radius_m is None and self.site_distance_m is None:
            raise ValueError("cell_radius_m can be None, for half of site_distance_m, only if that is given")
        if (nearest_m := bounds(self.min_distance_m)[1]) > self.radii_m[0]:
            raise ValueError(f"min_distance_m ({nearest_m:g}) exceeds cell_radius_m ({self.radii_m[0]:g})")
        if self.wrap_around and self.sites_m is not None:
            raise ValueError("wrap_around needs the hexagonal lattice, so it cannot go with sites_m")
        if self.wrap_around and self.sites not in WRAPS:
            raise ValueError(
                f"wrap_around needs 7 or 19 sites, so cells must be {7 * self.sectors} or {19 * self.sectors}, "
                f"not {self.cells}"
            )

    def _check_users(self) -> None:
        given: Any = self.users
        counts = [
            checks.integer("users", n, 0 if np.ndim(given) else 1, MAX_USERS)
            for n in (given if np.ndim(given) else [given])
        ]
        if np.ndim(given) and len(counts) != self.cells:
            raise ValueError(f"users lists {len(counts)} cells, but cells is {self.cells}")
        if not any(counts):
            raise ValueError("users must list at least one user")
        self._set("users", counts[0] if len(set(counts)) == 1 else tuple(counts))
        if self.users_m is not None and not callable(self.users_m):
            self._set("users_m", tuple(map(tuple, checked_points("users_m", self.users_m).tolist())))
            if len(self.users_m) != self.total_users:
                raise ValueError(
                    f"users_m lists {len(self.users_m)} users, but users, which counts each cell's, gives "
                    f"{self.total_users} in all: leave it out"
                )
        if self.max_users is not None:
            self._check_integers(max_users=(1, MAX_USERS))
            if self.associates and self.max_users * self.cells < self.total_users:
                raise ValueError(
                    f"max_users={self.max_users} seats {self.max_users * self.cells} users in all, but there are "
                    f"{self.total_users}"
                )

    def _check_speeds(self) -> None:
        slowest_m_s, fastest_m_s = bounds(self.speed_m_s or 0.0)
        if self.moves and (self.min_speed_m_s or 0) > slowest_m_s:
            raise ValueError(f"min_speed_m_s ({self.min_speed_m_s:g}) exceeds speed_m_s ({slowest_m_s:g})")
        if self.wrap_around and fastest_m_s * self.slot_s > self.distances_m[0]:
            raise ValueError("with wrap_around, speed_m_s x slot_s must be at most the distance between sites")

    def unused(self) -> dict[str, str]:
        """The keywords that play no part, each with the reason."""
        reasons = {
            "site_distance_m": self.sites_m is not None and "plays no part beside sites_m",
            "placement": self.users_m is not None and "plays no part beside users_m",
            "min_speed_m_s": not self.moves and "needs a speed_m_s, which is the highest speed",
            "handover_margin_db": self.association != "strongest" and "needs association='strongest'",
            "max_users": not self.associates
            and "needs association='nearest' or 'strongest': each cell keeps its users",
        }
        return {name: reason for name, reason in reasons.items() if reason}

    # Sites

    @property
    def sites(self) -> int:
        return self.cells // self.sectors

    @property
    def hexagon(self) -> bool:
        return self.cell_shape == "hexagon"

    @property
    def radii_m(self) -> tuple[float, float]:
        """The least and the most that a cell's radius can be."""
        if self.cell_radius_m is None:
            return self.distances_m[0] / 2, self.distances_m[1] / 2
        return bounds(self.cell_radius_m)

    @property
    def distances_m(self) -> tuple[float, float]:
        """The same for the distance between neighbours on the lattice."""
        if self.site_distance_m is None:
            return 2 * self.radii_m[0], 2 * self.radii_m[1]
        return bounds(self.site_distance_m)

    @property
    def site_positions_m(self) -> np.ndarray:
        """`[S, 2]`. Where a range sets the lattice's size, they are for its middle."""
        return (
            hexagonal_sites(self.sites, sum(self.distances_m) / 2) if self.sites_m is None else np.array(self.sites_m)
        )

    # Users

    @cached_property
    def cell_users(self) -> tuple[int, ...]:
        """How many users are placed in each cell. Where `placement` or `users_m` place them, only the sum counts."""
        return self.users if isinstance(self.users, tuple) else (self.users,) * self.cells

    @cached_property
    def total_users(self) -> int:
        return sum(self.cell_users)

    @cached_property
    def home(self) -> np.ndarray:
        """`[K]`, each user's cell by `cell_users`."""
        return np.repeat(np.arange(self.cells), self.cell_users)

    @cached_property
    def standing(self) -> np.ndarray:
        """`[K]`, the cell that each row of an array `users_m` stands in."""
        return nearest_cells(self.site_positions_m, np.array(self.users_m), self.sectors)

    @cached_property
    def moves(self) -> bool:
        return self.speed_m_s is not None

    # Who serves whom

    @cached_property
    def hands_over(self) -> bool:
        """Whether a user can change its cell within an episode."""
        return self.association in ("nearest", "strongest")

    @cached_property
    def associates(self) -> bool:
        """Whether a user's serving cell can be another than its home. It is then state, and is observed."""
        if self.hands_over or self.users_m is None:
            return self.hands_over or self.placement == "random"
        if self.association == "drop" or self.cells == 1:
            return False
        return callable(self.users_m) or not np.array_equal(self.standing, self.home)

    @cached_property
    def seats(self) -> tuple[int, ...]:
        """How many users each cell can serve. Actions name a cell's users by their seats."""
        if not self.associates:
            return self.cell_users
        usual = max(self.cell_users)
        crowd = int(np.bincount(self.standing).max()) if isinstance(self.users_m, tuple) else 0
        roomy = min(max(2 * usual, usual + 4, crowd), max(self.total_users, 2), max(usual, _MOST_DEFAULT_SEATS))
        return (self.max_users or roomy,) * self.cells

    @cached_property
    def home_roster(self) -> np.ndarray:
        """`[M, most seats]`: each cell's own users, as far as they fit, and then -1."""
        roster = rosters(self.home[None], self.cells, max(*self.seats, *self.cell_users))[0]
        return roster[:, : max(self.seats)].copy()


def checked_points(name: str, value: Any, count: int | None = None) -> np.ndarray:
    """`[count, 2]`, in metres."""
    if count is None:
        if isinstance(value, str) or not hasattr(value, "__len__") or not getattr(value, "ndim", 1) or not len(value):
            raise TypeError(f"{name} must list an (x, y) in metres for each, not {value!r}")
        count = len(value)
    points_m = checks.array(name, value, (count, 2), np.float64)
    if not np.abs(points_m).max() <= FARTHEST_M:
        raise ValueError(f"{name} must be within {FARTHEST_M:g} m of the origin, with no NaN")
    return points_m


def ranks_in_cell(cells: np.ndarray) -> np.ndarray:
    """`[B, K]`: how many equal entries come before each of `cells`, whose rows are sorted."""
    rank = np.arange(cells.shape[1])
    return rank - np.maximum.accumulate(np.where(np.diff(cells, axis=1, prepend=-1) > 0, rank, 0), axis=1)


def rosters(serving: np.ndarray, cells: int, seats: int) -> np.ndarray:
    """`[B, M, seats]` from each user's cell `[B, K]`: each cell's users, rising, and then -1."""
    users = np.argsort(serving, axis=1, kind="stable")
    cell = np.take_along_axis(serving, users, axis=1)
    seat = ranks_in_cell(cell)
    if seat.max() >= seats:
        raise ValueError(f"a cell serves {seat.max() + 1} users, and has only {seats} seats")
    roster = np.full((len(serving), cells, seats), -1)
    roster[np.arange(len(serving))[:, None], cell, seat] = users
    return roster
