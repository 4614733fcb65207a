"""A shortcut for the paper's task. Calling a kernel costs about as much as one environment's physics, so where no
option is in play, one call runs the kernels that `MultiCellSimulator.step` would call in turn."""

from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.checks import first_out_of_range
from noma_envs.jit import small_kernel
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.multicell.simulator import MultiCellSimulator, slot_info
from noma_envs.multicell.slot import Constants, allocate
from noma_envs.radio.fading import fade_independently
from noma_envs.simulator import Info, tally


class PlainSimulator(MultiCellSimulator):
    """For one environment with a `plain` config."""

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config, 1, 1)
        channel: Any = self.channel
        self.links, self.shape = config.controls.links, (1, *config.pairs.shape)
        self.state: Any = (
            channel.gains, channel.mean_gains, channel.streams, self.slots, self.totals, self.weights,
            config.pairs.counts, *self.fixed[:4], *(config.schedule or ()),
        )  # fmt: skip

    def step(self, action: Any, lead: tuple[int, ...], mask: np.ndarray) -> tuple[np.ndarray, Info, np.ndarray]:
        if self.started:
            pairs = checks.array("action", action, (*lead, self.links), np.int64).reshape(self.shape)
            repaired, power_w, user_rates, sum_rates, rewards = map(np.ndarray.copy, self.zeros)
            ended = self.nobody.copy()
            played = mask, pairs, self.episode_length, ended, repaired, power_w, user_rates, sum_rates, rewards
            if _step(*self.state + played):
                self.last_info = info = slot_info(user_rates, sum_rates, pairs, repaired, power_w)
                return rewards, info, ended
        return super().step(action, lead, mask)  # which names the fault


@small_kernel
def _step(
    gains: np.ndarray,
    mean_gains: np.ndarray,
    streams: np.ndarray,
    slots: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
    limits: np.ndarray,
    users: np.ndarray,
    first_user: np.ndarray,
    places: int,
    constants: Constants,
    start_w: float,
    rounds: int,
    mask: np.ndarray,
    pairs: np.ndarray,
    length: int,
    ended: np.ndarray,
    repaired: np.ndarray,
    power_w: np.ndarray,
    user_rates_bps: np.ndarray,
    sum_rates_bps: np.ndarray,
    rewards: np.ndarray,
) -> bool:
    """Returns False, and changes no state, if the action is out of range or the episode is over."""
    if first_out_of_range(pairs, limits) >= 0:
        return False
    allocate(
        gains, pairs, users, first_user, places, weights, constants, start_w, rounds,
        repaired, power_w, user_rates_bps, sum_rates_bps, rewards,
    )  # fmt: skip
    if not tally(mask, rewards, sum_rates_bps, length, slots, totals, ended):
        return False
    fade_independently(streams, mask, mean_gains, gains)
    return True
