"""The views of `observation="neighbours"`: what a cell knows now, and what a few others knew one slot ago.

Every value is a copy of one in the central observation. They are first gathered into a row for each cell, which is the
view of an agent that decides for the whole cell. A link's view is then a few stretches of its cell's row.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from noma_envs._kernels.fastmath import ONE, ZERO
from noma_envs.interface.last_slot import REPORTED, neighbour_cells
from noma_envs.interface.layout import Axes, Layout
from noma_envs.interface.scaling import LIMIT
from noma_envs.jit import kernel
from noma_envs.part import Per
from noma_envs.scenario.settings import Scenario


class Source(NamedTuple):
    """Where a part of a cell's row comes from.

    Attributes:
        positions: `[cell, *axes]`, in the central observation, of the first two cells and users. Others follow evenly.
        told: Whether the axis "neighbour" picks the cell. It then has one position, for any neighbour.
        empty: The value for an empty seat, and for a neighbour that is not there.
        narrow: Whether the agent of a link sees it on its own subchannel alone.
    """

    axes: tuple[str, ...]
    positions: np.ndarray
    empty: float | np.float32 = -LIMIT
    told: bool = False
    narrow: bool = False


class NeighbourViews:
    """Args:
    central: The central observation's layout, with the entries of `LastSlot`.
    added: The entries that the other parts have added.
    count: The number of neighbours that a view has room for.
    by_link: Whether each link has an agent, or else each cell.
    """

    def __init__(self, scenario: Scenario, central: Layout, added: dict[str, Per], count: int, by_link: bool) -> None:
        self.scenario, self.central, self.count, self.by_link = scenario, central, count, by_link
        self.cells, self.subchannels, _ = central.entries["gains"].shape
        self.added, seats = added, max(scenario.seats)
        marks: dict[str, Axes] = {"seated": {"user": seats}} | ({"present": {"neighbour": count}} if count else {})
        sources, lengths = self._sources(), {"user": seats, "neighbour": count}
        parts = {name: dict(zip(source.axes, source.positions.shape[1:])) for name, source in sources.items()}
        parts = {name: {axis: lengths.get(axis, k) for axis, k in axes.items()} for name, axes in parts.items()}
        self.row = self.layout = Layout(marks | parts)
        self.narrow = {name for name, source in sources.items() if source.narrow}
        if by_link:
            for name in self.narrow:
                parts[name] = {axis: length for axis, length in parts[name].items() if axis != "subchannel"}
            self.layout = Layout(marks | parts | {"subchannel": {"number": self.subchannels}})

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        serving_at = self.central.entries["serving"].start if self.scenario.associates else -1
        seats = self.row.entries["seated"].shape[0]
        _fill(
            observations, serving_at, self.scenario.home, seats, self.row.size, self.neighbour_cells(observations),
            *self._gathers, self._stretches, views,
        )  # fmt: skip

    def neighbour_cells(self, observations: np.ndarray) -> np.ndarray:
        """`[B, M, count]`, with -1 for none."""
        if not self.count:
            return np.empty((len(observations), self.cells, 0), np.int64)
        return neighbour_cells(self.central.read("neighbours", observations), self.cells)

    def _sources(self) -> dict[str, Source]:
        def entry(name: str) -> np.ndarray:
            """With a leading axis for the cell, whether or not the entry has one."""
            start, axes = self.central.entries[name]
            shape = tuple(min(k, 2) if axis in ("cell", "user") else k for axis, k in axes.items())
            positions = np.array(start + (np.ravel_multi_index(np.indices(shape), tuple(axes.values())) if axes else 0))
            return positions if "cell" in axes else positions[None]

        band = ("subchannel", "user")
        measured = entry("last_interference")
        sources = {
            "own_gains": Source(band, entry("gains")),
            "ratios": Source(band, entry("ratios").swapaxes(1, 2)),
            "interference": Source(("subchannel",), measured)
            if "cell" in self.central.entries["last_interference"].axes
            else Source(band, measured.swapaxes(1, 2)),
            "own_powers": Source(("subchannel",), entry("last_powers")),
            "own_rates": Source(("user",), entry("last_rates"), 0),
            "own_weights": Source(("user",), entry("last_weights")),
        }
        if self.count:
            members, reports = ("subchannel", "neighbour", "place"), entry("last_reports")[:, :, None]
            sources |= {
                "neighbour_gains": Source(
                    ("subchannel", "neighbour", "user"), entry("gains")[:, :, None], told=True, narrow=True
                ),
                "neighbour_powers": Source(("subchannel", "neighbour"), entry("last_powers")[..., None], told=True),
                "cross_gains": Source(members, entry("last_cross_gains"), narrow=True),
            }
            for at, what in enumerate(REPORTED):
                empty = 0 if what == "rates" else -LIMIT
                sources[f"neighbour_{what}"] = Source(members, reports[..., at], empty, told=True, narrow=True)
        for name in (*self.added, *["time_left"] * ("time_left" in self.central)):
            axes = tuple(axis for axis in self.central.entries[name].axes if axis != "cell")
            shown = f"own_{name}" if "user" in axes else name
            if shown in (*sources, "seated", "present", "subchannel"):
                raise ValueError(
                    f"with observation='neighbours', a view has its own {shown!r}: rename a part's {name!r}"
                )
            sources[shown] = Source(axes, entry(name), 0)
        return sources

    @cached_property
    def _gathers(self) -> tuple[np.ndarray, np.ndarray]:
        """How `_fill` makes a row: `[count, 6]`, and each one's value when empty. One gather serves all seats."""
        gathers, empties = [], []
        for name, source in self._sources().items():
            entry, positions = self.row.entries[name], source.positions
            columns = np.arange(entry.columns.start, entry.columns.stop).reshape(entry.shape)
            told = np.indices(entry.shape)[source.axes.index("neighbour")] if source.told else np.full(entry.shape, -1)
            first, per_cell, per_seat, per_user = positions[0], (positions[-1] - positions[0]).max(), 0, 0
            if "user" in source.axes:
                axis = source.axes.index("user")
                per_seat = columns.strides[axis] // columns.itemsize
                per_user = (first.take(-1, axis) - first.take(0, axis)).max()
                columns, told, first = (one.take(0, axis) for one in (columns, told, first))
            fields = np.broadcast_arrays(columns, per_seat, first, per_user, per_cell, told)
            gathers.append(np.stack(fields, axis=-1).reshape(-1, len(fields)))
            empties.append(np.full(len(gathers[-1]), source.empty, np.float32))
        return np.concatenate(gathers), np.concatenate(empties)

    @cached_property
    def _stretches(self) -> np.ndarray:
        """`[count, 3]`: to where in a cell's views, from where in its row, and how many values to copy.

        The row is followed by N zeros, a one and N zeros, for the subchannel's number.
        """
        if not self.by_link:
            return np.array([[0, 0, self.row.size]], np.uint64)
        subchannels, columns, chosen = self.subchannels, self.row.split(np.arange(self.row.size)), []
        for n in range(subchannels):
            for name, part in columns.items():
                if "subchannel" in self.row.entries[name].axes:  # it is always the first
                    part = part[n] if name in self.narrow else np.roll(part, -n, axis=0)
                chosen.append(part.ravel())
            chosen.append(self.row.size + subchannels - n + np.arange(subchannels))
        positions = np.concatenate(chosen)
        starts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
        return np.column_stack([starts, positions[starts], np.diff(starts, append=len(positions))]).astype(np.uint64)


