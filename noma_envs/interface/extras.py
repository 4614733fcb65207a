"""The actions that parts add, in whatever kind of space the task's own action has.

A Dict gains a key for each. A Box or a MultiDiscrete gains their values at its end, in the order of the parts. In a
MultiDiscrete, a value from -1 to 1 is one of the part's `levels`. In a Box, the choices divide [-1, 1] evenly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from noma_envs import checks
from noma_envs.interface.controls import Controls, Lead, check_keys, choice_counts, number_type
from noma_envs.part import Per


class Extra(NamedTuple):
    per: Per
    levels: int
    owners: int  # networks, cells, links, or seats

    @property
    def choices(self) -> int:
        return self.per.choices or self.levels


class Extension:
    """A space with `counts[name]` more values for each extra. `lead` covers all axes before the space's own."""

    def __init__(self, base: Any, extras: dict[str, Extra], counts: dict[str, int]) -> None:
        self.base, self.extras, self.counts = base, extras, counts
        self.keyed = isinstance(base, spaces.Dict)
        if self.keyed and (taken := extras.keys() & base.keys()):
            raise ValueError(f"a part's action cannot be named {min(taken)!r}, which the task's own action has")
        self.width = 0 if self.keyed else int(np.prod(base.shape))

    def is_continuous(self, name: str) -> bool:
        return self.extras[name].per.choices is None if self.keyed else isinstance(self.base, spaces.Box)

    def space(self) -> spaces.Space:
        added: dict[str, Any] = {
            name: spaces.Box(-1, 1, (count,), np.float32)
            if self.is_continuous(name)
            else spaces.MultiDiscrete([self.extras[name].choices] * count)
            for name, count in self.counts.items()
        }
        if self.keyed:
            return spaces.Dict({**self.base, **added})
        if isinstance(self.base, spaces.Box):
            ones = np.ones(sum(self.counts.values()), np.float32)
            return spaces.Box(np.append(self.base.low, -ones), np.append(self.base.high, ones))
        return spaces.MultiDiscrete(np.concatenate([choice_counts(one) for one in (self.base, *added.values())]))

    def apart(self, action: Any, lead: Lead) -> tuple[Any, dict[str, np.ndarray]]:
        """The task's own action, and each extra's raw values `[*lead, count]`."""
        if self.keyed:
            check_keys(action, [*self.base, *self.extras])
            return {key: action[key] for key in self.base}, {
                name: checks.array(
                    f"action[{name!r}]",
                    action[name],
                    (*lead, count),
                    np.float32 if self.is_continuous(name) else np.int64,
                )
                for name, count in self.counts.items()
            }
        ends = np.cumsum([self.width, *self.counts.values()])
        values = checks.array("action", action, (*lead, int(ends[-1])), number_type(self.base))
        own, *added = np.split(values, ends[:-1], axis=-1)
        return own.reshape((*lead, *self.base.shape)), dict(zip(self.counts, added))

    def together(self, own: Any, added: dict[str, np.ndarray]) -> Any:
        return {**own, **added} if self.keyed else np.concatenate([own, *added.values()], axis=-1)


class WithExtras(Controls):
    """A task's format with its parts' actions. `read` also returns their values, `[B, owners, *shape]` by name.

    Args:
        deciders: For a kind of owner, the agent `[owners]` that decides for each. The other agents' values are padding.
    """

    def __init__(
        self, inner: Controls, extras: dict[str, Extra], agents: int, deciders: Callable[[str], np.ndarray]
    ) -> None:
        self.inner, self.extras, self.agents = inner, extras, agents
        self.sources: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # each central value's agent and column
        for name, extra in extras.items():
            agent = deciders(extra.per.owner).repeat(extra.per.size)
            self.sources[name] = agent, np.arange(len(agent)) - np.searchsorted(agent, agent)
        counts = {name: extra.owners * extra.per.size for name, extra in extras.items()}
        self.central = Extension(inner.space(), extras, counts)
        widths = {name: int(column.max()) + 1 for name, (_, column) in self.sources.items()}
        self.own = Extension(inner.agent_space(), extras, widths)

    def space(self) -> spaces.Space:
        return self.central.space()

    def agent_space(self) -> spaces.Space:
        return self.own.space()

    def read(self, action: Any, lead: Lead) -> tuple[Any, dict[str, np.ndarray]]:
        own, added = self.central.apart(action, lead)
        return self.inner.read(own, lead), {name: self._meaning(name, raw) for name, raw in added.items()}

    def join(self, actions: Any, lead: Lead) -> Any:
        own, added = self.own.apart(actions, (*lead, self.agents))
        decided = {name: raw[(..., *self.sources[name])] for name, raw in added.items()}
        return self.central.together(self.inner.join(own, lead), decided)

    def masks(self, roster: np.ndarray) -> np.ndarray | None:
        if self.own.keyed or (masks := self.inner.masks(roster)) is None:
            return None
        return np.pad(
            masks, ((0, 0), (0, 0), (0, spaces.flatdim(self.agent_space()) - masks.shape[2])), constant_values=True
        )

    def with_neutral_extras(self, own: Any, batch: int) -> Any:
        """A batch of the task's own actions, with 0 or the first choice for every extra."""
        added = {}
        for name, count in self.central.counts.items():
            extra = self.extras[name]
            if self.central.is_continuous(name):
                added[name] = np.full((batch, count), -1 if extra.per.choices else 0, np.float32)
            else:
                added[name] = np.full((batch, count), 0 if extra.per.choices else extra.levels // 2)
        return self.central.together(own, added)

    def _meaning(self, name: str, raw: np.ndarray) -> np.ndarray:
        extra = self.extras[name]
        raw = raw.reshape(-1, extra.owners, *extra.per.shape)
        if self.central.is_continuous(name):
            if np.isnan(raw).any():
                raise ValueError(f"the action {name!r} holds a NaN")
            values = raw.clip(-1, 1).astype(np.float64)
            if extra.per.choices:
                return np.minimum((values + 1) / 2 * extra.choices, extra.choices - 1).astype(np.int64)
            return values
        if not 0 <= raw.min() <= raw.max() < extra.choices:
            raise ValueError(f"the action {name!r} is out of range: it takes 0 to {extra.choices - 1}")
        return raw if extra.per.choices else np.linspace(-1, 1, extra.levels)[raw]
