"""The keywords that say what a slot is worth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Goal(Settings):
    """The one-slot objective, and the minimum rate."""

    objective: str = "energy_efficiency"
    circuit_power_w: float = 1.0
    amplifier_efficiency: float = 1.0
    min_rate_bps: float = 0.0
    min_rate_penalty: float = 0.0
    priorities: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        checks.choice("objective", self.objective, ("energy_efficiency", "sum_rate", "max_min"))
        self._check_numbers(circuit_power_w=(1e-9, 1e9), amplifier_efficiency=(1e-6, 1))
        self._check_numbers(min_rate_bps=(0, 1e15), min_rate_penalty=(0, 1e15))
        if self.min_rate_penalty and not self.min_rate_bps:
            raise ValueError("min_rate_penalty needs a min_rate_bps above 0")
        if self.priorities is not None:
            if np.ndim(self.priorities) != 1:
                raise ValueError(f"priorities must list a number for each user, not {self.priorities!r}")
            priorities = tuple(checks.number("each of priorities", one, 0, 1e6) for one in self.priorities)
            if not (all if self.objective == "max_min" else any)(priorities):
                raise ValueError(f"with these priorities of 0, the objective {self.objective!r} would always be 0")
            self._set("priorities", priorities)

    def rule_fields(self, cells: int) -> dict[str, Any]:
        """This part's fields of `rules.RULES`."""
        efficiency = self.objective == "energy_efficiency"
        return {
            "idle_w": cells * self.circuit_power_w if efficiency else 1.0,
            "bill_per_w": 1 / self.amplifier_efficiency if efficiency else 0.0,
            "efficient_w": 0.1 * self.circuit_power_w * self.amplifier_efficiency if efficiency else np.inf,
            "max_min": self.objective == "max_min",
            "min_rate_bps": self.min_rate_bps,
            "min_rate_penalty": self.min_rate_penalty,
        }
