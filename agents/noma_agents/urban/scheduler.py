"""What the two schedulers share: how they value users and links, and how a plan becomes an action."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from noma_agents.agent import INTERFACE, Agent
from noma_agents.needs import Need
from noma_agents.urban.links import Rules, link_curves
from noma_agents.urban.listing import NEEDS
from noma_envs.interface.actions import SeatControls
from noma_envs.interface.layout import Layout
from noma_envs.multicell import MultiCellConfig
from noma_envs.phy.mcs import NEPERS_PER_DB
from noma_envs.phy.outer_loop import MOST_DB

_SHARES = np.array([0.003, 0.01, 0.02, 0.04, 0.08, 0.15, 0.25, 0.4], np.float32)  # to choose from, with split="agent"


class Scheduler(Agent):
    """Proportional fairness: a user's rate is worth (throughput so far + foresight x time left)^-exponent.

    The parameters are tuned on validation by `noma reproduce urban`, for each kind of access. They are the logarithms
    of the exponent, of the foresight in Mbit/s, of the two numbers of `link_curves`, and of the factor for pairs.
    """

    config: MultiCellConfig
    needs: tuple[Need, ...] = NEEDS
    tuned: ClassVar[dict[str, tuple[float, ...]]]

    def __init__(self, config: MultiCellConfig, parameters: Sequence[float] | None = None) -> None:
        super().__init__(config)
        self.parameters = self.shipped_parameters(config) if parameters is None else tuple(parameters)
        self.exponent, self.foresight_mbps, *odds, pair_factor = np.exp(self.parameters[:5], dtype=np.float32)
        rule, share, residual = np.array(config.link, np.float32)
        self.rules = Rules(
            link_curves(config.rate_model, *odds),
            (rule, share, residual),
            _SHARES if config.controls.splits else _SHARES[:0],
            config.places == 1 or isinstance(config.controls, SeatControls),
            pair_factor * np.float32(config.places > 1),
        )
        defaults = type(config)(access=config.access).describe()
        changed = {key for key, value in config.describe().items() if value != defaults.get(key)}
        if parameters is None and changed - set(INTERFACE):
            self.caveat = "tuned for the default keywords"

    @classmethod
    def shipped_parameters(cls, config: MultiCellConfig) -> tuple[float, ...]:
        return cls.tuned["oma" if config.places == 1 else "noma"]

    def describe_users(self, layout: Layout, seen: np.ndarray, prefix: str = "") -> np.ndarray:
        """`[..., field, users]`, as `links` reads them, from observations or views whose parts have this prefix."""
        weights = self.config.ledger.weights(layout.read(f"{prefix}throughputs", seen))  # type: ignore[union-attr]
        time_left = layout.read("time_left", seen)
        so_far_mbps = np.float32(self.config.floor_bps / 1e6) / weights  # with the floor
        worth = (so_far_mbps + self.foresight_mbps * time_left[..., None]) ** -self.exponent
        cautions = np.ones_like(worth)
        if self.config.rate_model == "mcs":
            cautions = np.exp(np.float32(-MOST_DB * NEPERS_PER_DB) * layout.read(f"{prefix}offsets", seen))
        return np.stack([worth, weights, cautions], axis=-2)

    def encode(self, seats: np.ndarray, power_w: np.ndarray, shares: np.ndarray) -> Any:
        """The central action for seats `[B, M, N, 2]`, and each link's watts and share."""
        seats = seats[..., : self.config.places]
        return self.config.controls.encode_seats(seats, power_w, np.where(shares < 0, np.float32(1), shares))
