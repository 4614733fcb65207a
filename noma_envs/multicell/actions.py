"""The action formats: their spaces, and the way between an action and (pairs, watts)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.jit import formula, kernel
from noma_envs.multicell.pairs import check_range, pair_index

if TYPE_CHECKING:
    from noma_envs.multicell.config import MultiCellConfig

DECADES = 2.5  # of power, per unit of action
LEVELS = 10
LEVEL_ACTIONS = np.linspace(-1, 1, LEVELS, dtype=np.float32)
LEVEL_SHARES = np.where(LEVEL_ACTIONS > -1, 10 ** (DECADES * (LEVEL_ACTIONS - 1)), np.float32(0))  # of the budget

_LEAST_ON = np.nextafter(np.float32(-1), np.float32(0))


class Controls:
    """Pairs alone, for an allocator to add power to. The subclasses carry power too.

    `lead` is an action's leading axes: none for a single environment. Decoded arrays are always `[B, M, N]`.
    """

    choices_per_pair = 1

    def __init__(self, config: MultiCellConfig) -> None:
        self.pairs, self.max_power_w = config.pairs, config.max_power_w
        self.links = config.cells * config.subchannels
        self.batched = (-1, config.cells, config.subchannels)
        self.limits = config.pairs.counts * self.choices_per_pair
        self.link_limits = np.repeat(self.limits, config.subchannels)
        self.with_split = config.split == "agent"
        self.continuous = ("power", "split") if self.with_split else ("power",)
        self.padded = len(set(config.cell_users)) > 1

    def space(self) -> spaces.Space:
        return spaces.MultiDiscrete(self.link_limits)

    def decode(self, action: Any, lead: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | None]:
        """Check an action, and return fresh pairs, before repair, and watts."""
        return self._indices("action", action, lead), None

    def shares(self, action: Any, lead: tuple[int, ...]) -> np.ndarray:
        """With `split="agent"`: the strong users' shares in an action that `decode` has taken."""
        values = self._split_values(action, lead).reshape(self.batched)
        if np.isnan(values).any():
            raise ValueError("the split action holds a NaN")
        return np.ascontiguousarray(np.clip(values, -1, 1) / 2 + np.float32(0.5))

    def _split_values(self, action: Any, lead: tuple[int, ...]) -> np.ndarray:
        return checks.array("action['split']", action["split"], (*lead, self.links), np.float32)

    def _continuous(self, power_w: np.ndarray, shares: Any) -> list[np.ndarray]:
        levels = self._levels(power_w)
        return [levels, (2 * shares - 1).reshape(levels.shape)] if self.with_split else [levels]

    def encode(self, pairs: np.ndarray, power_w: Any, shares: Any = None) -> Any:
        """The batch of actions nearest to checked pairs, watts and, with `split="agent"`, strong users' shares."""
        return pairs.reshape(len(pairs), self.links)

    def agent_space(self) -> spaces.Space:
        return spaces.Discrete(int(self.limits.max()))

    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        """The central action from the agents' padded ones."""
        if not self.padded:
            return actions
        values = checks.array("the agents' actions", actions, (*lead, self.links), np.int64)
        check_range("action", values.reshape(self.batched), np.full_like(self.limits, self.limits.max()))
        return values % self.link_limits

    def _indices(self, name: str, action: Any, lead: tuple[int, ...]) -> np.ndarray:
        values = checks.array(name, action, (*lead, self.links), np.int64).reshape(self.batched)
        check_range(name, values, self.limits)
        return values

    def _watts(self, levels: np.ndarray) -> np.ndarray:
        if not _to_watts(levels, self.max_power_w):
            raise ValueError("the power action holds a NaN")
        return levels

    def _levels(self, power_w: np.ndarray) -> np.ndarray:
        """The inverse of `_watts`. Under half the least power that an action can ask for, a link goes off."""
        share = power_w.reshape(len(power_w), self.links) / np.float32(self.max_power_w)
        levels = np.clip(1 + np.log10(np.maximum(share, 1e-30)) / DECADES, _LEAST_ON, 1)
        return np.where(share < 0.5 * 10 ** (-2 * DECADES), np.float32(-1), levels)


