"""The multi-cell task with an agent for each link. Link m * N + n is cell m's subchannel n."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from noma_envs.jit import kernel
from noma_envs.radio.fastmath import TINY
from noma_envs.radio.scaling import LIMIT, scale_ratio, unscale_gain
from noma_envs.team import Team

if TYPE_CHECKING:
    from noma_envs.multicell.config import MultiCellConfig


class LinkTeam(Team):
    """An agent's view has four parts, so that one policy can serve every agent.

    1. The global observation `[M, N, K]`, with each axis rolled so that the agent's own entries come first.
    2. `[2, N, most users]`: its own users' direct gain, then their signal-to-interference ratio at equal powers, on
       each subchannel from its own on. Users that its cell lacks stand at -8.
    3. Its subchannel, one-hot.
    4. Only where cells differ: its cell's size over the largest.
    """

    def __init__(self, config: MultiCellConfig) -> None:
        self.controls, self.pairs = config.controls, config.pairs
        cells, subchannels = self.pairs.shape
        self.most_users = max(config.cell_users)
        own_size = 2 * subchannels * self.most_users
        view_size = config.observation_size + own_size + subchannels + self.controls.padded
        super().__init__(cells * subchannels, view_size, config.observation_size)
        self.fixed = np.array([-LIMIT, 0, 1, *self.pairs.sizes / self.most_users], np.float32)
        self.layout = self._layout()
        self.masks = None
        if self.controls.padded and isinstance(self.action_space(), spaces.Discrete):
            self.masks = (np.arange(self.controls.limits.max()) < self.controls.link_limits[:, None]).astype(np.int8)

    def action_space(self) -> spaces.Space:
        return self.controls.agent_space()

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        _fill_views(observations, self.pairs.home, self.fixed, self.layout, views)

    def _layout(self) -> np.ndarray:
        """`[agents, view_size]`: where `_fill_views` finds each value."""
        cells, subchannels = self.pairs.shape
        gains = np.arange(self.observation_size).reshape(cells, subchannels, -1)
        ratios = gains.size + gains[0]
        absent, zero, one, sizes = gains.size + ratios.size + np.arange(4)
        layout = np.empty((self.size, self.view_size), np.uint32)
        for link, (m, n) in enumerate(self.places()):
            first, size = self.pairs.first_user[m], self.pairs.sizes[m]
            own = np.full((2, subchannels, self.most_users), absent)
            own[..., :size] = np.roll([gains[m], ratios], -n, axis=1)[..., first : first + size]
            rolled = np.roll(gains, (-m, -n, -first), axis=(0, 1, 2))
            which = np.where(np.arange(subchannels) == n, one, zero)
            layout[link] = np.concatenate([rolled, own, which, [sizes + m]], axis=None)[: self.view_size]
        return layout

    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        return self.controls.join(actions, lead)

    def infos(self, info: dict[str, np.ndarray]) -> list[dict[str, Any]]:
        columns = info["pairs"].ravel().tolist(), info["power_w"].ravel().tolist()
        infos = [{"pair": pair, "power_w": power_w} for pair, power_w in zip(*columns, strict=False)]
        if self.masks is not None:
            for one, mask in zip(infos, self.masks.copy(), strict=False):
                one["action_mask"] = mask
        return infos

    def places(self) -> list[tuple[int, int]]:
        return [divmod(link, self.pairs.shape[1]) for link in range(self.size)]


@kernel
def _fill_views(
    observations: np.ndarray, home: np.ndarray, fixed: np.ndarray, layout: np.ndarray, out: np.ndarray
) -> None:
    """Gather each view by `layout` from the observation, then the ratios `[N, K]`, then the `fixed` numbers."""
    batch, size = observations.shape
    users, cells = len(home), home[-1] + 1
    bands = size // cells
    source, linear = np.empty(size + bands + len(fixed), np.float32), np.empty(size, np.float32)
    direct, interference, ratios = np.empty(bands, np.float32), np.empty(bands, np.float32), source[size:]
    for i in range(len(fixed)):
        source[size + bands + i] = fixed[i]
    for b in range(batch):
        for i in range(size):
            source[i] = observations[b, i]
            linear[i] = unscale_gain(observations[b, i])
        for start in range(0, bands, users):
            for k in range(users):
                i = np.uint64(start + k)
                interference[i] = TINY
                for c in range(cells):
                    gain = linear[np.uint64(c * bands) + i]
                    interference[i] += gain * (c != home[k])
                direct[i] = linear[np.uint64(home[k] * bands) + i]
        for i in range(bands):
            ratios[i] = scale_ratio(direct[i] / interference[i])
        for agent in range(len(layout)):
            for i in range(layout.shape[1]):
                out[b, agent, i] = source[layout[agent, i]]
