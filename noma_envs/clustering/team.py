"""The clustering task with an agent for each user."""

from typing import Any

import numpy as np
from gymnasium import spaces

from noma_envs.jit import kernel
from noma_envs.team import Team


class UserTeam(Team):
    """An agent's view: its own gains `[J]`; which subcarriers it owns `[J]`; its rank by mean gain in dB, strongest
    first, one-hot `[K]`; its number, one-hot `[K]`; and the global observation."""

    def __init__(self, users: int, subcarriers: int) -> None:
        super().__init__(users, 2 * (subcarriers + users + subcarriers * users), 2 * subcarriers * users)

    def action_space(self) -> spaces.Space:
        return spaces.Discrete(self.size)

    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        _fill_views(observations, views)

    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        return actions

    def infos(self, agents: list[str], info: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        rows = zip(agents, info["clusters"].tolist()[0], info["user_rates_bps"].tolist()[0])
        return {agent: {"cluster": cluster, "rate_bps": rate_bps} for agent, cluster, rate_bps in rows}

    def places(self) -> list[tuple[int, int]]:
        return [(0, user) for user in range(self.size)]


@kernel
def _fill_views(observations: np.ndarray, out: np.ndarray) -> None:
    batch, users, _ = out.shape
    size = observations.shape[1]
    rows = size // users
    table = observations.reshape(batch, rows, users)
    sums, start = np.empty(users, np.float32), np.uint64(rows + 2 * users)
    for b in range(batch):
        for k in range(users):
            total = np.float32(0)
            for row in range(rows):
                out[b, k, row] = table[b, row, k]
            for j in range(rows // 2):
                total += out[b, k, j]
            sums[k] = total
        for k in range(users):
            rank = 0
            for other in range(users):
                rank += (sums[other] > sums[k]) | ((sums[other] == sums[k]) & (other < k))
            for other in range(users):
                out[b, k, rows + other], out[b, k, rows + users + other] = other == rank, other == k
            for i in range(size):
                out[b, k, start + np.uint64(i)] = observations[b, i]