class DictControls(Controls):
    def space(self) -> spaces.Space:
        return spaces.Dict(
            {"pair": super().space()} | {key: spaces.Box(-1, 1, (self.links,), np.float32) for key in self.continuous}
        )

    def decode(self, action: Any, lead: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        self._check_keys(action)
        levels = checks.array("action['power']", action["power"], (*lead, self.links), np.float32)
        return self._indices("action['pair']", action["pair"], lead), self._watts(levels.reshape(self.batched))

    def encode(self, pairs: np.ndarray, power_w: Any, shares: Any = None) -> Any:
        return {
            "pair": super().encode(pairs, None),
            **dict(zip(self.continuous, self._continuous(power_w, shares), strict=True)),
        }

    def agent_space(self) -> spaces.Space:
        return spaces.Dict(
            {"pair": super().agent_space()} | {key: spaces.Box(-1, 1, (1,), np.float32) for key in self.continuous}
        )

    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        self._check_keys(actions)
        joint = {"pair": super().join(actions["pair"], lead)}
        for key in self.continuous:
            joint[key] = checks.array(f"the agents' {key} actions", actions[key], (*lead, self.links, 1), np.float32)[
                ..., 0
            ]
        return joint

    def _check_keys(self, action: Any) -> None:
        keys = ["pair", *self.continuous]
        if not isinstance(action, Mapping):
            raise TypeError(f"the action must be a dict with the keys {keys}, not {type(action).__name__}")
        if action.keys() != set(keys):
            raise ValueError(f"the action must have the keys {keys}, not {list(action)}")


class DiscreteControls(Controls):
    """`pair * 10 + level` for each link."""

    choices_per_pair = LEVELS

    def decode(self, action: Any, lead: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        pairs = self._indices("action", action, lead)
        power_w = np.empty(pairs.shape, np.float32)
        _read_discrete(pairs, LEVEL_SHARES, self.max_power_w, power_w)
        return pairs, power_w

    def encode(self, pairs: np.ndarray, power_w: Any, shares: Any = None) -> Any:
        levels = np.rint((self._levels(power_w) + 1) * (LEVELS - 1) / 2).astype(np.int64)
        return super().encode(pairs, None) * LEVELS + levels


class BoxControls(Controls):
    """For each link, a score for each of its cell's users then the power, then any split. The top two are paired."""

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        sizes = np.repeat(config.pairs.sizes, config.subchannels)
        extra = len(self.continuous)
        self.starts = np.cumsum(sizes + extra) - sizes - extra
        self.power_columns = self.starts + sizes
        self.size = int(self.power_columns[-1]) + extra
        self.real = np.arange(sizes.max() + extra) < sizes[:, None]  # [agents, padded width]
        self.real[:, -extra:] = True

    def _split_values(self, action: Any, lead: tuple[int, ...]) -> np.ndarray:
        return np.asarray(action, np.float32)[..., self.power_columns + 1]

    def space(self) -> spaces.Space:
        return spaces.Box(-1, 1, (self.size,), np.float32)

    def decode(self, action: Any, lead: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        values = checks.array("action", action, (*lead, self.size), np.float32).reshape(-1, self.size)
        shape = (len(values), *self.pairs.shape)
        pairs, levels = np.empty(shape, np.int64), np.empty(shape, np.float32)
        if not _read_box(values, self.pairs.sizes, self.pairs.places, len(self.continuous), pairs, levels):
            raise ValueError("the action holds a NaN")
        return pairs, self._watts(levels)

    def encode(self, pairs: np.ndarray, power_w: Any, shares: Any = None) -> Any:
        cells = np.arange(self.pairs.shape[0])[:, None]
        chosen = self.pairs.users[cells, pairs] - self.pairs.first_user[cells, None]
        columns = chosen.reshape(len(pairs), self.links, 2) + self.starts[:, None]
        action = np.full((len(pairs), self.size), -1, np.float32)
        np.put_along_axis(action, columns.reshape(len(pairs), 2 * self.links), 1, axis=1)
        for offset, values in enumerate(self._continuous(power_w, shares)):
            action[:, self.power_columns + offset] = values
        return action

    def agent_space(self) -> spaces.Space:
        return spaces.Box(-1, 1, self.real.shape[1:], np.float32)

    def join(self, actions: Any, lead: tuple[int, ...]) -> Any:
        return checks.array("the agents' actions", actions, (*lead, *self.real.shape), np.float32)[..., self.real]


class WattsControls(DictControls):
    """As "dict", with the power in plain watts. Solvers play it, so that no action's range limits a reference."""

    def space(self) -> spaces.Space:
        return spaces.Dict({**super().space(), "power": spaces.Box(0, self.max_power_w, (self.links,), np.float32)})

    def agent_space(self) -> spaces.Space:
        return spaces.Dict({**super().agent_space(), "power": spaces.Box(0, self.max_power_w, (1,), np.float32)})

    def _watts(self, levels: np.ndarray) -> np.ndarray:
        if np.isnan(levels).any():
            raise ValueError("the power action holds a NaN")
        watts = levels.clip(0, self.max_power_w)
        return watts * (self.max_power_w / np.maximum(watts.sum(axis=2, keepdims=True), self.max_power_w))

    def _levels(self, power_w: np.ndarray) -> np.ndarray:
        return power_w.reshape(len(power_w), self.links)


FORMATS: dict[str, type[Controls]] = {
    "dict": DictControls,
    "box": BoxControls,
    "discrete": DiscreteControls,
    "watts": WattsControls,
}


@kernel
def _to_watts(levels: np.ndarray, max_power_w: float) -> bool:
    """In place: a in (-1, 1] asks for max_power_w 10^(2.5 (a - 1)), and a cell over its budget is scaled down."""
    batch, cells, subchannels = levels.shape
    nepers = np.float32(DECADES * np.log(10.0))
    for b in range(batch):
        for m in range(cells):
            for n in range(subchannels):
                level = levels[b, m, n]
                if np.isnan(level):
                    return False
                levels[b, m, n] = np.exp(nepers * min(level - np.float32(1), np.float32(0))) if level > -1 else 0
            _grant(levels, b, m, max_power_w)
    return True


@formula
def _grant(shares: np.ndarray, b: int, m: int, max_power_w: float) -> None:
    """Turn the shares of its budget that a cell asks for into watts."""
    asked = 0.0
    for n in range(shares.shape[2]):
        asked += shares[b, m, n]
    for n in range(shares.shape[2]):
        shares[b, m, n] *= max_power_w / max(asked, 1.0)


@kernel
def _read_discrete(values: np.ndarray, level_shares: np.ndarray, max_power_w: float, power_w: np.ndarray) -> None:
    """`values` become the pairs."""
    batch, cells, subchannels = values.shape
    for b in range(batch):
        for m in range(cells):
            for n in range(subchannels):
                power_w[b, m, n] = level_shares[values[b, m, n] % LEVELS]
                values[b, m, n] //= LEVELS
            _grant(power_w, b, m, max_power_w)


@kernel
def _read_box(
    values: np.ndarray, sizes: np.ndarray, places: int, extra: int, pairs: np.ndarray, levels: np.ndarray
) -> bool:
    """Scores are clipped to [-1, 1], and the lower index wins a tie."""
    batch, cells, subchannels = pairs.shape
    for b in range(batch):
        at = 0
        for m in range(cells):
            for n in range(subchannels):
                best, second, best_score, second_score = 0, 0, -2.0, -2.0
                for k in range(sizes[m]):
                    if np.isnan(values[b, at + k]):
                        return False
                    score = min(max(values[b, at + k], -1.0), 1.0)
                    if score > best_score:
                        best, second, best_score, second_score = k, best, score, best_score
                    elif score > second_score:
                        second, second_score = k, score
                pairs[b, m, n] = pair_index(min(best, second), max(best, second), sizes[m]) if places == 2 else best
                levels[b, m, n] = values[b, at + sizes[m]]
                at += sizes[m] + extra
    return True
