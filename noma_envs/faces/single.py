"""The Gymnasium face: one central agent."""

from typing import Any

import gymnasium
import numpy as np

from noma_envs.config import TaskConfig
from noma_envs.faces.face import METADATA, SingleFace


class NomaEnv(SingleFace, gymnasium.Env):
    """What `gymnasium.make` returns. `keywords` are those of the task's config."""

    metadata = METADATA

    def __init__(self, task: str | TaskConfig, render_mode: str | None = None, **keywords: Any) -> None:
        self._open(task, keywords, render_mode)
        self.observation_space = self.config.observation_space()
        self.action_space = self.config.action_space()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        simulator = self.simulator
        self._begin(seed, simulator.everyone, options)
        if self.render_mode == "human":
            self.render()
        return simulator.observe()[0], {key: value[0] for key, value in simulator.last_info.items()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, ended, info = self.simulator.step_single(action)
        if self.render_mode == "human":
            self.render()
        if ended:
            terminated, truncated = map(np.ndarray.item, self._endings(self.simulator.everyone))
            return observation, reward, terminated, truncated, info
        return observation, reward, False, False, info
