"""The same rules on the multi-cell tasks. They set only the power, and `greedy` chooses who shares each link."""

from typing import Any

import numpy as np

from noma_agents.multicell.agent import IN_WATTS
from noma_agents.multicell.heuristics import Greedy
from noma_agents.needs import MULTI_CELL, Need
from noma_agents.power_control.listing import CLIMBING_NEEDS
from noma_agents.translated import action_for
from noma_envs.config import TaskConfig
from noma_envs.interface.actions import Choice
from noma_envs.multicell import equal, fp, wmmse


class Wmmse(Greedy):
    acts, group, helped_by = "central", "model", "a solver"
    needs: tuple[Need, ...] = CLIMBING_NEEDS
    allocator: Any = wmmse

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return dict(IN_WATTS)

    def act(self, observations: np.ndarray) -> Any:
        choice = Choice(seats=self.choose_seats(observations))
        return action_for(choice, self.config, self.config, observations, self.allocator)


class Fp(Wmmse):
    allocator = fp


class FullPower(Wmmse):
    """Every budget is spent, evenly."""

    group, helped_by, needs = "rule", "nothing", (MULTI_CELL,)
    allocator = staticmethod(equal)
