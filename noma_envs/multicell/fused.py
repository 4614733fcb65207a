"""A shortcut for one environment of the paper's task.

Calling a kernel costs about as much as one environment's physics. So where `covers` allows it, a single call runs the
kernels that `Simulator.step` and `observe` would call in turn. Tests hold the two equal.
"""

from typing import Any

import numpy as np

from noma_envs import checks, evaluation
from noma_envs.allocation import allocators
from noma_envs.allocation.dinkelbach import allocate
from noma_envs.allocation.seating import seat
from noma_envs.channel.fading import fade_independently
from noma_envs.checks import first_out_of_range
from noma_envs.evaluator import slot_info
from noma_envs.interface.controls import Lead
from noma_envs.interface.scaling import scale_gains
from noma_envs.jit import small_kernel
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


class FusedSimulator(Simulator):
    def __init__(self, config: Task) -> None:
        super().__init__(config, 1, 1)
        channel: Any = self.channel
        problem: Any = config
        groups, blank = problem.pairs, self._blank
        self.links, self.shape, self.next_observations = config.cells * config.subchannels, (1, *groups.shape), None
        self.blanks = (  # copying them is faster than making new arrays
            self.nobody, np.zeros(1), np.zeros(self._observed, np.float32), blank["user_rates_bps"],
            blank["sum_rate_bps"], blank["repaired"],
            allocators.equal_watts(problem, self.slot, blank["members"], 1), blank["members"], blank["member_power_w"],
        )  # fmt: skip
        self.fixed: Any = (
            channel.gains, channel.band_means, channel.streams, channel.roster, self.slots, self.totals, groups.table,
            groups.sizes, groups.counts, groups.coverage, self.slot.max_power_w, config.rules,
            allocators.rounds(problem) if config.power == "dinkelbach" else 0,
        )  # fmt: skip

    def restart(self, mask: np.ndarray, keys: np.ndarray | None = None, start: np.ndarray | None = None) -> None:
        self.next_observations = None
        super().restart(mask, keys, start)

    def step(self, action: Any, lead: Lead, mask: np.ndarray) -> tuple[np.ndarray, Info, np.ndarray]:
        if self.started:
            pairs = checks.array("action", action, (*lead, self.links), np.int64).reshape(self.shape)
            outputs = tuple(map(np.ndarray.copy, self.blanks))
            if _step(*self.fixed, mask, pairs, self.episode_length, *outputs):
                ended, rewards, self.next_observations, rates, total, repaired, power_w, members, watts = outputs
                self.last_info = info = slot_info(rates, total, pairs, repaired, power_w, members, watts)
                return rewards, info, ended
        return super().step(action, lead, mask)  # which names the fault

    def observe(self) -> np.ndarray:
        observations, self.next_observations = self.next_observations, None
        return super().observe() if observations is None else observations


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
    rules: np.ndarray,
    rounds: int,
    mask: np.ndarray,
    pairs: np.ndarray,
    length: int,
    ended: np.ndarray,
    rewards: np.ndarray,
    observations: np.ndarray,
    user_rates_bps: np.ndarray,
    sum_rates_bps: np.ndarray,
    repaired: np.ndarray,
    power_w: np.ndarray,
    members: np.ndarray,
    member_power_w: np.ndarray,
) -> bool:
    """`power_w` arrives as equal power. Returns False, and keeps nothing, if the action or the episode is not valid."""
    if first_out_of_range(pairs, counts) >= 0:
        return False
    no_weights, no_shares, none = user_rates_bps[:0], power_w[:0], member_power_w[:0]
    seat(roster, table, sizes, coverage, pairs, members, repaired)
    if rounds:
        allocate(gains, members, no_weights, max_power_w, rules, rounds, power_w)
    evaluation.play(
        gains, none, members, no_weights, rules, power_w, no_shares, np.bool_(False), member_power_w, none,
        user_rates_bps, sum_rates_bps, rewards,
    )  # fmt: skip
    if not tally(mask, rewards, sum_rates_bps, length, slots, totals, ended):
        return False
    fade_independently(streams, mask, band_means, gains)
    scale_gains(gains, rules[0].noise_w, observations)
    return True
