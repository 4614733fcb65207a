"""The panel of the tasks with traffic: each user's queue, and what has just left it."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from noma_envs.part import Info
from noma_envs.rendering.panels import MOST_LABELS

DELIVERED, LOST = "#1b8a4b", "#d62728"
_MOST_SHADES = 10


def draw_queues(axes: Axes, packets: np.ndarray, info: Info) -> None:
    """Waiting packets stand above the line, the oldest lowest and darkest. The slot's deliveries and drops hang below.

    Args:
        packets: `[K, 1 + deadline]`, as `Queues` keeps them.
    """
    users, deadline = np.arange(len(packets)), packets.shape[1] - 1
    ages = np.array_split(np.ceil(packets[:, :0:-1]), min(deadline, _MOST_SHADES), axis=1)
    height, width = np.zeros(len(users)), 0.8 if len(users) <= MOST_LABELS else 1
    for index, (some, shade) in enumerate(zip(ages, colormaps["Blues"](np.linspace(1, 0.3, len(ages))))):
        label = "due next" if index == 0 else "new" if index == len(ages) - 1 else None
        axes.bar(users, some.sum(axis=1), width, bottom=height, color=shade, label=label)
        height = height + some.sum(axis=1)
    delivered, dropped = info["delivered"], info["dropped"]
    axes.bar(users, -delivered, width, color=DELIVERED, label="delivered")
    axes.bar(users, -dropped, width, bottom=-delivered, color=LOST, label="dropped")
    axes.axhline(0, color="black", lw=0.8)
    axes.set(
        xlabel="user",
        ylabel="packets",
        ylim=(-_steady((delivered + dropped).max(), 2) - 0.2, 1.25 * _steady(height.max(), 5)),
        title=f"Queues: {height.sum():.0f} waiting, {delivered.sum()} delivered, {dropped.sum()} dropped",
    )
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):g}")
    axes.legend(loc="upper center", ncols=4, fontsize=8, frameon=False)
    if len(users) <= MOST_LABELS:
        axes.set_xticks(users)
        axes.tick_params(axis="x", labelsize=8)


def _steady(most: float, least: int) -> float:
    """An axis's limit that moves only by doubling, so that an animation does not jitter."""
    return least * 2 ** np.ceil(np.log2(max(most / least, 1)))
