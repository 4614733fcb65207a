"""The keywords that say who sets the power, and within what."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.settings import Settings

# allocator(gains[B, M, N, K], pairs[B, M, N], config, weights=None) -> watts [B, M, N], or [B, M, N, U] for each
# member. If it has a method `prepare(config)`, that is called as the environment is made, and may refuse the config.
Allocator = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Allocation(Settings):
    power: str | Allocator = "dinkelbach"
    coverage: bool = True
    max_power_w: float | tuple[float, ...] = 6.0
    user_power_w: float = 0.2
    link_power_w: float | None = None

    def __post_init__(self) -> None:
        self._check_flags("coverage")
        if not (isinstance(self.power, str) or callable(self.power)):
            raise TypeError(f"power must be a name or a callable allocator, not {self.power!r}")
        given: Any = self.max_power_w
        if np.ndim(given):
            self._set("max_power_w", tuple(checks.number("max_power_w", one, 1e-6, 1e6) for one in given))
        else:
            self._check_numbers(max_power_w=(1e-6, 1e6))
        self._check_numbers(user_power_w=(1e-6, 1e6))
        self._check_optional_numbers(link_power_w=(1e-9, 1e6))
