"""Which user owns each subcarrier."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from noma_envs._kernels import streams
from noma_envs.jit import kernel
from noma_envs.part import Part, Slot, State


@dataclass(frozen=True, kw_only=True)
class Owners(Part):
    """The state `owners` `[B, J]` is dealt anew for each episode, unless the keyword fixes it."""

    discount = 0.0
    guarded = False

    owners: Any = None

    def __post_init__(self) -> None:
        if np.ndim(self.owners) == 1:
            self._set("owners", tuple(np.asarray(self.owners).tolist()))

    def reset(self, state: State, slot: Slot) -> None:
        state.owners = np.zeros((slot.batch, slot.config.subchannels), np.int64)
        if self.owners is not None:
            state.owners[:] = self.owners
            return
        states = np.empty((slot.batch, 4), np.uint64)
        streams.open_streams(slot.keys, streams.OWNERS, np.ones(slot.batch, bool), states)
        _deal(states, slot.config.total_users, state.owners)

    def before(self, state: State, slot: Slot) -> None:
        slot.plan = state.owners


@kernel
def _deal(states: np.ndarray, users: int, owners: np.ndarray) -> None:
    """Deal the subcarriers as evenly as possible. Who gets one more is random too."""
    subcarriers = owners.shape[1]
    bits, turn = streams.bit_buffer(users + subcarriers), np.zeros(users, np.int64)
    for b in range(len(owners)):
        streams.fill(states, b, bits)
        for k in range(users):  # Fisher and Yates's shuffle, twice
            place = np.int64(bits[k]) * (k + 1) >> 32
            turn[k] = turn[place]
            turn[place] = k
        for j in range(subcarriers):
            place = np.int64(bits[users + j]) * (j + 1) >> 32
            owners[b, j] = owners[b, place]
            owners[b, place] = turn[j % users]
