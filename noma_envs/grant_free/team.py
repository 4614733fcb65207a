"""The grant-free task with an agent for each device. Resource `n * L + l` is level l of subchannel n."""

from typing import Any

import numpy as np

from noma_envs.interface.controls import Controls
from noma_envs.interface.layout import Axes, Layout
from noma_envs.interface.link_team import OwnViews
from noma_envs.interface.scaling import LIMIT
from noma_envs.interface.team import Team
from noma_envs.jit import kernel, small_kernel
from noma_envs.part import Info, Per
from noma_envs.threads import Rows

PER_RESOURCE = ("headroom", "reachable", "sent", "decoded", "level", "heard", "failed")
_HEADROOM, _REACHABLE, _SENT, _DECODED, _LEVEL, _HEARD, _FAILED = range(len(PER_RESOURCE))
_TOLD = ("sent", "arrived", "delivered", "dropped")


class DeviceViews:
    """A value of each of `PER_RESOURCE` for each resource, and then a device's own share of the central observation.

    Args:
        least_gains: `[L]`, the observed gain from which each level can be reached.
        local: Otherwise a view ends with the device's `number`, one-hot, and the whole `central` observation.
    """

    def __init__(self, central: Layout, least_gains: np.ndarray, local: bool) -> None:
        self.subchannels, devices = central.entries["gains"].shape
        self.least_gains, self.local = least_gains.astype(np.float32), local
        parts: dict[str, Axes] = {name: {"resource": self.subchannels * len(least_gains)} for name in PER_RESOURCE}
        sources = []
        for name, entry in central.entries.items():
            if name in ("sent", "decoded"):
                continue
            if name in (*PER_RESOURCE, "number", "central"):
                raise ValueError(f"a part's observation cannot be named {name!r}, which the devices' views have")
            columns = central.read(name, np.arange(central.size))
            if "user" in entry.axes:
                sources.append(np.moveaxis(columns, list(entry.axes).index("user"), 0).reshape(devices, -1))
            else:
                sources.append(np.tile(columns.ravel(), (devices, 1)))
            parts[name] = {axis: length for axis, length in entry.axes.items() if axis != "user"}
        self.sources = np.concatenate(sources, axis=1).astype(np.uint64, "C")  # each device's central columns
        self.layout = Layout(
            parts if local else parts | {"number": {"user": devices}, "central": {"value": central.size}}
        )

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        _fill_views(observations, self.subchannels, self.least_gains, self.sources, views)
        if not self.local:
            views[..., self.layout.entries["number"].columns] = np.eye(views.shape[1], dtype=np.float32)
            views[..., self.layout.entries["central"].columns] = observations[:, None]


class DeviceTeam(Team):
    def __init__(
        self,
        devices: int,
        viewer: DeviceViews | OwnViews,
        observation_size: int,
        controls: Controls,
        reported: dict[str, Per],
    ) -> None:
        super().__init__(devices, viewer.layout, observation_size, controls, reported)
        self.viewer = viewer

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        self.viewer.fill(observations, views)

    def own_infos(self, agents: list[str], info: Info) -> dict[str, dict[str, Any]]:
        rows = zip(agents, *(info[key][0].tolist() for key in _TOLD))
        return {
            agent: {"sent": sent, "arrived": arrived, "delivered": delivered, "dropped": dropped}
            for agent, sent, arrived, delivered, dropped in rows
        }

    def share_of(self, values: np.ndarray, owner: str, place: tuple[int, int]) -> np.ndarray:
        return values[place[1]] if owner == "user" else super().share_of(values, owner, place)

    def places(self) -> list[tuple[int, int]]:
        return [(0, device) for device in range(self.size)]


@small_kernel
def write_feedback(sent: Rows, decoded: Rows, start: int, resources: int, out: Rows) -> None:
    """From column `start` on: each device's last resource, one-hot `[K, R]`, and whether it was decoded `[K]`."""
    batch, devices = sent.shape
    for b in range(batch):
        for i in range(devices * resources):
            out[b, np.uint64(start + i)] = 0
        for k in range(devices):
            out[b, np.uint64(start + k * resources + max(sent[b, k] - 1, 0))] = sent[b, k] > 0
            out[b, np.uint64(start + devices * resources + k)] = decoded[b, k]


@kernel
def _fill_views(
    observations: np.ndarray, subchannels: int, least_gains: np.ndarray, sources: np.ndarray, views: np.ndarray
) -> None:
    batch, devices, _ = views.shape
    levels = len(least_gains)
    resources = subchannels * levels
    sent_at, decoded_at = subchannels * devices, (subchannels + resources) * devices
    common = np.zeros(len(PER_RESOURCE) * resources, np.float32)  # what all devices see alike
    for r in range(resources):
        common[_LEVEL * resources + r] = r % levels / max(levels - 1, 1)
    last = np.empty(devices, np.int64)
    for b in range(batch):
        common[_HEARD * resources :] = 0
        for k in range(devices):
            last[k] = -1
            for r in range(resources):
                last[k] = r if observations[b, np.uint64(sent_at + k * resources + r)] > 0 else last[k]
            if last[k] >= 0 and observations[b, decoded_at + k] > 0:
                common[_HEARD * resources + last[k]] = 1
            elif last[k] >= 0:
                for level in range(levels):
                    common[_FAILED * resources + last[k] // levels * levels + level] = 1
        for k in range(devices):
            for i in range(len(common)):
                views[b, k, i] = common[i]
            for n in range(subchannels):
                for level in range(levels):
                    headroom, r = observations[b, np.uint64(n * devices + k)] - least_gains[level], n * levels + level
                    views[b, k, np.uint64(_HEADROOM * resources + r)] = min(max(headroom, -LIMIT), LIMIT)
                    views[b, k, np.uint64(_REACHABLE * resources + r)] = headroom >= 0
            if last[k] >= 0:
                views[b, k, _SENT * resources + last[k]] = 1
                views[b, k, _DECODED * resources + last[k]] = observations[b, decoded_at + k]
            for i in range(sources.shape[1]):
                views[b, k, np.uint64(len(common) + i)] = observations[b, sources[k, i]]
