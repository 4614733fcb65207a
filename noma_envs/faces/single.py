"""The Gymnasium face: one central agent."""

from typing import Any

import gymnasium
import numpy as np

from noma_envs import checks
from noma_envs.tasks import make_config
from noma_envs.faces.face import METADATA, SingleFace


class NomaEnv(SingleFace, gymnasium.Env):
    """What `gymnasium.make` returns. `keywords` are those of the task's config."""

    metadata = METADATA

    def __init__(self, task: str, render_mode: str | None = None, **keywords: Any) -> None:
        config = make_config(task, **keywords)
        self._open(task, config, 1, render_mode)
        self.observation_space = config.observation_space()
        self.action_space = config.action_space()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        simulator = self.simulator
        if seed is not None:
            seed = checks.integer("seed", seed, 0)
        fresh = seed is None and not simulator.started
        simulator.reset([int(self.np_random.integers(2**63)) if fresh else seed], simulator.everyone, options)
        super().reset(seed=seed)
        if self.render_mode == "human":
            self.render()
        return simulator.observe()[0], {key: value[0] for key, value in simulator.last_info.items()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        simulator = self.simulator
        rewards, info, ended = simulator.step(action, (), simulator.everyone)
        if self.render_mode == "human":
            self.render()
        over, own = ended.item(), {}
        for key, value in info.items():  # faster than a comprehension before Python 3.12
            own[key] = value[0]
        terminated = over and simulator.config.terminates
        return simulator.observe()[0], rewards.item(), terminated, over and not terminated, own
