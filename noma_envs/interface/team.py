"""A task as its agents see it: their spaces, their views, and how their actions join into one."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from noma_envs.interface.controls import Controls, Lead
from noma_envs.interface.layout import Layout
from noma_envs.interface.scaling import LIMIT
from noma_envs.part import Info, Per

MAX_BATCH_VALUES = 2**29  # observed in one step, over all sub-environments or agents


class Team(ABC):
    """Batched and stateless. All agents have equal spaces, padded where they differ.

    Attributes:
        size: The number of agents.
        layout: The named parts of a view.
        masked: Whether some of an agent's choices can be padding or empty seats.
    """

    masked = False
    masks: np.ndarray | None = None  # int8 [agents, choices], for cells with all of their seats taken

    def __init__(
        self, size: int, layout: Layout, observation_size: int, controls: Controls, reported: dict[str, Per]
    ) -> None:
        if size * layout.size > MAX_BATCH_VALUES:
            raise ValueError(
                f"the network is too large for a view per agent: {size:,} agents with {layout.size:,} values each "
                f"is over the limit of {MAX_BATCH_VALUES:,}"
            )
        self.size, self.layout, self.view_size, self.observation_size = size, layout, layout.size, observation_size
        self.controls, self.reported = controls, reported

    def observation_space(self) -> spaces.Box:
        return spaces.Box(-LIMIT, LIMIT, (self.view_size,), np.float32)

    def action_space(self) -> spaces.Space:
        """One agent's."""
        return self.controls.agent_space()

    def join(self, actions: Any, lead: Lead) -> Any:
        """The central action from the agents' own, stacked as `[*lead, agents, ...]` (in a dict, for Dict actions)."""
        return self.controls.join(actions, lead)

    def views(self, observations: np.ndarray) -> np.ndarray:
        """`[B, agents, view_size]` from a batch of central observations `[B, size]`."""
        if observations.shape[1:] != (self.observation_size,):
            raise ValueError(f"observations must have shape (batch, {self.observation_size}), not {observations.shape}")
        views = np.empty((len(observations), self.size, self.view_size), np.float32)
        self.fill(np.ascontiguousarray(observations, np.float32), views)
        return views

    def action_masks(self, roster: np.ndarray) -> np.ndarray | None:
        """`Controls.masks` for the cells' users `[B, M, seats]`, or None if every choice always counts."""
        return self.controls.masks(roster) if self.masked else None

    def infos(self, agents: list[str], info: Info, roster: np.ndarray) -> dict[str, dict[str, Any]]:
        """Each agent's `info`, from that of a batch of one. Libraries take a mask for a Discrete space only."""
        infos = self.own_infos(agents, info)
        if not (self.masked or self.reported):
            return infos
        if self.masked and isinstance(self.action_space(), spaces.Discrete):
            masks: Any = self.action_masks(roster)
            for one, mask in zip(infos.values(), masks[0].astype(np.int8)):
                one["action_mask"] = mask
        for name, per in self.reported.items():
            for one, place in zip(infos.values(), self.places()):
                one[name] = self.share_of(info[name][0], per.owner, place).copy()
        return infos

    def share_of(self, values: np.ndarray, owner: str, place: tuple[int, int]) -> np.ndarray:
        """What the agent at `place` is told of a part's entry in `info`."""
        return values[place[0]] if owner in ("cell", "link") else values

    @abstractmethod
    def fill(self, observations: np.ndarray, views: np.ndarray) -> None:
        """`views` for checked arrays."""

    @abstractmethod
    def own_infos(self, agents: list[str], info: Info) -> dict[str, dict[str, Any]]:
        """The task's own entries of each agent's `info`."""

    @abstractmethod
    def places(self) -> list[tuple[int, int]]:
        """Each agent's cell, and its subchannel or user number there."""
