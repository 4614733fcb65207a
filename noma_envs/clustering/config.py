"""The keywords of the clustering tasks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.clustering.power import Constants
from noma_envs.clustering.team import UserTeam
from noma_envs.config import TaskConfig

if TYPE_CHECKING:
    from noma_envs.clustering.simulator import ClusteringSimulator

MAX_USERS, MAX_SUBCARRIERS = 512, 2048


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusteringConfig(TaskConfig):
    """K users of one cell each own some of J subcarriers. Those who form a cluster all use all of theirs.

    docs/clustering.md lists every keyword.
    """

    family: ClassVar[str] = "clustering"

    users: int = 12
    subcarriers: int = 48
    subcarrier_hz: float = 180e3
    cell_radius_m: float = 500.0
    min_distance_m: float = 35.0
    path_loss_exponent: float = 3.76
    path_loss_1m_db: float = 15.3
    noise_dbm_hz: float = -174.0
    max_power_w: float = 1.0
    sic_margin_db: float = 10.0
    min_rate_bps: float = 100e3
    delay_spread_s: float = 0.0
    fading_correlation: float = 0.95
    owners: Any = None

    def __post_init__(self) -> None:
        self._set("users", checks.integer("users", self.users, 2, MAX_USERS))
        self._set("subcarriers", checks.integer("subcarriers", self.subcarriers, self.users, MAX_SUBCARRIERS))
        self._check_numbers(
            {
                "subcarrier_hz": (1, 1e12),
                "sic_margin_db": (-100, 100),
                "min_rate_bps": (0, 1e15),
                "delay_spread_s": (0, 1e-2),
            }
        )
        if self.owners is not None:
            owners = checks.array("owners", self.owners, (self.subcarriers,), np.int64).tolist()
            if set(owners) != set(range(self.users)):
                raise ValueError(f"owners must name only the users 0 to {self.users - 1}, and each at least once")
            self._set("owners", tuple(owners))
        super().__post_init__()

    @property
    def gain_axes(self) -> dict[str, int]:
        return {"subcarriers": self.subcarriers, "users": self.users}

    @property
    def band_hz(self) -> float:
        return self.subcarrier_hz

    @property
    def reward_unit(self) -> str:
        return "bit/s/Hz"

    @cached_property
    def observation_size(self) -> int:
        return 2 * self.subcarriers * self.users

    @cached_property
    def flat(self) -> bool:
        """Whether a user's gain is known to be the same on every subcarrier."""
        return self.channels is None and self.delay_spread_s == 0

    @cached_property
    def constants(self) -> Constants:
        margin = 10 ** (self.sic_margin_db / 10)
        return self.noise_w, self.subcarrier_hz, self.max_power_w / self.subcarriers, margin, self.min_rate_bps

    def action_space(self) -> spaces.Space:
        return spaces.MultiDiscrete([self.users] * self.users)

    def checked_labels(self, name: str, labels: Any, lead: tuple[int, ...]) -> np.ndarray:
        """An int64 copy `[B, K]` of cluster numbers."""
        values = checks.array(name, labels, (*lead, self.users), np.int64).reshape(-1, self.users)
        if (at := checks.first_out_of_range(values.reshape(-1, 1, self.users), self._label_limit)) >= 0:
            raise ValueError(
                f"cluster number {values.flat[at]} of user {at % self.users} is not from 0 to {self.users - 1}"
            )
        return values

    @cached_property
    def _label_limit(self) -> np.ndarray:
        return np.array([self.users])

    @cached_property
    def team(self) -> UserTeam:
        return UserTeam(self.users, self.subcarriers)

    def simulator(self, batch: int, threads: int = 1) -> ClusteringSimulator:
        from noma_envs.clustering.simulator import ClusteringSimulator

        return ClusteringSimulator(self, batch, threads)
