"""A task as its agents see it: their spaces, their views, and how their actions join into one."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from noma_envs.config import MAX_BATCH_VALUES
from noma_envs.radio.scaling import LIMIT


class Team(ABC):
    """Batched and stateless. All agents have equal spaces, padded where they differ."""

    def __init__(self, size: int, view_size: int) -> None:
        if size * view_size > MAX_BATCH_VALUES:
            raise ValueError(
                f"the network is too large for a view per agent: {size:,} agents with {view_size:,} values each "
                f"is over the limit of {MAX_BATCH_VALUES:,}"
            )
        self.size, self.view_size = size, view_size

    def observation_space(self) -> spaces.Box:
        return spaces.Box(-LIMIT, LIMIT, (self.view_size,), np.float32)

    @abstractmethod
    def action_space(self) -> spaces.Space:
        """One agent's."""

    @abstractmethod
    def views(self, observations: np.ndarray) -> np.ndarray:
        """`[B, agents, view_size]` from a batch of global observations `[B, size]`."""

    @abstractmethod
    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        """The central action from the agents' own, stacked as `[*lead, agents, ...]` (in a dict, for Dict actions)."""

    @abstractmethod
    def infos(self, info: dict[str, np.ndarray]) -> list[dict[str, Any]]:
        """Each agent's `info`, from that of a batch of one."""

    @abstractmethod
    def places(self) -> list[tuple[int, int]]:
        """Each agent's cell, and its subchannel or user number there."""
