"""The picture of one slot: the map, who shares which subchannel at what power, and the rates."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from noma_envs.rendering.panels import MOST_LABELS, colours, draw_map, draw_rates
from noma_envs.scenario.settings import Scenario
from noma_envs.task import Scene


def draw(figure: Figure, scenario: Scenario, most_power_w: float, scene: Scene) -> None:
    panels = figure.subplot_mosaic([["map", "links"], ["map", "rates"]])
    sites_m, positions_m, home, info = scene[:4]
    users, power_w = info["members"], info["power_w"]
    draw_map(panels["map"], sites_m, scenario.cell_radius_m, positions_m, home)
    draw_rates(panels["rates"], info["user_rates_bps"], home)
    if positions_m is not None:
        panels["map"].set_title("Sites, and the users that get power")
        for user in np.unique(users[info["member_power_w"] > 0]):
            panels["map"].plot(*np.transpose([sites_m[home[user]], positions_m[user]]), color=colours(home[user]), lw=1)

    links = panels["links"]
    scale = LogNorm(1e-2 * most_power_w, 1e3 * most_power_w, clip=True)
    image = links.imshow(np.ma.masked_equal(1e3 * power_w, 0), cmap="YlOrRd", norm=scale, aspect="auto")
    figure.colorbar(image, ax=links, label="mW")
    links.set(xlabel="subchannel", ylabel="cell", title=f"Pairs and power: {1e3 * power_w.sum():.0f} mW in all")
    links.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    links.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for (m, n), watts in np.ndenumerate(power_w) if power_w.size <= MOST_LABELS else ():
        label = f"{' + '.join(map(str, users[m, n][users[m, n] >= 0]))}\n{1e3 * watts:.1f} mW" if watts else "off"
        dark = watts > 0.1 * most_power_w
        links.text(n, m, label, ha="center", va="center", size=8, color="white" if dark else "black")
