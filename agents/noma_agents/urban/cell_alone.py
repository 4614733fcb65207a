"""What networks do today: each cell runs proportional fairness by itself, at full power."""

from functools import cached_property
from typing import Any

import numpy as np

from noma_agents.decentralised import Decentralised
from noma_agents.urban.links import Rules, best_link
from noma_agents.urban.listing import VIEW_NEEDS
from noma_agents.urban.scheduler import Scheduler
from noma_envs._kernels.fastmath import ONE
from noma_envs.config import TaskConfig
from noma_envs.interface.actions import BoxControls
from noma_envs.interface.scaling import LIMIT, unscale_gain
from noma_envs.jit import kernel


class CellAlone(Scheduler, Decentralised):
    """Each link gets an equal part of the budget, and the members that make it worth most.

    It reads only its own users' reports, and expects every other cell to send as much as it does.
    """

    group = "rule"
    sees = "local"
    needs = VIEW_NEEDS
    tuned = {"noma": (-0.01, -3.62, -0.07, 0.72, 0.0), "oma": (-0.01, -2.11, -0.53, 0.66, 0.02)}

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {"power": "agent", "agents": "cell", "observation": "local"}

    def decide(self, views: np.ndarray, state: Any) -> tuple[Any, Any]:
        config, layout = self.config, self.config.team.layout
        links = (len(views), config.cells, config.subchannels)
        users = self.describe_users(layout, views, "own_")
        power_w = np.empty(links, np.float32)
        power_w[:] = config.budgets_w[:, None] / config.subchannels
        seats, shares = np.empty((*links, 2), np.int64), np.empty(links, np.float32)
        entries, by_agent = layout.entries, (views.shape[0] * views.shape[1], -1)
        _choose(
            self.rules, views.reshape(by_agent), entries["own_gains"].start, entries["ratios"].start,
            users.reshape(-1, *users.shape[2:]), power_w.reshape(by_agent), seats.reshape(-1, 2), shares.reshape(-1),
        )  # fmt: skip
        asked_w = power_w * np.float32(
            config.subchannels
        )  # every format holds that exactly, and the cell shares it out
        return self._by_agent(self.encode(seats, asked_w, shares), self._space), state

    @cached_property
    def _space(self) -> Any:
        return self.config.team.action_space()

    def _by_agent(self, action: Any, space: Any) -> Any:
        """The agents' own actions stand side by side in the central one, but for the Box format's padding."""
        if isinstance(action, dict):
            return {key: self._by_agent(values, space[key]) for key, values in action.items()}
        controls = self.config.controls
        if isinstance(controls, BoxControls) and controls.padded:
            action, given = np.zeros((len(action), *controls.real.shape), np.float32), action
            action[:, controls.real] = given
        return action.reshape(len(action), self.config.agent_count, *space.shape)


@kernel
def _choose(
    rules: Rules,
    views: np.ndarray,
    gains_at: int,
    ratios_at: int,
    users: np.ndarray,
    power_w: np.ndarray,
    seats: np.ndarray,
    shares: np.ndarray,
) -> None:
    """For each agent's links, `power_w[agent, link]`. Those come first on its view's axis for the subchannels."""
    (agents, links), room = power_w.shape, users.shape[2]
    psi, level_of_one = np.empty(links * room, np.float32), ONE / unscale_gain(np.float32(0))
    for agent in range(agents):
        count, own_w = room, power_w[agent, 0]
        while count and views[agent, gains_at + count - 1] <= -LIMIT:
            count -= 1
        for i in range(len(psi)):
            gain = unscale_gain(views[agent, np.uint64(gains_at + i)])
            ratio = unscale_gain(views[agent, np.uint64(ratios_at + i)]) * level_of_one
            psi[i] = ONE / (ONE / gain + own_w / ratio)
        for n in range(links):
            link = agent * links + n
            _, seats[link, 0], seats[link, 1], shares[link] = best_link(
                rules, users[agent], psi[n * room :], count, own_w
            )
