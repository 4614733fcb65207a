"""The keywords that say how devices reach the site, and what they see and are paid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.settings import Keywords, Settings

MAX_SUBCHANNELS, MAX_LEVELS, MAX_LEVEL_DB = 256, 16, 200


@dataclass(frozen=True, kw_only=True)
class Access(Settings):
    """The band, the levels at which packets may arrive, and the site's decoder."""

    subchannels: int = 3
    subchannel_hz: float = 180e3
    noise_dbm_hz: float = -169.0
    user_power_w: float = 0.2
    target_sinr: float = 3.0
    levels: int = 3
    margin_db: float = 1.0
    levels_db: tuple[float, ...] | None = None
    aim: str = "gain"
    sic_residual: float = 0.0

    def implied(self, current: Keywords, changes: Keywords) -> dict[str, Any]:
        """A list of levels says how many there are."""
        return {"levels": len(changes["levels_db"])} if np.ndim(changes.get("levels_db", 0)) == 1 else {}

    def __post_init__(self) -> None:
        self._check_integers(subchannels=(1, MAX_SUBCHANNELS), levels=(1, MAX_LEVELS))
        self._check_numbers(subchannel_hz=(1, 1e12), noise_dbm_hz=(-250, 100), user_power_w=(1e-9, 1e6))
        self._check_numbers(target_sinr=(1e-3, 1e6), margin_db=(0, 100), sic_residual=(0, 1))
        checks.choice("aim", self.aim, ("gain", "mean"))
        if self.levels_db is not None:
            self._check_listed_levels(self.levels_db)
        elif self.level_snrs[-1] > 10 ** (MAX_LEVEL_DB / 10):
            raise ValueError(f"the top level is over {MAX_LEVEL_DB} dB: lower levels, target_sinr or margin_db")

    def _check_listed_levels(self, given: Any) -> None:
        if np.ndim(given) != 1:
            raise ValueError(f"levels_db must be a list of dB over the noise, not {given!r}")
        listed = tuple(checks.number("each of levels_db", one, -100, MAX_LEVEL_DB) for one in given)
        if (np.diff(listed) <= 0).any():
            raise ValueError(f"levels_db must rise, and {list(listed)} does not")
        if len(listed) != self.levels:
            raise ValueError(f"levels_db lists {len(listed)} levels, but levels is {self.levels}")
        if self.margin_db != Access.margin_db:
            raise ValueError("margin_db plays no part with levels_db: give one")
        self._set("levels_db", listed)

    @cached_property
    def level_snrs(self) -> np.ndarray:
        """`[L]`: each level over the noise power, linear.

        By default a level is just loud enough, with the margin, to be decoded beside one packet at each lower level:
        the step times one plus the lower levels, which is a geometric series.
        """
        if self.levels_db is not None:
            return 10 ** (np.array(self.levels_db) / 10)
        step = self.target_sinr * 10 ** (self.margin_db / 10)
        return step * (1 + step) ** np.arange(self.levels)


@dataclass(frozen=True, kw_only=True)
class DeviceInterface(Settings):
    """These do not change the problem."""

    observation: str | Callable[..., Any] = "local"
    reward: str | Callable[..., Any] = "team"

    def __post_init__(self) -> None:
        if not callable(self.observation):
            checks.choice("observation", self.observation, ("local", "global"))
        if not callable(self.reward):
            checks.choice("reward", self.reward, ("team", "difference"))
