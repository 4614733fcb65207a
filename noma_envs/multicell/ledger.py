"""What a task remembers from slot to slot, and how it turns rates into rewards."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Ledger(ABC):
    """A task's state for each user. It observes as `[B, K, config.user_features]`, within [-8, 8]."""

    state: Any

    @abstractmethod
    def restart(self, keys: np.ndarray, mask: np.ndarray, length: int) -> None:
        """Begin the episodes that `keys` name, of `length` slots, in the environments of `mask`."""

    @abstractmethod
    def settle(
        self, user_rates_bps: np.ndarray, slots: np.ndarray, length: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Any]:
        """Each user's reward `[B, K]`, entries for `info`, and the next `state`, for episodes that have played `slots`.

        It changes nothing, so it also serves to ask what another action would have earned.
        """

    @abstractmethod
    def features(self) -> np.ndarray: ...
