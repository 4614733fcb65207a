"""The keywords that say how many links there are, what they may send, and what their agents see and are paid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from noma_envs import checks
from noma_envs.scenario.settings import MAX_CELLS, MAX_USERS, Scenario, checked_points
from noma_envs.settings import Keywords, Settings

MAX_NEIGHBOURS = 64


@dataclass(frozen=True, kw_only=True)
class LinkScenario(Scenario):
    """A scenario that counts its users, who are `links`, over the whole network. A site can serve all of them."""

    links: int = 40

    def implied(self, current: Keywords, changes: Keywords) -> dict[str, Any]:
        """Listed positions say how many links there are. Replayed channels have no positions to be nearest by."""
        implied = super().implied(current, {**changes, "users": self.users})
        if (listed := changes.get("users_m")) is not None and not callable(listed):
            implied["links"] = len(checked_points("users_m", listed))
        if changes.get("channels") is not None and current["association"] == "nearest":
            implied["association"] = "strongest"
        return implied

    def __post_init__(self) -> None:
        self._check_integers(cells=(1, MAX_CELLS), links=(1, MAX_USERS))
        listed = self.users_m is not None and not callable(self.users_m)
        if listed and (count := len(checked_points("users_m", self.users_m))) != self.links:
            raise ValueError(f"users_m lists {count} users, but links is {self.links}: leave it out")
        each, more = divmod(self.links, self.cells)
        self._set("users", tuple(each + (cell < more) for cell in range(self.cells)))
        self._set("max_users", self.links)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class Radio(Settings):
    """The one band that all links share, and their limits. The defaults are 38 dBm, and -114 dBm of noise."""

    bandwidth_hz: float = 1e6
    noise_dbm_hz: float = -174.0
    link_power_w: float = 10**0.8
    max_sinr_db: float | None = 30.0

    def __post_init__(self) -> None:
        self._check_numbers(bandwidth_hz=(1, 1e12), noise_dbm_hz=(-250, 100), link_power_w=(1e-9, 1e6))
        self._check_optional_numbers(max_sinr_db=(-100, 300))

    @property
    def max_sinr(self) -> float:
        return math.inf if self.max_sinr_db is None else 10 ** (self.max_sinr_db / 10)


@dataclass(frozen=True, kw_only=True)
class LinkInterface(Settings):
    """These do not change the problem."""

    action_format: str = "box"
    observation: str | Callable[..., Any] = "neighbours"
    neighbours: int = 5
    reward: str | Callable[..., Any] = "team"

    def __post_init__(self) -> None:
        checks.choice("action_format", self.action_format, ("box", "discrete", "watts"))
        self._check_integers(neighbours=(0, MAX_NEIGHBOURS))
        if not callable(self.observation):
            checks.choice("observation", self.observation, ("neighbours", "local", "global"))
        if not callable(self.reward):
            checks.choice("reward", self.reward, ("team", "difference"))
