"""Truly random actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from noma_agents.decentralised import Decentralised
from noma_envs.config import TaskConfig
from noma_envs.interface.controls import choice_counts


class Uniform(Decentralised):
    """Every entry of the task's action is drawn evenly from its range, whatever the observation."""

    group, sees = "rule", "local"

    def __init__(self, config: TaskConfig, seed: int = 0) -> None:
        super().__init__(config)
        self.seed, self.space = seed, config.team.action_space()

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        wanted = {"power": "agent", "observation": "local"}
        return {key: value for key, value in wanted.items() if key in config.keywords}

    def decide(self, views: np.ndarray, state: Any) -> tuple[Any, Any]:
        return self._drawn(self.space, *views.shape[:2]), None

    def _drawn(self, space: Any, batch: int, agents: int) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._drawn(part, batch, agents) for key, part in space.items()}
        if isinstance(space, spaces.Box):
            shares = self.draws.uniform(batch, agents, *space.shape)
            return (space.low + shares * (space.high - space.low)).astype(space.dtype)
        counts = self._unpadded(choice_counts(space), agents)
        return self.draws.integers(counts, batch, *counts.shape).reshape(batch, agents, *space.shape)

    def _unpadded(self, counts: np.ndarray, agents: int) -> np.ndarray:
        """`[agents, entries]`: the number of choices, without the padding that would repeat a small cell's first."""
        masks = self.config.team.masks
        if masks is None:
            return np.tile(counts, (agents, 1))
        return np.add.reduceat(masks, np.cumsum(counts) - counts, axis=1, dtype=np.int64)
