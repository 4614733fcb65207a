"""What multi-cell agents share: they decide pairs and watts, and play them in any action format."""

from abc import abstractmethod
from typing import Any

import numpy as np

from noma_agents.agent import Agent
from noma_envs.multicell import MultiCellConfig, dinkelbach


class MultiCellAgent(Agent):
    config: MultiCellConfig

    @classmethod
    def interface(cls, config: Any) -> dict[str, Any]:
        return {} if cls.choose_power is MultiCellAgent.choose_power else {"power": "agent"}

    @abstractmethod
    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        """A fresh int64 array of pair indices `[B, M, N]`."""

    def choose_power(self, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Watts `[B, M, N]` for repaired pairs. An agent that only picks pairs takes the default allocator's."""
        return dinkelbach(self.config.gains_from_observations(observations), pairs, self.config)

    def act(self, observations: np.ndarray) -> Any:
        config = self.config
        pairs = config.pairs.checked(self.choose_pairs(observations), len(observations))
        config.pairs.repair(pairs)
        power_w = self.choose_power(observations, pairs) if config.allocator is None else None
        return config.controls.encode(pairs, power_w)


class JointAgent(MultiCellAgent):
    """An agent that finds pairs and power together."""

    @classmethod
    def interface(cls, config: Any) -> dict[str, Any]:
        return {"power": "agent"}

    @abstractmethod
    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Valid pairs and watts, each `[B, M, N]`."""

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return self.decide(observations)[0]

    def act(self, observations: np.ndarray) -> Any:
        return self.config.controls.encode(*self.decide(observations))
