"""The power-control task with an agent for each link."""

from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.interface.controls import Controls
from noma_envs.interface.layout import Axes, Layout
from noma_envs.interface.link_team import OwnViews
from noma_envs.interface.scaling import LIMIT
from noma_envs.interface.team import Team
from noma_envs.jit import formula, kernel
from noma_envs.part import Info, Per
from noma_envs.power_control.memory import CELL, INTERFERENCE, POWER, RATE

OWN = ("gain", "last_gain", "power", "rate", "interference")
PER_NEIGHBOUR = (
    *("present", "disturbed", "neighbour_gains", "neighbour_powers", "neighbour_rates", "neighbour_interference"),
    *("gains_from", "gains_to"),
)
_NOBODY = np.array([0, 0, -LIMIT, -LIMIT, 0, 0, -LIMIT, -LIMIT], np.float32)


class NeighbourhoodViews:
    """`OWN`, then `PER_NEIGHBOUR`, and then a link's share of what parts observe: its own, and its cell's.

    Args:
        each: How many neighbours there are of each kind: those that a link hears, and then those that it disturbs.
        added: What the parts observe.
        whole: Whether a view ends with the link's `number`, one-hot, and the whole `central` observation.
    """

    def __init__(self, central: Layout, added: dict[str, Per], each: int, whole: bool) -> None:
        self.central, self.each, self.whole = central, each, whole
        self.cells, self.links = central.entries["gains"].shape
        self.owners = {name: per.owner for name, per in added.items()}
        if "time_left" in central:
            self.owners["time_left"] = "network"
        if taken := added.keys() & {*OWN, *PER_NEIGHBOUR, "number", "central"}:
            raise ValueError(f"a part's observation cannot be named {min(taken)!r}, which the links' views have")
        parts: dict[str, Axes] = {name: {} for name in OWN}
        parts |= {name: {"neighbour": 2 * each} for name in PER_NEIGHBOUR if each}
        for name in self.owners:
            parts[name] = {axis: size for axis, size in central.entries[name].axes.items() if axis.startswith("value")}
        if whole:
            parts |= {"number": {"user": self.links}, "central": {"value": central.size}}
        self.layout = Layout(parts)

    def fill(self, observations: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Returns the neighbours, `[B, K, 2 x each]`."""
        batch, entries = len(observations), self.layout.entries
        chosen = np.empty((batch, self.links, 2 * self.each), np.int64)
        _fill_views(observations, self.cells, chosen, views)
        for name, owner in self.owners.items():
            values = self.central.read(name, observations)
            if owner in ("cell", "link"):
                values = values[np.arange(batch)[:, None], self.central.read("serving", observations).argmax(axis=1)]
            views[..., entries[name].columns] = values.reshape(batch, 1 if owner == "network" else self.links, -1)
        if self.whole:
            views[..., entries["number"].columns] = np.eye(self.links, dtype=np.float32)
            views[..., entries["central"].columns] = observations[:, None]
        return chosen


class TransmitterTeam(Team):
    def __init__(
        self,
        links: int,
        viewer: NeighbourhoodViews | OwnViews,
        observation_size: int,
        controls: Controls,
        reported: dict[str, Per],
    ) -> None:
        super().__init__(links, viewer.layout, observation_size, controls, reported)
        self.viewer = viewer

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        self.viewer.fill(observations, views)

    def neighbours(self, observations: np.ndarray) -> np.ndarray | None:
        """`[B, K, count]`: the links in each one's view, in its order, and -1 for none. One link can be of both kinds.
        It is None if the views show no neighbours."""
        if not isinstance(self.viewer, NeighbourhoodViews) or not self.viewer.each:
            return None
        observations = checks.array(
            "observations", observations, (len(observations), self.observation_size), np.float32
        )
        return self.viewer.fill(observations, np.empty((len(observations), self.size, self.view_size), np.float32))

    def own_infos(self, agents: list[str], info: Info) -> dict[str, dict[str, Any]]:
        rows = zip(agents, info["power_w"][0].tolist(), info["user_rates_bps"][0].tolist())
        return {agent: {"power_w": power_w, "rate_bps": rate_bps} for agent, power_w, rate_bps in rows}

    def share_of(self, values: np.ndarray, owner: str, place: tuple[int, int]) -> np.ndarray:
        """A link has no fixed cell, so it is told every cell's entry."""
        return values[place[1]] if owner == "user" else values

    def places(self) -> list[tuple[int, int]]:
        """All links count as one group."""
        return [(0, link) for link in range(self.size)]


@kernel
def _fill_views(observations: np.ndarray, cells: int, chosen: np.ndarray, views: np.ndarray) -> None:
    """The central observation begins with the gains, the serving cells and `Memory`'s rows.

    A link hears most those whose power arrived loudest. It disturbs most those at which its gain is highest beside the
    interference that they measured. The lower number wins a tie.
    """
    batch, links, count = chosen.shape
    each, own, size = count // 2, len(OWN), cells * links
    sites, scores = np.empty(links, np.uint64), np.empty(links, np.float32)
    best = np.empty(each, np.float32)
    for b in range(batch):
        now = observations[b, : 2 * size].reshape(2, cells, links)
        last = observations[b, 2 * size : 3 * size + (CELL + 1) * links].reshape(-1, links)
        powers, rates, heard = last[cells + POWER], last[cells + RATE], last[cells + INTERFERENCE]
        for k in range(links):
            site = last[cells + CELL, k] * cells + 0.5
            sites[k] = min(site, cells - 1) if site > 0 else 0
        for k in range(links):
            view, serving = views[b, k], 0
            for m in range(cells):
                serving = m if now[1, m, k] > 0.5 else serving
            view[0], view[1], view[2] = now[0, serving, k], last[sites[k], k], powers[k]
            view[3], view[4] = rates[k], heard[k]
            for field in range(len(_NOBODY)):
                for place in range(count):
                    view[np.uint64(own + field * count + place)] = _NOBODY[field]
            for disturbed in range(2 if each else 0):
                for j in range(links):
                    gain = last[sites[k], j] if disturbed else last[sites[j], k]
                    there = (gain > -LIMIT) & (disturbed | (powers[j] > -LIMIT)) & (j != k)
                    scores[j] = gain + (-heard[j] if disturbed else powers[j]) if there else -np.inf
                first = disturbed * each
                _choose(scores, best, chosen[b, k, first : first + each])
                for place in range(first, first + each):
                    j = chosen[b, k, place]
                    if j >= 0:
                        shown = (
                            np.float32(1), np.float32(disturbed), last[sites[j], j], powers[j], rates[j], heard[j],
                            last[sites[j], k], last[sites[k], j],
                        )  # fmt: skip
                        for field in range(len(shown)):
                            view[np.uint64(own + field * count + place)] = shown[field]


@formula
def _choose(scores: np.ndarray, best: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen` with the indices of the highest finite scores, from the top down, and then with -1."""
    for place in range(len(best)):
        best[place], chosen[place] = -np.inf, -1
    for j in range(len(scores)):
        place = len(best) - 1
        if scores[j] > best[place]:
            while place and scores[j] > best[place - 1]:
                best[place], chosen[place] = best[place - 1], chosen[place - 1]
                place -= 1
            best[place], chosen[place] = scores[j], j
