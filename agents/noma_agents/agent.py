"""What every agent is."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from noma_agents.draws import Draws
from noma_agents.needs import Need, require
from noma_envs.config import TaskConfig

# The keywords that change how an agent acts or learns, and not the problem.
INTERFACE = ("power", "action_format", "agents", "observation", "neighbours", "reward")


def view_name(config: TaskConfig) -> str:
    """What an agent `sees` that decides from the task's own views. A user's function may show it anything."""
    return config.observation if isinstance(config.observation, str) else "global"


class Agent(ABC):
    """A policy for one task config. It sees observations only, and acts in the config's action space."""

    acts = "central"  # or "per agent": each link or user decides for itself
    group = "learned"  # on the leaderboard, by the help that it gets at test time: "learned", "rule" or "model"
    sees = "global"  # or "neighbours" or "local": the narrowest of the task's views that its choices rest on
    helped_by = "nothing"  # or "an allocator" or "a solver", which it calls itself at test time
    needs: tuple[Need, ...] = ()  # a task that does not meet them is refused
    caveat = ""  # what its row must say, such as that its weights were trained for other keywords
    seed = 0  # of `draws`

    def __init__(self, config: TaskConfig) -> None:
        require(type(self).__name__, self.needs, config)
        self.config = config

    @cached_property
    def draws(self) -> Draws:
        """Where an agent that samples takes its random numbers, so that its score in an episode depends on no other."""
        return Draws(self.seed)

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        """The keywords under which this agent makes all its own decisions. It is trained and scored under them."""
        return {}

    @abstractmethod
    def act(self, observations: np.ndarray) -> Any:
        """A batch of actions for checked observations `[B, size]`."""

    def recall(self, observations: np.ndarray, state: Any, episode_start: Any) -> tuple[np.ndarray, Any]:
        """What `act` gets, and the next recurrent state. An agent with a memory overrides this."""
        return observations, state

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """Stable-Baselines3's signature, for one observation or a batch. `deterministic` changes nothing."""
        single = np.ndim(observation) == 1
        observations = self.config.checked_observations(np.asarray(observation)[None] if single else observation)
        observations, state = self.recall(observations, state, episode_start)
        action = self.act(observations)
        if single:
            action = {key: value[0] for key, value in action.items()} if isinstance(action, dict) else action[0]
        return action, state
