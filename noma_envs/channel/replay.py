"""Playing a user's own gains."""

import numpy as np

from noma_envs.channel.model import Channel
from noma_envs.scenario.settings import Scenario


class ReplayedChannel(Channel):
    """A trace `[T, M, N, K]`, wrapping round. A restart goes on from the current slot, or from 0 if it is seeded."""

    def __init__(self, scenario: Scenario, trace: np.ndarray, batch: int) -> None:
        super().__init__(scenario, batch)
        self.trace = trace
        self.slots = np.zeros(batch, np.int64)
        self.gains = trace[self.slots]

    @property
    def mean_gains(self) -> np.ndarray:
        """A trace does not say what is fading, so this is the slot's mean over the bands."""
        return self.gains.mean(axis=2)

    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        if start is None:
            start = np.where(keys[:, 3] == 1, 0, self.slots)
        self.slots = np.where(mask, start % len(self.trace), self.slots)
        self.gains = self.trace.take(self.slots, axis=0)

    def advance(self, mask: np.ndarray) -> None:
        self.slots = (self.slots + mask) % len(self.trace)
        self.gains = self.trace.take(self.slots, axis=0)