@kernel
def _fill(
    observations: np.ndarray,
    serving_at: int,
    home: np.ndarray,
    seats: int,
    row_size: int,
    neighbours: np.ndarray,
    gathers: np.ndarray,
    empties: np.ndarray,
    stretches: np.ndarray,
    views: np.ndarray,
) -> None:
    """`serving_at` is where the observation says who serves whom, or -1 if each user's `home` does."""
    (batch, cells, count), users = neighbours.shape, len(home)
    per_cell, flat = views.shape[1] // cells, views.reshape(batch, cells, -1)
    row, roster = np.zeros(row_size + 2 * per_cell + 1, np.float32), np.zeros(seats + 1, np.uint64)
    row[row_size + per_cell] = ONE
    for b in range(batch):
        for m in range(cells):
            seated = 0
            for k in range(users):
                roster[np.uint64(seated)] = k
                served = (
                    home[k] == m if serving_at < 0 else observations[b, np.uint64(serving_at + m * users + k)] > 0.5
                )
                seated = min(seated + served, seats)
            for s in range(seats):
                row[s] = ONE if s < seated else ZERO
            for j in range(count):
                row[seats + j] = ONE if neighbours[b, m, j] >= 0 else ZERO
            for i in range(len(gathers)):
                column, per_seat, per_user = (
                    np.uint64(gathers[i, 0]),
                    np.uint64(gathers[i, 1]),
                    np.uint64(gathers[i, 3]),
                )
                cell = m if gathers[i, 5] < 0 else neighbours[b, m, np.uint64(gathers[i, 5])]
                first, empty = np.uint64(gathers[i, 2] + gathers[i, 4] * max(cell, 0)), empties[i]
                if not per_seat:
                    row[column] = observations[b, first] if cell >= 0 else empty
                    continue
                taken = np.uint64(seated if cell >= 0 else 0)
                for seat in range(taken):
                    row[column + seat * per_seat] = observations[b, first + roster[seat] * per_user]
                for seat in range(taken, np.uint64(seats)):
                    row[column + seat * per_seat] = empty
            for i in range(len(stretches)):
                to, source = stretches[i, 0], stretches[i, 1]
                for at in range(stretches[i, 2]):
                    flat[b, m, to + at] = row[source + at]
