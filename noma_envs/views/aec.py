"""The PettingZoo AEC face: agents act in turn, and the slot is played when the last one has."""

from typing import Any

import numpy as np
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from noma_envs.simulator import NeedsReset
from noma_envs.views.parallel import NomaParallelEnv


class NomaAECEnv(parallel_to_aec_wrapper):
    """What `noma_envs.aec_env` returns."""

    env: NomaParallelEnv

    def __init__(self, task: str, **keywords: Any) -> None:
        super().__init__(NomaParallelEnv(task, **keywords))
        self.agents: list[str] = []
        self._choices = int(getattr(self.env.config.team.action_space(), "n", 0))  # 0 unless the space is Discrete

    @property
    def max_cycles(self) -> int:
        return self.env.max_cycles

    @max_cycles.setter
    def max_cycles(self, slots: int) -> None:
        self.env.max_cycles = slots

    def step(self, action: Any) -> None:
        if not self.agents:
            raise NeedsReset("no episode is running: call reset() before step()")
        if not self.env.agents:
            if action is not None:
                raise ValueError("the episode has ended: the only valid action is None")
        elif not (type(action) in (int, np.int64) and 0 <= action < self._choices):
            # Refuse a bad action on its own turn: later, nobody could replace it. The spaces are equal, so it can
            # be checked as everyone's.
            self.env.simulator.check(self.env.joint_action(dict.fromkeys(self.agents, action)), ())
        super().step(action)
