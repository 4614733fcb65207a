"""The PettingZoo AEC face: agents act in turn, and the slot is played when the last one has."""

import math
import operator
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from noma_envs.config import TaskConfig
from noma_envs.faces.parallel import NomaParallelEnv
from noma_envs.simulator import NeedsReset


class NomaAECEnv(parallel_to_aec_wrapper):
    """What `noma_envs.aec_env` returns."""

    env: NomaParallelEnv

    def __init__(self, task: str | TaskConfig, **keywords: Any) -> None:
        super().__init__(NomaParallelEnv(task, **keywords))
        self.agents: list[str] = []
        self._space = self.env.config.team.action_space()

    @property
    def max_cycles(self) -> int:
        return self.env.max_cycles

    @max_cycles.setter
    def max_cycles(self, slots: int) -> None:
        self.env.max_cycles = slots

    @property
    def np_random(self) -> np.random.Generator:
        return self.env.np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self.env.np_random = generator

    @property
    def np_random_seed(self) -> int:
        return self.env.np_random_seed

    def step(self, action: Any) -> None:
        if not self.agents:
            raise NeedsReset("no episode is running: call reset() before step()")
        if not self.env.agents:
            if action is not None:
                raise ValueError("the episode has ended: the only valid action is None")
        elif not _is_plain(action, self._space):
            # Refuse a bad action on its own turn: later, nobody could replace it. The spaces are equal, so it can
            # be checked as everyone's.
            self.env.simulator.check(self.env.joint_action(dict.fromkeys(self.agents, action)), ())
        super().step(action)


def _is_plain(action: Any, space: Any) -> bool:
    """Whether an action is valid and has the types of the space's own samples. `space.contains` is far slower."""
    if type(space) is spaces.Discrete:
        return type(action) in (int, np.int64) and 0 <= action < space.n
    if type(space) is spaces.Dict:
        parts = space.spaces
        fits = type(action) is dict and action.keys() == parts.keys()
        return fits and all(map(_is_plain, map(action.get, parts), parts.values()))
    if not (type(action) is np.ndarray and action.dtype == space.dtype and action.shape == space.shape):
        return False
    values = action.ravel().tolist()
    if type(space) is spaces.MultiDiscrete:
        return min(values) >= 0 and all(map(operator.lt, values, space.nvec.ravel().tolist()))
    return type(space) is spaces.Box and math.isfinite(sum(values))
