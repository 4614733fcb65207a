"""What multi-cell agents share: they decide pairs and watts, and play them in any action format."""

from abc import abstractmethod
from typing import Any

import numpy as np

from noma_agents.agent import Agent
from noma_envs.config import TaskConfig
from noma_envs.multicell import MultiCellConfig, dinkelbach, encode_plan

IN_WATTS = {"power": "agent", "action_format": "watts"}  # the interface in which any plan can be played as it is


class MultiCellAgent(Agent):
    config: MultiCellConfig

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {} if cls.choose_power is MultiCellAgent.choose_power else {"power": "agent"}

    @abstractmethod
    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        """A fresh int64 array of pair indices `[B, M, N]`."""

    def choose_power(self, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Watts `[B, M, N]` for repaired pairs. An agent that only picks pairs takes the default allocator's."""
        config, weights = self.config, self.user_weights(observations)
        return dinkelbach(
            config.gains_from_observations(observations), pairs, config, weights if len(weights) else None
        )

    def user_weights(self, observations: np.ndarray) -> np.ndarray:
        return self.config.user_weights(self.config.read_features(observations))

    def seen(self, observations: np.ndarray) -> np.ndarray:
        """What `act` gets, without any memory that `recall` has added."""
        return observations[:, : self.config.observation_size]

    def encode(self, observations: np.ndarray, pairs: np.ndarray, power_w: Any) -> Any:
        """Where the split is part of the action, it is the weighted one."""
        config = self.config
        if config.controls.splits or config.controls.by_member or np.ndim(power_w) == 4:
            return encode_plan(config.pairs.members_of(pairs), power_w, config, self.seen(observations))
        return config.with_neutral_extras(config.controls.encode(pairs, power_w), len(pairs))

    def act(self, observations: np.ndarray) -> Any:
        config = self.config
        pairs = config.pairs.checked(self.choose_pairs(observations), len(observations))
        config.pairs.repair(pairs)
        power_w = self.choose_power(observations, pairs) if config.allocator is None else None
        return self.encode(observations, pairs, power_w)


class JointAgent(MultiCellAgent):
    """An agent that finds pairs and power together."""

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {"power": "agent"}

    @abstractmethod
    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Valid pairs and watts, each `[B, M, N]`."""

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return self.decide(observations)[0]

    def act(self, observations: np.ndarray) -> Any:
        return self.encode(observations, *self.decide(observations))
