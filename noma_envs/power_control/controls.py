"""The action formats: one power for each link, whose agent chooses it."""

from typing import Any

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.interface.controls import Controls, Lead, UserChoices
from noma_envs.interface.power_scale import LEVEL_SHARES, LEVELS, actions_to_watts, to_actions, to_levels


class BoxPowers(Controls):
    """A value from -1 to 1 for each link, on the scale of `interface.power_scale`. `read` gives watts `[B, K]`."""

    def __init__(self, links: int, most_w: float) -> None:
        self.links, self.most_w = links, np.array([most_w])
        self.low, self.high = -1.0, 1.0

    def space(self) -> spaces.Space:
        return spaces.Box(self.low, self.high, (self.links,), np.float32)

    def agent_space(self) -> spaces.Space:
        return spaces.Box(self.low, self.high, (1,), np.float32)

    def read(self, action: Any, lead: Lead) -> np.ndarray:
        values = checks.array("action", action, (*lead, self.links), np.float32).reshape(-1, 1, self.links)
        if not self.to_watts(values):
            raise ValueError("the action holds a NaN")
        return values[:, 0]

    def to_watts(self, values: np.ndarray) -> bool:
        """In place. Returns False if a value is a NaN."""
        return actions_to_watts(values, self.most_w, False)

    def join(self, actions: Any, lead: Lead) -> np.ndarray:
        return checks.array("the agents' actions", actions, (*lead, self.links, 1), np.float32)[..., 0]

    def encode(self, power_w: np.ndarray) -> np.ndarray:
        """The batch of actions nearest to watts `[B, K]`."""
        return to_actions(power_w / self.most_w).astype(np.float32)


class WattPowers(BoxPowers):
    """Plain watts. Solvers play it, so that no action's range limits a reference."""

    def __init__(self, links: int, most_w: float) -> None:
        super().__init__(links, most_w)
        self.low, self.high = 0.0, float(np.float32(most_w))

    def to_watts(self, values: np.ndarray) -> bool:
        return not np.isnan(values.clip(self.low, self.high, out=values)).any()

    def encode(self, power_w: np.ndarray) -> np.ndarray:
        return np.clip(power_w, self.low, self.high).astype(np.float32)


class LevelPowers(UserChoices):
    """One of ten levels for each link."""

    def __init__(self, links: int, most_w: float) -> None:
        super().__init__(links, LEVELS, "level")
        self.most_w, self.levels_w = most_w, (LEVEL_SHARES * most_w).astype(np.float32)

    def read(self, action: Any, lead: Lead, name: str = "action") -> np.ndarray:
        return self.levels_w[super().read(action, lead, name)]

    def encode(self, power_w: np.ndarray) -> np.ndarray:
        return to_levels(power_w / self.most_w)


FORMATS: dict[str, type[BoxPowers | LevelPowers]] = {"box": BoxPowers, "discrete": LevelPowers, "watts": WattPowers}
