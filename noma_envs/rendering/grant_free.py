"""The picture of one slot: the map, who aimed at which resource and who collided, and the queues."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from noma_envs.part import Info
from noma_envs.rendering.panels import MOST_LABELS, draw_map
from noma_envs.rendering.queues import DELIVERED, LOST, draw_queues
from noma_envs.scenario.settings import Scenario
from noma_envs.task import Scene

_SILENT, _DECODED, _FAILED = 7, 2, 3  # the map's grey, green and red
_BLOCKED = "#e08a00"
_MOST_NAMED = 4  # devices in one resource's label


def draw(figure: Figure, scenario: Scenario, subchannels: int, level_snrs: np.ndarray, scene: Scene) -> None:
    panels, info = figure.subplot_mosaic([["map", "resources"], ["map", "queues"]]), scene.info
    fates = np.select([info["delivered"] > 0, info["sent"] > 0], [_DECODED, _FAILED], _SILENT)
    draw_map(panels["map"], scenario, scene, fates)
    if scene.positions_m is not None:
        panels["map"].set_title("Devices: decoded (green), failed (red), silent (grey)")
    _draw_resources(panels["resources"], subchannels, level_snrs, info)
    draw_queues(panels["queues"], scene.states[0].packets, info)
    panels["queues"].set_xlabel("device")


def _draw_resources(axes: Axes, subchannels: int, level_snrs: np.ndarray, info: Info) -> None:
    """A lone packet that fails was too faint, or was buried by a collision at another level."""
    levels, collisions = len(level_snrs), 0
    image = np.full((levels, subchannels, 3), 0.96)
    for action in np.unique(info["sent"][info["sent"] > 0]):
        (n, level), senders = divmod(action - 1, levels), np.flatnonzero(info["sent"] == action)
        if info["delivered"][senders].all():
            fate, colour = "decoded", DELIVERED
        else:
            fate, colour = ("collision", LOST) if len(senders) > 1 else ("alone, not decoded", _BLOCKED)
        image[level, n], collisions = to_rgb(colour), collisions + (fate == "collision")
        names = " + ".join(map(str, senders)) if len(senders) <= _MOST_NAMED else f"{len(senders)} devices"
        if levels * subchannels <= MOST_LABELS // 2:
            axes.text(n, level, f"{names}\n{fate}", ha="center", va="center", size=9, color="white", weight="bold")
    edges = np.arange(subchannels + 1) - 0.5, np.arange(levels + 1) - 0.5
    axes.pcolormesh(*edges, image, edgecolors="white", lw=1)
    axes.set_yticks(range(levels), [f"{level_db:.1f}" for level_db in 10 * np.log10(level_snrs)])
    axes.set_xticks(range(0, subchannels, 1 + subchannels // 16))
    title = f"{np.count_nonzero(info['sent'])} sent, {info['delivered'].sum()} decoded; collisions: {collisions}"
    axes.set(xlabel="subchannel", ylabel="level, dB over the noise", title=title)
