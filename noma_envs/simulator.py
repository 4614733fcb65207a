"""The episode logic of a batch of environments. A task's subclass adds its physics."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded

from noma_envs import checks
from noma_envs.config import MAX_BATCH_VALUES, TaskConfig
from noma_envs.jit import small_kernel
from noma_envs.radio import streams
from noma_envs.radio.channel import Channel, ReplayedChannel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

C = TypeVar("C", bound=TaskConfig)
Info = dict[str, np.ndarray]


class NeedsReset(ResetNeeded, ValueError):
    """No episode is running."""


class Simulator(ABC, Generic[C]):
    """`batch` environments in plain arrays. A single environment is a batch of one.

    A call that raises leaves every array as it was.
    """

    def __init__(self, config: C, batch: int, threads: int) -> None:
        if batch * config.observation_size > MAX_BATCH_VALUES:
            raise ValueError(
                f"the batch is too large: {batch:,} environments of {config.observation_size:,} values each is over "
                f"the limit of {MAX_BATCH_VALUES:,}"
            )
        self.config, self.batch, self.threads = config, batch, min(threads, batch)
        self.episode_length = config.episode_length
        self.started = False
        self.everyone = np.ones(batch, bool)
        self.nobody = ~self.everyone
        self.keys = np.zeros((batch, 4), np.uint64)
        self.slots = np.zeros(batch, np.int64)  # played in the running episode, or -1 once it has ended
        self.totals = np.zeros((batch, 3))
        self.channel: Channel
        if config.channels is None:
            self.channel = self.model_channel()
        else:
            self.channel = ReplayedChannel(
                config.channels.reshape(len(config.channels), -1, *config.gain_shape[-2:]), batch
            )
        self.last_info: Info = {}

    @abstractmethod
    def model_channel(self) -> Channel: ...

    @abstractmethod
    def check(self, action: Any, lead: tuple[int, ...]) -> Any:
        """Validate `action`, whose leading axes are `lead`, and return it in the form that `play` takes."""

    @abstractmethod
    def play(self, decision: Any) -> tuple[np.ndarray, Info]:
        """This slot's rewards and info. Changes nothing."""

    @abstractmethod
    def observe(self) -> np.ndarray:
        """Fresh observations `[B, size]`."""

    @abstractmethod
    def blank_info(self) -> Info:
        """Zeros with the keys, shapes and dtypes of a step's info."""

    @abstractmethod
    def draw(self, figure: Figure, index: int) -> None:
        """Draw the slot that one environment has just played."""

    def reset(self, seeds: Sequence[int | None], mask: np.ndarray, options: dict[str, Any] | None) -> None:
        """Begin new episodes where `mask`. An environment with no seed moves on to its next episode.

        With `channels=`, `options["start_slot"]` says where in the trace to begin, for all or for each.
        """
        if not self.started and not mask.all():
            raise NeedsReset("reset every environment once before using reset_mask")
        keys = self.keys.copy()
        for b, seed in enumerate(seeds):
            if seed is not None and mask[b]:
                keys[b] = streams.key(checks.integer("seed", seed, 0))
        start = None
        if isinstance(self.channel, ReplayedChannel):
            start = np.where(keys[:, 3] == 0, 0, self.channel.slots)
            if options and "start_slot" in options:
                shape = (self.batch,) if np.ndim(options["start_slot"]) else ()
                start = checks.array("start_slot", options["start_slot"], shape, np.int64)
        self.restart(mask, keys, start)
        partial = self.started and mask is not self.everyone
        self.last_info, self.started = self.blanked(self.last_info, mask) if partial else self.blank_info(), True

    def restart(self, mask: np.ndarray, keys: np.ndarray | None = None, start: np.ndarray | None = None) -> None:
        """Move on to the episode after the one that `keys` name, by default the running one."""
        keys = (self.keys if keys is None else keys).copy()
        keys[:, 3] += mask
        self.begin(keys, mask, start)
        self.keys, self.slots[mask] = keys, 0

    def begin(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        self.channel.restart(keys, mask, start)

    def advance(self, mask: np.ndarray) -> None:
        self.channel.advance(mask)

    def step(self, action: Any, lead: tuple[int, ...], mask: np.ndarray) -> tuple[np.ndarray, Info, np.ndarray]:
        """Play one slot in the environments of `mask`. Returns rewards, info, and which episodes have ended."""
        if not self.started:
            raise NeedsReset("call reset() before step()")
        rewards, info = self.play(self.check(action, lead))
        ended = self.nobody.copy()
        if not tally(mask, rewards, info["sum_rate_bps"], self.episode_length, self.slots, self.totals, ended):
            raise NeedsReset("the episode has ended: call reset() before step()")
        self.advance(mask)
        self.last_info = info
        return rewards, info, ended

    @staticmethod
    def blanked(info: Info, mask: np.ndarray) -> Info:
        """A copy of `info` with zeros in the rows of `mask`."""
        copy = {key: value.copy() for key, value in info.items()}
        for value in copy.values():
            value[mask] = 0
        return copy

    def scene(self, index: int) -> tuple[np.ndarray | None, Info]:
        """One environment's user positions and last info."""
        positions_m = self.channel.positions_m
        info = {key: value[index] for key, value in self.last_info.items()}
        return None if positions_m is None else positions_m[index], info

    def gains(self) -> np.ndarray:
        if not self.started:
            raise NeedsReset("call reset() before reading the gains")
        return self.channel.gains.reshape(self.batch, *self.config.gain_shape).copy()

    def episode_totals(self) -> Info:
        """Of the running episode or, until its first step, of the one before."""
        slots, reward, rate_bps = self.totals.T.copy()
        return {"slots": slots.astype(np.int64), "reward": reward, "mean_sum_rate_bps": rate_bps / np.maximum(slots, 1)}


@small_kernel
def tally(
    mask: np.ndarray,
    rewards: np.ndarray,
    sum_rates_bps: np.ndarray,
    length: int,
    slots: np.ndarray,
    totals: np.ndarray,
    ended: np.ndarray,
) -> bool:
    """Count a played slot. Returns False, and counts nothing, if one of the episodes was already over."""
    for b in range(len(mask)):
        if mask[b] and slots[b] < 0:
            return False
    for b in range(len(mask)):
        if mask[b]:
            running = slots[b] > 0
            slots[b] += 1
            totals[b, 0] = slots[b]
            totals[b, 1] = running * totals[b, 1] + rewards[b]
            totals[b, 2] = running * totals[b, 2] + sum_rates_bps[b]
            if slots[b] >= length:
                ended[b] = True
                slots[b] = -1
    return True
