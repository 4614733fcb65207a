"""A shortcut for one environment of the paper's task.

Calling a kernel costs about as much as one environment's physics. So where `covers` allows it, a single call runs the
kernels that `Simulator.step_single` would call in turn. Tests hold the two equal.
"""

from typing import Any

import numpy as np

from noma_envs import checks, evaluation
from noma_envs.allocation import allocators
from noma_envs.allocation.dinkelbach import allocate_on, tile_for
from noma_envs.allocation.seating import seat
from noma_envs.channel.fading import fade_independently
from noma_envs.checks import first_out_of_range
from noma_envs.evaluator import slot_info
from noma_envs.interface.scaling import scale_gains
from noma_envs.jit import small_kernel, without_dispatch
from noma_envs.part import Info
from noma_envs.settings import Keywords
from noma_envs.simulator import Simulator, tally
from noma_envs.task import Task

# The keywords that may have any value. Every other one must have its default, so that a new keyword is never skipped.
_COVERED = frozenset(
    [
        "cells",
        "users",
        "subchannels",
        "cell_radius_m",
        "min_distance_m",
        "site_distance_m",
        "subchannel_hz",
        "noise_dbm_hz",
        "max_power_w",
        "circuit_power_w",
        "amplifier_efficiency",
        "path_loss_exponent",
        "path_loss_1m_db",
        "shadowing_db",
        "episode_length",
        "coverage",
        "access",
        "sic_residual",
    ]
)
_COVERED_VALUES = {
    "power": ("dinkelbach", "equal"),
    "objective": ("energy_efficiency", "sum_rate"),
    "places": (1, 2),
    "observation": ("global", "local"),
    "agents": ("link", "cell"),
}


def covers(config: Task, defaults: Keywords) -> bool:
    return not config.all_parts and all(
        key in _COVERED or (not isinstance(value, np.ndarray) and value in _COVERED_VALUES.get(key, (defaults[key],)))
        for key, value in config.keywords.items()
    )


class _BatchOfOne(dict):
    """An info whose values get their batch axis only when they are read."""

    def __getitem__(self, key: str) -> np.ndarray:
        return dict.__getitem__(self, key)[None]

    def items(self) -> Any:
        return [(key, self[key]) for key in self]

    def __reduce__(self) -> tuple:
        return dict, (self.items(),)


class FusedSimulator(Simulator):
    def __init__(self, config: Task) -> None:
        super().__init__(config, 1, 1)
        channel: Any = self.channel
        problem: Any = config
        groups, slot, blank = problem.pairs, self.slot, self._blank
        self.links, self.shape = (config.cells * config.subchannels,), groups.shape
        blanks = (
            np.zeros(self._observed, np.float32), blank["user_rates_bps"], blank["repaired"],
            allocators.equal_watts(problem, slot, blank["members"], 1), blank["members"], blank["member_power_w"],
        )  # fmt: skip
        self.single_blanks = tuple(one[0] for one in blanks)  # copying them is faster than making new arrays
        self.ended, self.rewards, self.sum_rates = self.nobody.copy(), np.zeros(1), np.zeros(1, np.float32)
        self.fixed: Any = (
            channel.gains, channel.band_means, channel.streams, channel.roster, self.slots, self.totals, groups.table,
            groups.sizes, groups.counts, groups.coverage, slot.max_power_w, slot.room, slot.lanes,
            *tile_for(channel.gains)[:2], config.rules,
            allocators.rounds(problem) if config.power == "dinkelbach" else 0, self.everyone, self.ended, self.rewards,
            self.sum_rates,
        )  # fmt: skip

    def call(self, *arguments: Any) -> bool:
        """The first call compiles the kernel. All arrays are the simulator's own, so their types never change."""
        played = _step(*arguments)
        vars(self)["call"] = without_dispatch(_step)
        return played

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "call"}

    def step_single(self, action: Any) -> tuple[np.ndarray, float, bool, Info]:
        if self.started:
            observation, rates, repaired, power_w, members, watts = map(np.ndarray.copy, self.single_blanks)
            pairs = checks.array("action", action, self.links, np.int64).reshape(self.shape)
            played = self.episode_length, observation, rates, pairs, repaired, power_w, members, watts
            if self.call(*self.fixed + played):
                info = slot_info(rates, self.sum_rates[0], pairs, repaired, power_w, members, watts)
                self.last_info = _BatchOfOne(info)
                return observation, self.rewards.item(), self.ended.item(), info
        return super().step_single(action)  # which names the fault

    def step_quietly(self, action: Any) -> tuple[np.ndarray, float, bool]:
        observation, reward, ended, _ = self.step_single(action)
        return observation[None], reward, ended


@small_kernel
def _step(
    gains: np.ndarray,
    band_means: np.ndarray,
    streams: np.ndarray,
    roster: np.ndarray,
    slots: np.ndarray,
    totals: np.ndarray,
    table: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    coverage: bool,
    max_power_w: np.ndarray,
    room: np.ndarray,
    lanes: np.ndarray,
    heard: np.ndarray,
    work: np.ndarray,
    rules: np.ndarray,
    rounds: int,
    mask: np.ndarray,
    ended: np.ndarray,
    rewards: np.ndarray,
    sum_rates_bps: np.ndarray,
    length: int,
    observation: np.ndarray,
    user_rates_bps: np.ndarray,
    pairs: np.ndarray,
    repaired: np.ndarray,
    power_w: np.ndarray,
    members: np.ndarray,
    member_power_w: np.ndarray,
) -> bool:
    """The arrays from `observation` on have no batch axis, and `power_w` arrives as equal power.

    Returns False, and keeps nothing, if the action is out of range or the episode is over.
    """
    links, places = (1, *pairs.shape), (1, *members.shape)
    groups, users, link_w = pairs.reshape(links), members.reshape(places), power_w.reshape(links)
    rates_bps, member_w = user_rates_bps.reshape(1, -1), member_power_w.reshape(places)
    if first_out_of_range(groups, counts) >= 0:
        return False
    no_weights, no_shares, none = rates_bps[:0], link_w[:0], member_w[:0]
    seat(roster, table, sizes, coverage, groups, users, repaired.reshape(links), room)
    if rounds:
        allocate_on(
            gains, users, no_weights, max_power_w, rules, rounds, link_w, heard, work, work.reshape(len(work), -1)
        )
    evaluation.play(
        gains, none, users, no_weights, rules, link_w, no_shares, np.bool_(False), member_w, none,
        rates_bps, sum_rates_bps, rewards, lanes,
    )  # fmt: skip
    ended[0] = False
    if not tally(mask, rewards, sum_rates_bps, length, slots, totals, ended):
        return False
    fade_independently(streams, mask, band_means, gains)
    scale_gains(gains, rules[0].noise_w, observation.reshape(1, -1))
    return True
