"""Allocators choose each link's power when the agents choose only pairs."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import numpy as np

from noma_envs import checks
from noma_envs.multicell import slot

if TYPE_CHECKING:
    from noma_envs.multicell.config import MultiCellConfig

# allocator(gains[B, M, N, K], pairs[B, M, N], config, weights=None) -> watts[B, M, N]. If it has a method
# `prepare(config)`, that is called as the environment is made, and may refuse the config.
Allocator = Callable[..., Any]

ENTRY_POINTS = "noma_envs.allocators"
BUDGET_SLACK = 1e-4  # relative; float32 sums over a cell's links


def equal(gains: Any, pairs: Any, config: MultiCellConfig, weights: Any = None) -> np.ndarray:
    """The whole budget, evenly."""
    return np.full((len(pairs), *config.pairs.shape), config.max_power_w / config.subchannels, np.float32)


def dinkelbach(gains: Any, pairs: Any, config: MultiCellConfig, weights: Any = None) -> np.ndarray:
    """A local optimum of the objective for the given pairs, with users weighted by `weights[B, K]` if given."""
    gains = config.checked_gains(gains)
    pairs = config.pairs.checked(pairs, len(gains))
    start_w, rounds = dinkelbach_schedule(config)
    power_w = np.full(pairs.shape, start_w, np.float32)
    weights = checked_weights(config, weights, len(gains))
    slot.run(gains, pairs, config.pairs.users, config.constants, power_w, rounds, weights)
    return power_w


def dinkelbach_schedule(config: MultiCellConfig) -> tuple[float, int]:
    """Every link's starting watts, and the number of rounds. Both are part of a task's id.

    Starting low lets the links that suffer most from interference stay off. A budget that may bind settles more slowly.
    """
    tight = config.objective == "sum_rate" or config.max_power_w < config.circuit_power_w * config.amplifier_efficiency
    return 0.1 * config.typical_w, 16 if tight else 5


def checked_weights(config: MultiCellConfig, weights: Any, batch: int) -> np.ndarray:
    """User weights `[B, K]`, scaled to at most 1, which changes no best choice."""
    if weights is None:
        return slot.NO_WEIGHTS
    values = checks.non_negative("weights", weights, (batch, config.total_users), 1e30)
    return values / np.maximum(values.max(axis=1, keepdims=True), np.float32(1e-30))


def checked_power(name: str, config: MultiCellConfig, power_w: Any, batch: int) -> np.ndarray:
    """A float32 copy of link powers `[B, M, N]` that keep to the budget."""
    values = checks.non_negative(name, power_w, (batch, *config.pairs.shape), np.inf)
    spent_w = values.sum(axis=2).max(initial=0)
    if spent_w > config.max_power_w * (1 + BUDGET_SLACK):
        raise ValueError(
            f"{name} break the budget: a cell spends {spent_w:g} W, and max_power_w is {config.max_power_w:g}"
        )
    return values


def resolve(config: MultiCellConfig) -> Allocator | None:
    """The allocator that `config.power` names, or None for "agent"."""
    known: dict[str, Allocator | None] = {"dinkelbach": dinkelbach, "equal": equal, "agent": None}
    allocator: Any = config.power
    if isinstance(allocator, str):
        if allocator in known:
            return known[allocator]
        plugins = entry_points(group=ENTRY_POINTS)
        checks.choice("power", allocator, [*known, *sorted(plugins.names)])
        allocator = plugins[allocator].load()
    if not callable(allocator):
        raise TypeError(f"power must be a name or a callable allocator, not {allocator!r}")
    if hasattr(allocator, "prepare"):
        allocator.prepare(config)
    return allocator
