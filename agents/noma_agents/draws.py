"""Random numbers for policies that sample.

While the protocol plays, each number depends on the policy's seed, the episode, the slot and its place among the slot's
draws. It does not depend on the observation, on the other episodes of the batch, or on what was played before.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from noma_envs import checks


class _Slot(NamedTuple):
    keys: np.ndarray  # [episodes], of each episode and this slot
    used: np.ndarray  # [episodes], how many numbers each has given in this slot
    reseed: Callable[[int], None] | None  # of the policy's other generators


_PLAYING: ContextVar[_Slot | None] = ContextVar("playing", default=None)


class Draws:
    """A policy's source of random numbers. Outside the protocol it is an ordinary seeded generator."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(checks.integer("seed", seed, 0))
        self.key = np.random.SeedSequence(seed).generate_state(1, np.uint64)

    def uniform(self, rows: int, *shape: int) -> np.ndarray:
        """Numbers `[rows, *shape]` in [0, 1), where `rows` counts the observations or views that `predict` got."""
        slot = _PLAYING.get()
        if slot is None:
            return self.rng.random((rows, *shape))
        if rows % len(slot.keys):
            raise ValueError(f"draw a row for each observation: {rows} rows do not fit {len(slot.keys)} episodes")
        count = rows // len(slot.keys) * math.prod(shape)
        places = slot.used[:, None] + np.arange(count, dtype=np.uint64)
        slot.used[:] += np.uint64(count)
        bits = _split_mix(_split_mix(slot.keys, self.key)[:, None], places)
        return ((bits >> np.uint64(11)) * 2.0**-53).reshape(rows, *shape)

    def integers(self, counts: int | np.ndarray, rows: int, *shape: int) -> np.ndarray:
        """Integers `[rows, *shape]` from 0 to below `counts`, which broadcasts."""
        return (self.uniform(rows, *shape) * counts).astype(np.int64)


@contextmanager
def playing(episode_seeds: Sequence[int], slot: int, reseed: Callable[[int], None] | None = None) -> Iterator[None]:
    """Within this, every `Draws` gives the numbers of one slot of these episodes. `reseed` gets a seed for the slot."""
    keys = _split_mix(_split_mix(np.zeros(1, np.uint64), np.array(episode_seeds, np.uint64)), np.array([slot], "u8"))
    if reseed:
        reseed(int(keys[0]))
    with _within(_Slot(keys, np.zeros_like(keys), reseed)):
        yield


@contextmanager
def only_row(row: int, rows: int) -> Iterator[None]:
    """Within this, the numbers are those of the episode that one row of a batch belongs to."""
    slot = _PLAYING.get()
    if slot is not None:
        episode = row * len(slot.keys) // rows
        if slot.reseed:
            slot.reseed(int(slot.keys[episode]) + 0x85EBCA6B * (row - episode * rows // len(slot.keys)))
        slot = _Slot(slot.keys[episode : episode + 1], slot.used[episode : episode + 1], slot.reseed)
    with _within(slot):
        yield


@contextmanager
def _within(slot: _Slot | None) -> Iterator[None]:
    token = _PLAYING.set(slot)
    try:
        yield
    finally:
        _PLAYING.reset(token)


def _split_mix(seeds: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The output at `places` of SplitMix64 streams (Steele, Lea and Flood, 2014), which needs no earlier output."""
    word = seeds + (places + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)
