"""Where the grant-free task departs from the plain loop."""

from typing import Any

import numpy as np

from noma_envs import checks
from noma_envs.checks import first_out_of_range
from noma_envs.grant_free.contention import Constants, contend
from noma_envs.grant_free.team import write_feedback
from noma_envs.interface.controls import Lead
from noma_envs.interface.scaling import scale_gains
from noma_envs.jit import small_kernel
from noma_envs.objectives.traffic import serve
from noma_envs.part import Info
from noma_envs.simulator import Simulator, tally, write_time_left
from noma_envs.task import Task


class MeanAimSimulator(Simulator):
    """Devices know their mean gains, and nothing of the fading."""

    def _refresh(self) -> None:
        super()._refresh()
        self.slot.known = self.channel.mean_gains[:, :, None].repeat(self.config.subchannels, axis=2)


class FusedSimulator(Simulator):
    """A shortcut for one environment with the team's reward, exact knowledge and no parts of a user's.

    Calling a kernel costs about as much as its work, so one call runs those that `Simulator.step` and `observe` would
    call in turn. Tests hold the two equal.
    """

    def __init__(self, config: Task) -> None:
        super().__init__(config, 1, 1)
        self.shape = (1, 1, config.users)
        self.next_observations: Any = None
        self.blanks = (  # copying them is faster than making new arrays
            self.nobody, np.zeros(1), np.zeros(1), np.zeros(self._observed, np.float32),
            np.zeros((6, 1, config.users), np.int64), np.zeros((3, 1, config.users), np.float32),
        )  # fmt: skip
        self.fixed: Any = (
            self.slot.user_power_w, self.slot.allowed, config.level_snrs, config.constants,
            np.array([1 + config.resources]), config.buffer_packets, self.slots, self.totals,
            np.zeros((1, config.users)),
        )  # fmt: skip

    def restart(self, mask: np.ndarray, keys: np.ndarray | None = None, start: np.ndarray | None = None) -> None:
        self.next_observations = None
        super().restart(mask, keys, start)

    def step(self, action: Any, lead: Lead, mask: np.ndarray) -> tuple[np.ndarray, Info, np.ndarray]:
        if self.started:
            actions = checks.array("action", action, (*lead, self.shape[2]), np.int64).reshape(self.shape)
            state, channel, outputs = self.states[0], self.channel, tuple(map(np.ndarray.copy, self.blanks))
            arguments: Any = (
                *self.fixed, channel.gains, state.arrivals, state.packets, state.features, state.sent, state.decoded,
                mask, actions, self.episode_length, *outputs,
            )  # fmt: skip
            if _step(*arguments):
                ended, rewards, sum_rates_bps, self.next_observations, counts, values = outputs
                channel.advance(mask)
                self._refresh()
                scale_gains(channel.gains, self.config.noise_w, self.next_observations)
                self.last_info = {
                    "user_rates_bps": values[0], "sum_rate_bps": sum_rates_bps, "sent": counts[4], "failed": counts[5],
                    "transmit_w": values[1], "sinrs": values[2], "arrived": counts[0], "delivered": counts[1],
                    "dropped": counts[2], "delay_slots": counts[3],
                }  # fmt: skip
                return rewards, self.last_info, ended
        self.next_observations = None
        return super().step(action, lead, mask)  # which names the fault

    def observe(self) -> np.ndarray:
        observations, self.next_observations = self.next_observations, None
        return super().observe() if observations is None else observations


@small_kernel
def _step(
    budgets_w: np.ndarray,
    allowed: np.ndarray,
    level_snrs: np.ndarray,
    constants: Constants,
    limit: np.ndarray,
    buffer: int,
    slots: np.ndarray,
    totals: np.ndarray,
    spare: np.ndarray,
    gains: np.ndarray,
    arrivals: np.ndarray,
    packets: np.ndarray,
    features: np.ndarray,
    sent: np.ndarray,
    decoded: np.ndarray,
    mask: np.ndarray,
    actions: np.ndarray,
    length: int,
    ended: np.ndarray,
    rewards: np.ndarray,
    sum_rates_bps: np.ndarray,
    observations: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Returns False, and keeps nothing, if the action or the episode is not valid. The gains are left to observe."""
    if slots[0] < 0 or first_out_of_range(actions, limit) >= 0:
        return False
    _, _, subchannels, devices = gains.shape
    for k in range(devices):
        decoded[0, k] = 0
    contend(
        gains, gains, budgets_w, allowed, actions[0], packets, level_snrs, constants, counts[4], counts[5], decoded,
        values[0], values[1], values[2], sum_rates_bps, rewards, spare[:0],
    )  # fmt: skip
    serve(decoded, 1.0, arrivals, slots, length, buffer, packets, features, counts, spare)
    tally(mask, rewards, sum_rates_bps, length, slots, totals, ended)
    columns, resources = features.shape[2], limit[0] - 1
    for k in range(devices):
        sent[0, k] = counts[4, 0, k]
        for column in range(columns):
            observations[0, (subchannels + resources + 1) * devices + k * columns + column] = features[0, k, column]
    write_feedback(sent, decoded, subchannels * devices, resources, observations)
    write_time_left(slots, length, observations)
    return True
