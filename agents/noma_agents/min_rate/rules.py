"""The field's usual power rules, on `near-far`'s groups.

They give each member's watts, so they play the task's own problem wherever an action can: in the uplink, and under
`split="min_rate"` or `"agent"`.
"""

from abc import abstractmethod

import numpy as np

from noma_agents.min_rate.listing import RULE_NEEDS
from noma_agents.min_rate.search import Plans
from noma_agents.min_rate.solvers import PlanAgent
from noma_agents.multicell.heuristics import NearFar
from noma_envs.allocation.allocators import default_watts
from noma_envs.multicell import MultiCellConfig, evaluate_plan
from noma_envs.part import Slot


class PowerRule(PlanAgent):
    """In the downlink the rule splits each link's power, and the default allocator chooses that power for the rule."""

    needs = RULE_NEEDS

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.near_far = NearFar(config)
        if config.phy.uplink:
            self.group, self.sees = "rule", "local"
        else:
            self.group, self.helped_by = "allocator dinkelbach", "an allocator"
            self.under_rule = config.replace(split=self.split())

    @abstractmethod
    def split(self) -> str | list[float]:
        """The downlink's rule, as the keyword `split` takes it."""

    @abstractmethod
    def uplink_w(self, mean_gains: np.ndarray) -> np.ndarray:
        """Each member's watts `[B, M, N, U]`, from its gain to its own site, averaged over the subchannels."""

    def plan(self, slot: Slot, observations: np.ndarray) -> Plans:
        config, members = self.config, self.seated(slot, self.near_far.choose_seats(observations))
        if config.phy.uplink:
            mean_gains = np.take_along_axis(slot.known.mean(axis=2, keepdims=True), members, axis=3)
            return members, self.uplink_w(mean_gains).astype(np.float32)
        link_w = default_watts(self.under_rule, slot, members, 1)
        return members, evaluate_plan(slot.known, members, link_w, self.under_rule).member_power_w


class FixedPower(PowerRule):
    """Downlink: each member has `ratio` times the power of the next stronger one, so two share 20% and 80%.
    Uplink: everyone sends at full power."""

    ratio = 4.0

    def split(self) -> list[float]:
        shares = self.ratio ** np.arange(self.config.places)
        return list(shares / shares.sum())

    def uplink_w(self, mean_gains: np.ndarray) -> np.ndarray:
        return np.full(mean_gains.shape, self.config.user_power_w)


class FractionalPower(PowerRule):
    """Downlink: `split="fractional"`. Uplink: fractional power control (3GPP TS 36.213, 5.1.1), in which a user makes
    up the share `compensation` of its path loss in dB.

    A user whose full power arrives `edge_snr_db` over the noise, or less, sends at full power. Of the standard's shares
    from 0.4 to 1, these constants are the best in `noma reproduce min-rate --only power-control`.
    """

    compensation, edge_snr_db = 0.4, 0.0

    def split(self) -> str:
        return "fractional"

    def uplink_w(self, mean_gains: np.ndarray) -> np.ndarray:
        config = self.config
        over_edge = mean_gains.astype(np.float64) * config.user_power_w / config.noise_w / 10 ** (self.edge_snr_db / 10)
        return config.user_power_w * np.maximum(over_edge, 1) ** -self.compensation
