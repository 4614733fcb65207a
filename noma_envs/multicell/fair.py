"""Proportional fairness: the rewards of an episode add up to the sum over users of ln(floor + throughput)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from noma_envs.jit import kernel
from noma_envs.multicell.config import PlanningConfig
from noma_envs.multicell.ledger import Ledger


@dataclass(frozen=True, kw_only=True, eq=False)
class FairConfig(PlanningConfig):
    """More users than places. Throughput is a user's mean rate over the whole episode, and counts in Mbit/s.

    A user's one feature is ln(1 + throughput so far / floor) / 4.
    """

    family: ClassVar[str] = "fair"
    user_features: ClassVar[int] = 1

    users: int | tuple[int, ...] = 10
    objective: str = "sum_rate"
    floor_bps: float = 1e4

    def __post_init__(self) -> None:
        self._check_numbers({"floor_bps": (1, 1e12)})
        super().__post_init__()

    @property
    def reward_unit(self) -> str:
        return "utility a slot"

    def ledger(self, batch: int) -> Ledger:
        return Throughputs(batch, self.total_users, self.floor_bps)

    def user_weights(self, features: np.ndarray) -> np.ndarray:
        """The slope of each user's utility."""
        return np.exp(-4 * features[..., 0])


class Throughputs(Ledger):
    """The state is each user's ln(1 + throughput so far / floor), and that throughput."""

    def __init__(self, batch: int, users: int, floor_bps: float) -> None:
        self.floor_bps, self.state = floor_bps, np.zeros((2, batch, users))

    def restart(self, keys: np.ndarray, mask: np.ndarray, length: int) -> None:
        self.state[:, mask] = 0

    def settle(self, user_rates_bps: np.ndarray, slots: np.ndarray, length: int) -> tuple[np.ndarray, dict, Any]:
        rewards, state = np.empty(user_rates_bps.shape), np.empty_like(self.state)
        _accrue(user_rates_bps, self.floor_bps, length, self.state, state, rewards)
        return rewards, {}, state

    def features(self) -> np.ndarray:
        return np.minimum(self.state[0, :, :, None] / 4, 8, dtype=np.float32)


@kernel
def _accrue(
    rates_bps: np.ndarray, floor_bps: float, length: int, before: np.ndarray, after: np.ndarray, rewards: np.ndarray
) -> None:
    """The constant ln(floor) is spread evenly over the slots, so that no one reward dwarfs the rest."""
    constant = np.log(floor_bps / 1e6) / length
    for b in range(len(rewards)):
        for k in range(rewards.shape[1]):
            after[1, b, k] = before[1, b, k] + rates_bps[b, k] / length
            after[0, b, k] = np.log(1 + after[1, b, k] / floor_bps) if rates_bps[b, k] else before[0, b, k]
            rewards[b, k] = after[0, b, k] - before[0, b, k] + constant
