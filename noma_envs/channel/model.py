"""The gains of a batch of environments from slot to slot, drawn from the model or replayed."""

from abc import ABC, abstractmethod

import numpy as np

from noma_envs._kernels import streams
from noma_envs.channel import fading
from noma_envs.channel.propagation import drop_users
from noma_envs.channel.settings import Propagation
from noma_envs.draws import drawn
from noma_envs.scenario.settings import Scenario
from noma_envs.threads import spread


class Channel(ABC):
    """B environments, each with M cells, N bands and K users. A call that raises changes nothing.

    Attributes:
        gains: `[B, M, N, K]`, float32, of the slot about to be played.
        sites_m: `[B, sites, 2]`, if there are positions.
        positions_m: `[B, K, 2]`, the same.
        serving: `[B, K]`, each user's cell.
        roster: `[B, M, seats]`, each cell's users, rising, and then -1.
    """

    gains: np.ndarray
    sites_m: np.ndarray | None = None
    positions_m: np.ndarray | None = None

    def __init__(self, scenario: Scenario, batch: int) -> None:
        self.scenario = scenario
        self.serving = scenario.home[None].repeat(batch, axis=0)
        self.roster = scenario.home_roster[None].repeat(batch, axis=0)

    @property
    @abstractmethod
    def mean_gains(self) -> np.ndarray:
        """`[B, M, K]`, without fast fading."""

    @abstractmethod
    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        """Begin the episodes that `keys` name, in the environments of `mask`. A trace may `start` elsewhere."""

    @abstractmethod
    def advance(self, mask: np.ndarray) -> None:
        """Move the environments of `mask` to their next slot."""

    def mean_gains_at(self, sites_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        """What `mean_gains` would be, were the sites and the users there."""
        raise ValueError("these channels have no positions")

    def move(self, sites_m: np.ndarray, positions_m: np.ndarray) -> None:
        """Put the sites and the users there, from the next `advance` on."""
        raise ValueError("these channels have no positions")


class ModelChannel(Channel):
    """Path loss, shadowing and Rayleigh fading that is independent across sites, bands and users."""

    sites_m: np.ndarray
    positions_m: np.ndarray

    def __init__(self, scenario: Scenario, propagation: Propagation, bands: int, batch: int, threads: int) -> None:
        super().__init__(scenario, batch)
        self.propagation, self.threads = propagation, threads
        self.streams = np.zeros((batch, 4), np.uint64)
        self.sites_m = scenario.site_positions_m[None].repeat(batch, axis=0)
        self.positions_m = np.zeros((batch, scenario.total_users, 2))
        self.gains = np.zeros((batch, scenario.cells, bands, scenario.total_users), np.float32)
        self.band_means = np.zeros_like(self.gains)  # repeated for each band, so that fading is one flat loop
        self.laws = np.zeros((batch, 3))  # each episode's path_loss_exponent, path_loss_1m_db and shadowing_db
        self.correlations = np.zeros(batch)
        self.taps = np.zeros((batch, 2, self.tap_count()), np.float32)

    @property
    def mean_gains(self) -> np.ndarray:
        return self.band_means[:, :, 0]

    def tap_count(self) -> int:
        return self.gains[0].size if self.propagation.fading_correlation else 0

    def restart(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        scenario, propagation = self.scenario, self.propagation
        for column, name in enumerate(("path_loss_exponent", "path_loss_1m_db", "shadowing_db")):
            self.laws[mask, column] = drawn(name, getattr(propagation, name), keys[mask])
        self.correlations[mask] = drawn("fading_correlation", propagation.fading_correlation, keys[mask])
        self.sites_m[mask] = scenario.site_positions_m
        streams.open_streams(keys, streams.CHANNEL, mask, self.streams)
        spread(drop_users, self.threads)(
            self.streams, mask, self.sites_m, scenario.home, scenario.min_distance_m, scenario.cell_radius_m,
            self.laws, self.positions_m, self.band_means,
        )  # fmt: skip
        self.fade(mask, np.zeros(len(mask)))

    def advance(self, mask: np.ndarray) -> None:
        self.fade(mask, self.correlations)

    def fade(self, mask: np.ndarray, correlations: np.ndarray) -> None:
        if self.propagation.fading_correlation:
            spread(fading.fade_in_time, self.threads)(
                self.streams, mask, correlations, self.taps, self.band_means, self.gains
            )
        else:
            spread(fading.fade_independently, self.threads)(self.streams, mask, self.band_means, self.gains)

    def mean_gains_at(self, sites_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        def distances_m(sites: np.ndarray, users: np.ndarray) -> np.ndarray:
            return np.linalg.norm(sites[:, :, None] - users[:, None], axis=3).clip(self.scenario.min_distance_m)

        nearer = distances_m(self.sites_m, self.positions_m) / distances_m(sites_m, positions_m)
        return (self.mean_gains * nearer ** self.laws[:, 0, None, None]).astype(np.float32)

    def move(self, sites_m: np.ndarray, positions_m: np.ndarray) -> None:
        self.band_means[:] = self.mean_gains_at(sites_m, positions_m)[:, :, None]
        self.sites_m[:], self.positions_m[:] = sites_m, positions_m


class WidebandChannel(ModelChannel):
    """One site, whose subcarriers fade together as far as the delay spread allows."""

    def __init__(
        self, scenario: Scenario, propagation: Propagation, bands: int, band_hz: float, batch: int, threads: int
    ) -> None:
        self.modes = fading.frequency_modes(bands, band_hz, propagation.delay_spread_s or 0.0)
        super().__init__(scenario, propagation, bands, batch, threads)
        self.band_means = self.band_means[:, :, :1].copy()

    def tap_count(self) -> int:
        return self.modes.shape[1] * self.scenario.total_users

    def fade(self, mask: np.ndarray, correlations: np.ndarray) -> None:
        spread(fading.fade_in_time_and_frequency, self.threads)(
            self.streams, mask, correlations, self.modes, self.taps, self.band_means, self.gains
        )
