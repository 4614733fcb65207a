"""A task as its agents see it: their spaces, their views, and how their actions join into one."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from noma_envs.config import MAX_BATCH_VALUES
from noma_envs.radio.scaling import LIMIT


class Team(ABC):
    """Batched and stateless. All agents have equal spaces, padded where they differ."""

    def __init__(self, size: int, view_size: int, observation_size: int) -> None:
        if size * view_size > MAX_BATCH_VALUES:
            raise ValueError(
                f"the network is too large for a view per agent: {size:,} agents with {view_size:,} values each "
                f"is over the limit of {MAX_BATCH_VALUES:,}"
            )
        self.size, self.view_size, self.observation_size = size, view_size, observation_size

    def observation_space(self) -> spaces.Box:
        return spaces.Box(-LIMIT, LIMIT, (self.view_size,), np.float32)

    @abstractmethod
    def action_space(self) -> spaces.Space:
        """One agent's."""

    def views(self, observations: np.ndarray) -> np.ndarray:
        """`[B, agents, view_size]` from a batch of global observations `[B, size]`."""
        if observations.shape[1:] != (self.observation_size,):
            raise ValueError(f"observations must have shape (batch, {self.observation_size}), not {observations.shape}")
        views = np.empty((len(observations), self.size, self.view_size), np.float32)
        self.fill(np.ascontiguousarray(observations, np.float32), views)
        return views

    @abstractmethod
    def fill(self, observations: np.ndarray, views: np.ndarray) -> None: ...

    @abstractmethod
    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        """The central action from the agents' own, stacked as `[*lead, agents, ...]` (in a dict, for Dict actions)."""

    @abstractmethod
    def infos(self, agents: list[str], info: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        """Each agent's `info`, from that of a batch of one."""

    @abstractmethod
    def places(self) -> list[tuple[int, int]]:
        """Each agent's cell, and its subchannel or user number there."""
