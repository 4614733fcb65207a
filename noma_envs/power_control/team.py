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
from noma_envs.scenario.settings import MAX_USERS

OWN = ("gain", "last_gain", "power", "rate", "interference")
PER_NEIGHBOUR = (
    *("present", "disturbed", "neighbour_gains", "neighbour_powers", "neighbour_rates", "neighbour_interference"),
    *("gains_from", "gains_to"),
)
_NOBODY = np.array([0, 0, -LIMIT, -LIMIT, 0, 0, -LIMIT, -LIMIT], np.float32)
_NUMBERS = MAX_USERS  # a key's low digit tells the link
_STEPS = np.float32(2**16)  # of a key's score, in 20 dB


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
    """The central observation begins with the gains, the serving cells and `Memory`'s rows."""
    batch, links, count = chosen.shape
    each, size = count // 2, cells * links
    sites, keys, best = np.empty(links, np.uint64), np.empty(links, np.int32), np.empty((count, links), np.int32)
    for b in range(batch):
        now = observations[b, : 2 * size].reshape(2, cells, links)
        last = observations[b, 2 * size : 3 * size + (CELL + 1) * links].reshape(-1, links)
        powers, rates, heard = last[cells + POWER], last[cells + RATE], last[cells + INTERFERENCE]
        for k in range(links):
            site = last[cells + CELL, k] * cells + 0.5
            sites[k] = min(site, cells - 1) if site > 0 else 0
        _rank(last, sites, powers, heard, keys, best)
        for k in range(links):
            view, serving = views[b, k], 0
            for m in range(cells):
                serving = m if now[1, m, k] > 0.5 else serving
            view[0], view[1], view[2] = now[0, serving, k], last[sites[k], k], powers[k]
            view[3], view[4] = rates[k], heard[k]
            for place in range(count):
                there, j = best[place, k] > 0, np.uint64(min(_NUMBERS - 1 - best[place, k] % _NUMBERS, links - 1))
                chosen[b, k, place] = np.int64(j) if there else -1
                shown = (
                    np.float32(1), np.float32(place >= each), last[sites[j], j], powers[j], rates[j], heard[j],
                    last[sites[j], k], last[sites[k], j],
                )  # fmt: skip
                for field in range(len(shown)):
                    view[np.uint64(len(OWN) + field * count + place)] = shown[field] if there else _NOBODY[field]


@formula
def _rank(
    gains: np.ndarray, sites: np.ndarray, powers: np.ndarray, heard: np.ndarray, keys: np.ndarray, best: np.ndarray
) -> None:
    """Fill `best[2 x each, K]` with each link's neighbours of both kinds, from the top down, as keys. 0 is nobody.

    A link hears most those whose power arrived loudest. It disturbs most those at which its gain is highest beside the
    interference that they measured. Keys let all links sort at once, with no branch.
    """
    count, links = best.shape
    for place in range(count):
        for k in range(links):
            best[place, k] = 0
    for j in range(links if count else 0):
        site, power, interference = sites[j], powers[j], heard[j]
        if power > -LIMIT:
            for k in range(links):
                keys[k] = _key(gains[site, k], power, j)
            _insert(keys, j, best[: count // 2])
        for k in range(links):
            keys[k] = _key(gains[sites[k], j], -interference, j)
        _insert(keys, j, best[count // 2 :])


@formula
def _key(gain: Any, shift: Any, link: int) -> Any:
    """Rises with `gain + shift`, in steps of 0.0003 dB. The lower link number wins a tie."""
    steps = np.int32((gain + shift + LIMIT + LIMIT) * _STEPS)
    return np.int32((steps * _NUMBERS + _NUMBERS - 1 - link) * (gain > -LIMIT))


@formula
def _insert(keys: np.ndarray, link: int, best: np.ndarray) -> None:
    """Let one link's `keys[K]` sink into the lists `best[each, K]` of all the others."""
    keys[link] = 0
    for place in range(len(best)):
        for k in range(len(keys)):
            best[place, k], keys[k] = max(best[place, k], keys[k]), min(best[place, k], keys[k])
