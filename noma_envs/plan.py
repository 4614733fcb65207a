"""A plan says who shares each link, and with how much power. An outcome is what comes of it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from noma_envs.rules import NO_LINK_VALUES


@dataclass(slots=True)
class Plan:
    """For B environments with M cells, N subchannels and U places. It keeps to the budgets."""

    members: np.ndarray  # [B, M, N, U], user numbers, and -1 for an empty place
    power_w: np.ndarray  # [B, M, N], or [B, M, N, U] if it gives each member's
    strong_shares: np.ndarray  # [B, M, N], or no rows where the split follows the task's rule
    pairs: Any = None  # [B, M, N], each link's group index
    repaired: Any = None  # [B, M, N], where the coverage rule changed it

    @classmethod
    def of(cls, members: np.ndarray, power_w: np.ndarray) -> "Plan":
        return cls(members, power_w, NO_LINK_VALUES)

    def without(self, agent: int, agents: int) -> "Plan":
        """The same with one agent's links off, if so many agents share the links in order."""
        power_w = self.power_w.copy()
        power_w.reshape(len(power_w), agents, -1)[:, agent] = 0
        return replace(self, power_w=power_w)


def link_watts(member_power_w: np.ndarray) -> np.ndarray:
    """`[B, M, N]` from `[B, M, N, U]`. NumPy's own sum is ten times slower over so short an axis."""
    power_w = member_power_w[..., 0].copy()
    for place in range(1, member_power_w.shape[3]):
        power_w += member_power_w[..., place]
    return power_w


class PlanOutcome(NamedTuple):
    """NumPy arrays, or torch tensors."""

    user_rates_bps: Any  # [B, K]
    sum_rate_bps: Any  # [B]
    reward: Any  # [B], the one-slot objective less any minimum-rate penalty
    power_w: Any  # [B, M, N]
    member_power_w: Any  # [B, M, N, U]
    sinrs: Any  # [B, M, N, U], linear
