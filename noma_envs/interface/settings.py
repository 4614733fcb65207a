"""The keywords that say how agents act, see and are paid. They do not change the problem."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from noma_envs import checks
from noma_envs.settings import Settings

MAX_NEIGHBOURS = 32


@dataclass(frozen=True, kw_only=True)
class Interface(Settings):
    action_format: str = "dict"
    agents: str = "link"
    observation: str | Callable[..., Any] = "global"
    neighbours: int = 4
    reward: str | Callable[..., Any] = "team"

    def __post_init__(self) -> None:
        checks.choice("action_format", self.action_format, ("dict", "box", "discrete", "factored", "watts"))
        checks.choice("agents", self.agents, ("link", "cell"))
        if not callable(self.observation):
            checks.choice("observation", self.observation, ("global", "neighbours", "local"))
        self._check_integers(neighbours=(0, MAX_NEIGHBOURS))
        if not callable(self.reward):
            checks.choice("reward", self.reward, ("team", "cell", "difference", "over_greedy"))
