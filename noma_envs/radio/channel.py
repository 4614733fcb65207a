"""The gains of a batch of environments from slot to slot, drawn from the model or replayed."""

from typing import Protocol

import numpy as np

from noma_envs.config import TaskConfig
from noma_envs.radio import fading, streams
from noma_envs.radio.propagation import drop_users
from noma_envs.threads import spread


class Channel(Protocol):
    gains: np.ndarray  # [B, sites, bands, users], float32, of the slot about to be played
    positions_m: np.ndarray | None  # [B, users, 2]

    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        """Begin the episodes that `keys` name, in the environments of `mask`. A trace may `start` elsewhere."""

    def advance(self, mask: np.ndarray) -> None:
        """Move the environments of `mask` to their next slot."""


class ModelChannel:
    """Path loss, shadowing and Rayleigh fading that is independent across sites, bands and users."""

    def __init__(
        self, config: TaskConfig, batch: int, threads: int, sites_m: np.ndarray, home: np.ndarray, bands: int
    ) -> None:
        self.threads, self.sites_m, self.home = threads, sites_m, home
        self.constants = (
            config.min_distance_m,
            config.cell_radius_m,
            config.path_loss_exponent,
            config.path_loss_1m_db,
            config.shadowing_db,
        )
        self.correlation = config.fading_correlation
        self.streams = np.zeros((batch, 4), np.uint64)
        self.positions_m: np.ndarray | None = np.zeros((batch, len(home), 2))
        self.gains = np.zeros((batch, len(sites_m), bands, len(home)), np.float32)
        self.mean_gains = np.zeros_like(self.gains)
        self.taps = np.zeros((batch, 2, self.tap_count()), np.float32)

    def tap_count(self) -> int:
        return self.gains[0].size if self.correlation else 0

    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        assert self.positions_m is not None
        streams.open_streams(keys, streams.CHANNEL, mask, self.streams)
        spread(drop_users, self.threads)(
            self.streams, mask, self.sites_m, self.home, self.constants, self.positions_m, self.mean_gains
        )
        self.fade(mask, 0.0)

    def advance(self, mask: np.ndarray) -> None:
        self.fade(mask, self.correlation)

    def fade(self, mask: np.ndarray, correlation: float) -> None:
        if self.correlation:
            spread(fading.fade_in_time, self.threads)(
                self.streams, mask, correlation, self.taps, self.mean_gains, self.gains
            )
        else:
            spread(fading.fade_independently, self.threads)(self.streams, mask, self.mean_gains, self.gains)


class WidebandChannel(ModelChannel):
    """One site, whose subcarriers fade together as far as the delay spread allows."""

    def __init__(
        self, config: TaskConfig, batch: int, threads: int, users: int, subcarriers: int, delay_spread_s: float
    ) -> None:
        self.modes = fading.frequency_modes(subcarriers, config.band_hz, delay_spread_s)
        super().__init__(config, batch, threads, np.zeros((1, 2)), np.zeros(users, np.int64), subcarriers)
        self.mean_gains = self.mean_gains[:, :, :1].copy()

    def tap_count(self) -> int:
        return self.modes.shape[1] * len(self.home)

    def fade(self, mask: np.ndarray, correlation: float) -> None:
        spread(fading.fade_in_time_and_frequency, self.threads)(
            self.streams, mask, correlation, self.modes, self.taps, self.mean_gains, self.gains
        )


class ReplayedChannel:
    """A user's trace `[T, sites, bands, users]`, wrapping round. A restart goes on from the current slot."""

    positions_m: np.ndarray | None = None

    def __init__(self, trace: np.ndarray, batch: int) -> None:
        self.trace = trace
        self.slots = np.zeros(batch, np.int64)
        self.gains = trace[self.slots]

    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        if start is not None:
            self.slots = np.where(mask, start % len(self.trace), self.slots)
        self.gains = self.trace.take(self.slots, axis=0)

    def advance(self, mask: np.ndarray) -> None:
        self.slots = (self.slots + mask) % len(self.trace)
        self.gains = self.trace.take(self.slots, axis=0)
