"""Plots fit for a paper. Each is saved as PNG and PDF."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from noma_agents.storage import write_atomically
from noma_bench.board import GROUPS, Board
from noma_bench.tables import plain
from noma_envs import make_config

SUFFIXES = (".png", ".pdf")
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@contextmanager
def figure(stem: Path, width: float = 6.4, height: float = 3.8) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE):
        drawn = Figure((width, height), layout="constrained")
        yield drawn
        for kind in ("png", "pdf"):
            drawn.savefig(buffer := io.BytesIO(), format=kind, dpi=130)
            write_atomically(stem.with_name(f"{stem.name}.{kind}"), buffer.getvalue())


def styles() -> Iterator[dict[str, Any]]:
    """Lines that stay distinct in greyscale and beyond seven."""
    dashes = (dash for dash in cycle(("-", "--", ":")) for _ in COLOURS)
    for colour, marker, dash in zip(cycle(COLOURS), cycle("osD^vP"), dashes):
        yield {"color": colour, "marker": marker, "linestyle": dash, "markersize": 3.5, "linewidth": 1.3}


def legend(drawn: Figure, handles: dict[str, Any], where: str = "outside right upper", columns: int = 1) -> None:
    drawn.legend(handles.values(), [f" {plain(name)}" for name in handles], loc=where, ncols=columns)  # type: ignore


def scores(board: Board, stem: Path) -> None:
    with figure(stem, height=1.5 + 0.22 * len(board.rows)) as drawn:
        axes, colours, handles = drawn.subplots(), _group_colours(board), {}
        for y, row in enumerate(board.rows):
            value, low, high = row.score
            handles[row.group] = axes.barh(y, value, 0.7, color=colours[row.group], alpha=0.8)
            axes.plot([low, high], [y, y], color="black", marker="|", linewidth=1, markersize=4)
            axes.annotate(
                f"{value:.1f}", (max(high, value), y), (4, 0), textcoords="offset points", va="center", size=8
            )
        axes.set_yticks(range(len(board.rows)), [plain(row.name) for row in board.rows])
        axes.set(xlabel=f"{board.measure}, with 95% intervals", ylim=(len(board.rows) - 0.4, -0.6), title=board.title)
        axes.margins(x=0.09)
        axes.grid(False, axis="y")
        legend(drawn, handles, "outside lower center", 2)


def learning_curves(board: Board, stem: Path) -> None:
    """The mean over seeds, and their range."""
    with figure(stem) as drawn:
        axes, handles = drawn.subplots(), {}
        trained = [row for row in board.rows if all(result.training for result in row.results)]
        for row, style in zip(sorted(trained, key=lambda row: -row.rewards.mean()), styles()):
            curves = np.array([result.training["curve"] for result in row.results if result.training])
            spent, rewards = 100 * curves[0, :, 0] / curves[0, -1, 0], curves[..., 1]
            (handles[row.name],) = axes.plot(spent, rewards.mean(axis=0), markevery=0.15, **style)
            axes.fill_between(spent, rewards.min(axis=0), rewards.max(axis=0), color=style["color"], alpha=0.15, lw=0)
        objective = {key: value for key, value in board.reference.problem.items() if key == "objective"}
        unit = make_config(board.reference.task, **objective).reward_unit
        axes.set(xlabel="% of the training budget", ylabel=f"validation reward ({unit})", title=board.reference.task)
        if handles:
            legend(drawn, handles)


def score_against_time(board: Board, stem: Path) -> None:
    with figure(stem, height=4.6) as drawn:
        axes, colours, handles = drawn.subplots(), _group_colours(board), {}
        points = {row.name: (1e3 * row.decision_s, row.score.value) for row in board.rows}
        for row in board.rows:
            handles[row.group] = axes.scatter(*points[row.name], color=colours[row.group], s=22)
        axes.set(xscale="log", xlabel="decision time for one slot (ms)", ylabel=board.measure, title=board.title)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter="")
        axes.margins(x=0.15, y=0.08)
        legend(drawn, handles, "outside lower center", 2)
        drawn.draw_without_rendering()
        _label_points(axes, points)


def _label_points(axes: Any, points: dict[str, tuple[float, float]]) -> None:
    """Each label takes the first place that covers the fewest dots and earlier labels."""
    taken = [Bbox([pixel - 3, pixel + 3]) for pixel in axes.transData.transform(list(points.values()))]
    places = [{"position": (5 * side, 0), "ha": "left" if side > 0 else "right"} for side in (1, -1)]
    places += [{"position": (0, rise), "ha": align} for rise in (9, -9) for align in ("center", "left", "right")]
    for name, point in points.items():
        label = axes.annotate(plain(name), point, (0, 0), textcoords="offset points", va="center", size=8)
        overlaps = []
        for place in places:
            label.set(**place)
            overlaps.append(label.get_window_extent().count_overlaps(taken))
        label.set(**places[np.argmin(overlaps)])
        taken.append(label.get_window_extent())


def _group_colours(board: Board) -> dict[str, str]:
    """A group has the same colour on every leaderboard."""
    return dict(zip(dict.fromkeys([*GROUPS.values(), *(row.group for row in board.rows)]), cycle(COLOURS)))
