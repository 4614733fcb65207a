"""The keywords of the multi-cell tasks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.config import TaskConfig
from noma_envs.multicell import actions, allocators, slot
from noma_envs.multicell.pairs import Pairs
from noma_envs.multicell.team import LinkTeam
from noma_envs.radio import link
from noma_envs.radio.geometry import hexagonal_sites

if TYPE_CHECKING:
    from noma_envs.multicell.ledger import Ledger
    from noma_envs.multicell.simulator import MultiCellSimulator

MAX_CELLS, MAX_SUBCHANNELS, MAX_CELL_USERS = 1000, 1024, 128


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiCellConfig(TaskConfig):
    """M cells reuse N subchannels. On each link, a (cell, subchannel), two of the cell's users share the power.

    The defaults follow section 6.1 of Sun et al., Sensors 25(9):2733, 2025. docs/multicell.md lists every keyword.
    """

    family: ClassVar[str] = "multicell"
    user_features: ClassVar[int] = 0  # that a task's ledger adds to the observation
    user_counts: ClassVar[tuple[str, ...]] = ()  # that it adds to `info`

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
    access: str = "noma"
    split: str | float = "paper"
    sic_residual: float = 0.0
    csi_delay: int = 0
    csi_error_db: float = 0.0
    min_rate_bps: float = 0.0
    min_rate_penalty: float = 0.0
    observation: str | Callable[..., Any] = "global"
    reward: str | Callable[..., Any] = "team"

    def __post_init__(self) -> None:
        self._set("cells", checks.integer("cells", self.cells, 1, MAX_CELLS))
        self._set("subchannels", checks.integer("subchannels", self.subchannels, 1, MAX_SUBCHANNELS))
        checks.choice("access", self.access, ("noma", "oma"))
        given: Any = self.users
        counts = [
            checks.integer("users", n, self.places, MAX_CELL_USERS) for n in (given if np.ndim(given) else [given])
        ]
        if np.ndim(given) and len(counts) != self.cells:
            raise ValueError(f"users lists {len(counts)} cells, but cells is {self.cells}")
        self._set("users", counts[0] if len(set(counts)) == 1 else tuple(counts))
        ranges = {"subchannel_hz": (1, 1e12), "circuit_power_w": (1e-9, 1e9), "amplifier_efficiency": (1e-6, 1)}
        self._check_numbers(ranges if self.site_distance_m is None else ranges | {"site_distance_m": (0, 1e8)})
        self._set("coverage", checks.flag("coverage", self.coverage))
        checks.choice("objective", self.objective, ("energy_efficiency", "sum_rate"))
        checks.choice("action_format", self.action_format, actions.FORMATS)
        self._check_realism()
        super().__post_init__()
        if self.allocator is not None and self.action_format != type(self).action_format:
            raise ValueError(f"action_format={self.action_format!r} needs power='agent'")
        if self.split == "agent" and (self.allocator is not None or self.action_format == "discrete"):
            raise ValueError("split='agent' needs power='agent', and the action format 'dict' or 'box'")

    def _check_realism(self) -> None:
        self._set("csi_delay", checks.integer("csi_delay", self.csi_delay, 0, 1000))
        self._check_numbers(
            {"sic_residual": (0, 1), "csi_error_db": (0, 30), "min_rate_bps": (0, 1e15), "min_rate_penalty": (0, 1e15)}
        )
        if self.min_rate_penalty and not self.min_rate_bps:
            raise ValueError("min_rate_penalty needs a min_rate_bps above 0")
        if isinstance(self.split, str):
            checks.choice("split", self.split, ("paper", "weighted", "agent"))
        else:
            self._check_numbers({"split": (0, 1)})
        if self.split == "agent" and self.access == "oma":
            raise ValueError("with access='oma' there is no split for the agents to choose")
        if not callable(self.observation):
            checks.choice("observation", self.observation, ("global", "local"))
        if not callable(self.reward):
            checks.choice("reward", self.reward, ("team", "cell", "difference", "over_greedy"))

    @property
    def places(self) -> int:
        """Users on a link."""
        return 2 if self.access == "noma" else 1

    @cached_property
    def imperfect(self) -> bool:
        """Whether the known gains differ from the true ones."""
        return bool(self.csi_delay or self.csi_error_db)

    @cached_property
    def two_pass(self) -> bool:
        """Whether the rates can differ from those that the known gains and the split's rule predict."""
        return self.imperfect or self.split == "agent"

    @property
    def plain(self) -> bool:
        """Whether a step is no more than a built-in allocator, the team's reward, and independent fading."""
        extras = self.user_features or self.two_pass or self.min_rate_bps or self.fading_correlation
        return bool(self.allocator and self.schedule) and self.reward == "team" and self.channels is None and not extras

    @cached_property
    def cost_per_w(self) -> float:
        """What a task with a ledger charges for a slot's transmit power."""
        return 0.0

    def ledger(self, batch: int) -> Ledger | None:
        return None

    def user_weights(self, features: np.ndarray) -> np.ndarray:
        """`[B, K]`, at most 1, for the weighted split and the allocators, from a ledger's features."""
        return slot.NO_WEIGHTS

    def read_features(self, observations: np.ndarray) -> np.ndarray:
        """A ledger's features `[B, K, user_features]` in checked observations."""
        start, shape = self.cells * self.subchannels * self.total_users, (self.total_users, self.user_features)
        return observations[:, start : start + shape[0] * shape[1]].reshape(len(observations), *shape)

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
        ledger = self.total_users * self.user_features + 1 if self.user_features else 0
        return self.cells * self.subchannels * self.total_users + ledger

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
        return Pairs(self.cell_users, self.subchannels, self.coverage, self.places)

    @cached_property
    def constants(self) -> slot.Constants:
        """What the kernels need. The reward is the sum rate over `idle_w + bill_per_w * transmit power`."""
        efficiency = self.objective == "energy_efficiency"
        idle_w = self.cells * self.circuit_power_w if efficiency else 1.0
        bill_per_w = 1 / self.amplifier_efficiency if efficiency else 0.0
        return self.noise_w, self.subchannel_hz, self.max_power_w, idle_w, bill_per_w, *self.link

    @cached_property
    def link(self) -> link.Link:
        """Where the agents split the power, this stands for their best choice."""
        if self.access == "oma":  # a user paired with itself, with all the power
            return link.FIXED, 1.0, 0.0
        if not isinstance(self.split, str):
            return link.FIXED, self.split, self.sic_residual
        return link.PAPER if self.split == "paper" else link.WEIGHTED, 0.0, self.sic_residual

    @cached_property
    def schedule(self) -> tuple[float, int] | None:
        """The starting watts and the rounds of an allocator that runs inside the kernel, and None for any other."""
        if self.allocator is allocators.equal:
            return self.max_power_w / self.subchannels, 0
        return allocators.dinkelbach_schedule(self) if self.allocator in (None, allocators.dinkelbach) else None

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

    def simulator(self, batch: int, threads: int = 1) -> MultiCellSimulator:
        from noma_envs.multicell.plain import PlainSimulator
        from noma_envs.multicell.simulator import MultiCellSimulator

        return PlainSimulator(self) if batch == 1 and self.plain else MultiCellSimulator(self, batch, threads)


@dataclass(frozen=True, kw_only=True, eq=False)
class PlanningConfig(MultiCellConfig):
    """A task with a ledger. Its observation ends with each user's features and the time left.

    The efficiency allocator would starve users here, so the agents choose the power. `objective` only says what an
    allocator maximises, under the ledger's user weights.
    """

    discount: ClassVar[float] = 0.9
    terminates: ClassVar[bool] = True

    coverage: bool = False
    power: str | allocators.Allocator = "agent"
    action_format: str = "discrete"
    split: str | float = "weighted"
