"""The keywords of the multi-cell tasks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.config import TaskConfig
from noma_envs.multicell import actions, allocators
from noma_envs.multicell.pairs import Pairs
from noma_envs.multicell.slot import Constants
from noma_envs.multicell.team import LinkTeam
from noma_envs.radio.geometry import hexagonal_sites

if TYPE_CHECKING:
    from noma_envs.multicell.simulator import MultiCellSimulator

MAX_CELLS, MAX_SUBCHANNELS, MAX_CELL_USERS = 1000, 1024, 128


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiCellConfig(TaskConfig):
    """M cells reuse N subchannels. On each link, a (cell, subchannel), two of the cell's users share the power.

    The defaults follow section 6.1 of Sun et al., Sensors 25(9):2733, 2025. docs/multicell.md lists every keyword.
    """

    family: ClassVar[str] = "multicell"

    cells: int = 3
    users: int | tuple[int, ...] = 4
    subchannels: int = 4
    cell_radius_m: float = 200.0
    min_distance_m: float = 10.0
    site_distance_m: float | None = None
    subchannel_hz: float = 180e3
    noise_dbm_hz: float = -170.0
    max_power_w: float = 6.0
    circuit_power_w: float = 1.0
    amplifier_efficiency: float = 1.0
    path_loss_exponent: float = 3.2
    path_loss_1m_db: float = 38.5
    fading_correlation: float = 0.0
    objective: str = "energy_efficiency"
    coverage: bool = True
    power: str | allocators.Allocator = "dinkelbach"
    action_format: str = "dict"

    def __post_init__(self) -> None:
        self._set("cells", checks.integer("cells", self.cells, 1, MAX_CELLS))
        self._set("subchannels", checks.integer("subchannels", self.subchannels, 1, MAX_SUBCHANNELS))
        given: Any = self.users
        counts = [checks.integer("users", n, 2, MAX_CELL_USERS) for n in (given if np.ndim(given) else [given])]
        if np.ndim(given) and len(counts) != self.cells:
            raise ValueError(f"users lists {len(counts)} cells, but cells is {self.cells}")
        self._set("users", counts[0] if len(set(counts)) == 1 else tuple(counts))
        ranges = {"subchannel_hz": (1, 1e12), "circuit_power_w": (1e-9, 1e9), "amplifier_efficiency": (1e-6, 1)}
        self._check_numbers(ranges if self.site_distance_m is None else ranges | {"site_distance_m": (0, 1e8)})
        self._set("coverage", checks.flag("coverage", self.coverage))
        checks.choice("objective", self.objective, ("energy_efficiency", "sum_rate"))
        checks.choice("action_format", self.action_format, actions.FORMATS)
        super().__post_init__()
        if self.allocator is not None and self.action_format != "dict":
            raise ValueError(f"action_format={self.action_format!r} needs power='agent'")

    @cached_property
    def cell_users(self) -> tuple[int, ...]:
        return self.users if isinstance(self.users, tuple) else (self.users,) * self.cells

    @cached_property
    def total_users(self) -> int:
        return sum(self.cell_users)

    @property
    def gain_axes(self) -> dict[str, int]:
        return {"cells": self.cells, "subchannels": self.subchannels, "users": self.total_users}

    @property
    def band_hz(self) -> float:
        return self.subchannel_hz

    @property
    def reward_unit(self) -> str:
        return "Mbit/s" if self.objective == "sum_rate" else "Mbit/J"

    @cached_property
    def observation_size(self) -> int:
        return self.cells * self.subchannels * self.total_users

    @property
    def sites_m(self) -> np.ndarray:
        distance_m = 2 * self.cell_radius_m if self.site_distance_m is None else self.site_distance_m
        return hexagonal_sites(self.cells, distance_m)

    @cached_property
    def typical_w(self) -> float:
        """A sensible power for a link: its share of a tenth of the circuit power or, for sum rate, of the budget."""
        efficient_w = min(0.1 * self.circuit_power_w * self.amplifier_efficiency, self.max_power_w)
        return (self.max_power_w if self.objective == "sum_rate" else efficient_w) / self.subchannels

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.cell_users, self.subchannels, self.coverage)

    @cached_property
    def constants(self) -> Constants:
        """What the kernels need. The reward is the sum rate over `idle_w + bill_per_w * transmit power`."""
        efficiency = self.objective == "energy_efficiency"
        idle_w = self.cells * self.circuit_power_w if efficiency else 1.0
        bill_per_w = 1 / self.amplifier_efficiency if efficiency else 0.0
        return self.noise_w, self.subchannel_hz, self.max_power_w, idle_w, bill_per_w

    @cached_property
    def allocator(self) -> allocators.Allocator | None:
        """None where the agents choose the power."""
        return allocators.resolve(self)

    @cached_property
    def controls(self) -> actions.Controls:
        return actions.FORMATS[self.action_format](self) if self.allocator is None else actions.Controls(self)

    def consumed_w(self, transmit_w: Any) -> Any:
        return transmit_w / self.amplifier_efficiency + self.cells * self.circuit_power_w

    def action_space(self) -> spaces.Space:
        return self.controls.space()

    @cached_property
    def team(self) -> LinkTeam:
        return LinkTeam(self)

    def simulator(self, batch: int) -> MultiCellSimulator:
        from noma_envs.multicell.simulator import MultiCellSimulator

        return MultiCellSimulator(self, batch)
