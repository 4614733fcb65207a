"""The multi-cell task with an agent for each link. Link m * N + n is cell m's subchannel n."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.jit import kernel
from noma_envs.radio.fastmath import TINY, ZERO
from noma_envs.radio.scaling import LIMIT, scale_gain, scale_ratio, unscale_gain
from noma_envs.team import Team

if TYPE_CHECKING:
    from noma_envs.multicell.config import MultiCellConfig


class LinkTeam(Team):
    """An agent's view is laid out so that one policy can serve every agent. docs/multicell.md lists its parts."""

    def __init__(self, config: MultiCellConfig) -> None:
        self.config, self.controls, self.pairs = config, config.controls, config.pairs
        self.fixed = np.array([-LIMIT, 0, 1, *self.pairs.sizes / self.pairs.sizes.max()], np.float32)
        links = config.cells * config.subchannels
        if callable(config.observation):
            probe = config.observation(np.zeros((1, config.observation_size), np.float32), config)
            super().__init__(links, (0, *np.shape(probe))[-1], config.observation_size)
            self.views(np.zeros((1, config.observation_size), np.float32))
        else:
            super().__init__(links, len(self._sources(0, 0)), config.observation_size)
            self.layout = np.array([self._sources(m, n) for m, n in self.places()], np.uint32)
        self.masks = None
        if self.controls.padded and isinstance(self.action_space(), spaces.Discrete):
            self.masks = (np.arange(self.controls.limits.max()) < self.controls.link_limits[:, None]).astype(np.int8)

    def action_space(self) -> spaces.Space:
        return self.controls.agent_space()

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        observation = self.config.observation
        if isinstance(observation, str):
            local, pairs = observation == "local", self.pairs
            _fill_views(observations, pairs.home, pairs.shape[1], local, self.fixed, self.layout, views)
            return
        given = observation(observations.copy(), self.config)
        views[:] = checks.array("the observation function's result", given, views.shape, np.float32)
        if not np.abs(views).max() <= LIMIT:
            raise ValueError("the observation function must give values from -8 to 8, with no NaN")

    def _sources(self, m: int, n: int) -> np.ndarray:
        """Where in its scratch row `_fill_views` finds each value of one agent's view."""
        config = self.config
        cells, subchannels, users = config.gain_shape
        first, size, most = self.pairs.first_user[m], self.pairs.sizes[m], self.pairs.sizes.max()
        band = np.arange(subchannels * users).reshape(subchannels, users)
        ratios, loudest = config.observation_size + band, config.observation_size + band.size + band
        leaks = config.observation_size + 2 * band.size + m * subchannels + np.arange(subchannels)
        absent, zero, one, sizes = config.observation_size + 2 * band.size + cells * subchannels + np.arange(4)

        def own_users(rows: np.ndarray) -> np.ndarray:
            return np.pad(
                np.roll(rows[:, first : first + size], -n, 0), ((0, 0), (0, most - size)), constant_values=absent
            )

        parts: list[Any] = [own_users(m * band.size + band), own_users(ratios)]
        if config.observation == "local":
            parts += [own_users(loudest), np.roll(leaks, -n)]
        else:
            gains = np.arange(cells * band.size).reshape(config.gain_shape)
            parts.insert(0, np.roll(gains, (-m, -n, -first), axis=(0, 1, 2)))
        parts.append(np.where(np.arange(subchannels) == n, one, zero))
        if self.controls.padded:
            parts.append([sizes + m])
        if count := config.user_features:
            features = np.roll(cells * band.size + np.arange(users * count).reshape(users, count), -first, 0)
            if config.observation == "local":
                features = np.pad(features[:size], ((0, most - size), (0, 0)), constant_values=zero)
            parts += [features, [config.observation_size - 1]]
        return np.concatenate(parts, axis=None)

    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        return self.controls.join(actions, lead)

    def infos(self, agents: list[str], info: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        rows = zip(agents, info["pairs"].ravel().tolist(), info["power_w"].ravel().tolist())
        infos = {agent: {"pair": pair, "power_w": power_w} for agent, pair, power_w in rows}
        if self.masks is not None:
            for one, mask in zip(infos.values(), self.masks.copy()):
                one["action_mask"] = mask
        if "violations" in info:
            counts = np.add.reduceat(info["violations"][0], self.pairs.first_user[:-1], dtype=np.int64)
            for one, count in zip(infos.values(), counts.repeat(self.pairs.shape[1]).tolist()):
                one["violations"] = count
        return infos

    def places(self) -> list[tuple[int, int]]:
        return [divmod(link, self.pairs.shape[1]) for link in range(self.size)]


@kernel
def _fill_views(
    observations: np.ndarray,
    home: np.ndarray,
    subchannels: int,
    local: bool,
    fixed: np.ndarray,
    layout: np.ndarray,
    out: np.ndarray,
) -> None:
    """Gather each view by `layout` from a scratch row.

    The row holds the observation; each user's signal-to-interference ratio `[N, K]`; if `local`, its loudest
    interferer's gain `[N, K]`, and each link's gains to other cells' users over their direct gains, summed `[M, N]`;
    and the `fixed` numbers.
    """
    batch, size = observations.shape
    users, cells = len(home), home[-1] + 1
    bands = subchannels * users
    row = np.empty(size + 2 * bands + cells * subchannels + len(fixed) + (cells + 2) * bands, np.float32)
    ratios, loudest, leaks = row[size:], row[size + bands :], row[size + 2 * bands :]
    tail = leaks[cells * subchannels :]
    direct, interference, linear = tail[len(fixed) :], tail[len(fixed) + bands :], tail[len(fixed) + 2 * bands :]
    for i in range(len(fixed)):
        tail[i] = fixed[i]
    for b in range(batch):
        for i in range(size):
            row[i] = observations[b, i]
        for i in range(cells * bands):
            linear[i] = unscale_gain(observations[b, i])
        for start in range(0, bands, users):
            for k in range(users):
                at, own = np.uint64(start + k), np.uint64(home[k] * bands + start + k)
                direct[at], linear[own] = linear[own], ZERO
        for i in range(bands):
            interference[i] = loudest[i] = TINY
        for c in range(cells):
            for i in range(bands):
                interference[i] += linear[np.uint64(c * bands + i)]
        for i in range(bands):
            ratios[i] = scale_ratio(direct[i] / interference[i])
        if local:
            for c in range(cells):
                for n in range(subchannels):
                    leak = ZERO
                    for i in range(np.uint64(n * users), np.uint64((n + 1) * users)):
                        gain = linear[np.uint64(c * bands) + i]
                        loudest[i], leak = max(loudest[i], gain), leak + gain / direct[i]
                    leaks[c * subchannels + n] = scale_ratio(leak)
            for i in range(bands):
                loudest[i] = scale_gain(loudest[i])
        for agent in range(len(layout)):
            for i in range(layout.shape[1]):
                out[b, agent, i] = row[layout[agent, i]]
