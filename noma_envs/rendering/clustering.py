"""The picture of one slot: the map, who uses which subcarrier, and the rates. Colours are clusters."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from noma_envs.rendering.panels import colours, draw_map, draw_rates
from noma_envs.scenario.settings import Scenario
from noma_envs.task import Scene


def draw(figure: Figure, scenario: Scenario, scene: Scene) -> None:
    info, owners, users = scene.info, scene.states[0].owners, scenario.total_users
    panels = figure.subplot_mosaic([["map", "band"], ["map", "rates"]])
    played = info["sum_rate_bps"] > 0
    groups = np.unique(info["clusters"], return_inverse=True)[1] if played else np.arange(users)
    draw_map(panels["map"], scenario, scene, groups)
    panels["map"].set_title(f"{users} users in {groups.max() + 1} clusters")
    draw_rates(panels["rates"], info["user_rates_bps"], groups)

    band = panels["band"]
    used = groups[:, None] == groups[owners]
    band.imshow(np.where(used[..., None], colours(groups)[:, None], 1.0), aspect="auto", interpolation="nearest")
    band.scatter(np.arange(len(owners)), owners, s=8, color="black")
    band.set(xlabel="subcarrier", ylabel="user", title="Who uses each subcarrier; a dot marks its owner")
    band.yaxis.set_major_locator(MaxNLocator(integer=True))
