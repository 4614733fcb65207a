"""What the configs of all tasks share."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.identity import identify
from noma_envs.radio import scaling
from noma_envs.radio.propagation import PEAK_SIGMAS, path_loss_db
from noma_envs.radio.traces import checked_gains, load_trace

if TYPE_CHECKING:
    from noma_envs.simulator import Simulator
    from noma_envs.team import Team

MAX_GAINS = 2**26  # in one environment
MAX_BATCH_VALUES = 2**29  # observed in one step, over all sub-environments or agents
MAX_SNR_DB = 300.0  # leaves float32 room for sums of interference

_RANGES = {
    "cell_radius_m": (1e-3, 1e7),
    "min_distance_m": (1e-3, 1e7),
    "noise_dbm_hz": (-250, 100),
    "max_power_w": (1e-6, 1e6),
    "path_loss_exponent": (0, 10),
    "path_loss_1m_db": (0, 300),
    "shadowing_db": (0, 30),
    "fading_correlation": (0, 1),
}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TaskConfig(ABC):
    """A task's keywords, validated. It describes the task's spaces, and builds its simulator."""

    family: ClassVar[str]
    discount: ClassVar[float] = 0.0  # no action changes the next state
    terminates: ClassVar[bool] = False  # the horizon is part of the objective; otherwise episodes are truncated

    cell_radius_m: float
    min_distance_m: float
    noise_dbm_hz: float
    max_power_w: float
    path_loss_exponent: float
    path_loss_1m_db: float
    shadowing_db: float = 8.0
    fading_correlation: float
    episode_length: int = 50
    channels: Any = dataclasses.field(default=None, repr=False)

    @property
    @abstractmethod
    def gain_axes(self) -> dict[str, int]:
        """The name and length of each axis of one slot's gains."""

    @property
    @abstractmethod
    def band_hz(self) -> float:
        """The width of one subchannel or subcarrier."""

    @property
    @abstractmethod
    def reward_unit(self) -> str: ...

    @property
    @abstractmethod
    def observation_size(self) -> int: ...

    @abstractmethod
    def action_space(self) -> spaces.Space: ...

    @property
    @abstractmethod
    def team(self) -> Team:
        """The task as its PettingZoo agents see it."""

    @abstractmethod
    def simulator(self, batch: int, threads: int = 1) -> Simulator: ...

    @property
    def gain_shape(self) -> tuple[int, ...]:
        return tuple(self.gain_axes.values())

    @property
    def noise_w(self) -> float:
        return self.band_hz * 10 ** (self.noise_dbm_hz / 10 - 3)

    @property
    def max_gain(self) -> float:
        return min(1e30, 10 ** (MAX_SNR_DB / 10) * self.noise_w / max(self.max_power_w, 1))

    def consumed_w(self, transmit_w: Any) -> Any:
        """What the network draws when it transmits so many watts in all."""
        return transmit_w

    def observation_space(self) -> spaces.Box:
        return spaces.Box(-scaling.LIMIT, scaling.LIMIT, (self.observation_size,), np.float32)

    def replace(self, **changes: Any) -> Self:
        checks.keywords(type(self).__name__, changes, [field.name for field in dataclasses.fields(self)])
        return dataclasses.replace(self, **changes)

    def describe(self) -> dict[str, Any]:
        """The keywords as JSON values. A trace stands as its digest, and a callable as its name."""
        return {field.name: identify(getattr(self, field.name)) for field in dataclasses.fields(self)}

    def checked_gains(self, gains: Any) -> np.ndarray:
        """A float32 copy of a batch of this task's gains."""
        return checked_gains("gains", gains, (*(np.shape(gains)[:1] or (1,)), *self.gain_shape), self.max_gain)

    def checked_observations(self, observations: Any) -> np.ndarray:
        """A float32 copy `[B, size]` of a batch of this task's observations."""
        shape = (len(observations) if np.ndim(observations) > 1 else 1, self.observation_size)
        values = checks.array("a batch of observations", observations, shape, np.float32)
        if not len(values):
            raise ValueError("a batch of observations must not be empty")
        if not np.abs(values).max() <= scaling.LIMIT:
            raise ValueError("observations must be from -8 to 8, with no NaN")
        return values

    def gains_from_observations(self, observations: Any) -> np.ndarray:
        """The linear gains `[B, *gain_shape]` that a batch of observations shows, to a relative 1e-5."""
        observed = self.checked_observations(observations)
        gains = np.empty((len(observed), *self.gain_shape), np.float32)
        scaling.unscale_gains(observed, self.noise_w, gains)
        return gains

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_numbers(self, ranges: dict[str, Any]) -> None:
        for name, (low, high) in ranges.items():
            self._set(name, checks.number(name, getattr(self, name), low, high))

    def __post_init__(self) -> None:
        """Check the shared keywords. A subclass checks its sizes first."""
        self._check_numbers(_RANGES)
        self._set("episode_length", checks.integer("episode_length", self.episode_length, 1, 2**62))
        if self.min_distance_m > self.cell_radius_m:
            raise ValueError(f"min_distance_m ({self.min_distance_m:g}) exceeds cell_radius_m ({self.cell_radius_m:g})")
        if math.prod(self.gain_shape) > MAX_GAINS:
            raise ValueError(f"the network is too large: {self.gain_axes} is over the limit of {MAX_GAINS:,} gains")
        if self.channels is not None:
            self._set("channels", load_trace(self.channels, self.gain_axes, self.max_gain))
            return
        least_loss_db = path_loss_db(self.min_distance_m, self.path_loss_exponent, self.path_loss_1m_db)
        peak_fade_db = 30
        if PEAK_SIGMAS * self.shadowing_db + peak_fade_db - least_loss_db > 10 * math.log10(self.max_gain):
            raise ValueError(
                f"these settings allow an SNR above {MAX_SNR_DB:g} dB: raise noise_dbm_hz, min_distance_m or "
                "path_loss_1m_db, or lower shadowing_db or max_power_w"
            )
