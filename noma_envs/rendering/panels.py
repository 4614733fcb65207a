"""The panels that every task's picture has: a map, and the users' rates."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Circle

MOST_LABELS = 40


def colours(groups: Any) -> np.ndarray:
    return colormaps["tab10"](np.asarray(groups) % 10)


def draw_map(
    axes: Axes, sites_m: np.ndarray, radius_m: float, positions_m: np.ndarray | None, groups: np.ndarray
) -> None:
    """Sites as triangles, and users as numbered dots in their group's colour."""
    if positions_m is None:
        axes.text(0.5, 0.5, "Replayed channels have no positions", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    for x, y in sites_m:
        axes.add_patch(Circle((x, y), radius_m, facecolor="0.96", edgecolor="0.75", zorder=0))
    axes.scatter(sites_m[:, 0], sites_m[:, 1], marker="^", s=90, color="black", zorder=3)
    labelled = len(positions_m) <= MOST_LABELS
    axes.scatter(positions_m[:, 0], positions_m[:, 1], s=150 if labelled else 12, color=colours(groups), zorder=4)
    for user, (x, y) in enumerate(positions_m if labelled else []):
        axes.text(x, y, str(user), ha="center", va="center_baseline", color="white", size=8, weight="bold", zorder=5)
    axes.set(aspect="equal", xlabel="m", ylabel="m")


def draw_rates(axes: Axes, user_rates_bps: np.ndarray, groups: np.ndarray) -> None:
    users = np.arange(len(user_rates_bps))
    axes.bar(users, user_rates_bps / 1e6, color=colours(groups))
    axes.set(
        xlabel="user", ylabel="Mbit/s", ylim=(0, None), title=f"Rates: {user_rates_bps.sum() / 1e6:.1f} Mbit/s in all"
    )
    if len(users) <= MOST_LABELS:
        axes.set_xticks(users)
