"""Proportional fairness over the whole network, from the same stale reports that the cells have."""

from typing import Any

import numpy as np

from noma_agents.urban.links import Rules, best_link, pair_worth, single_worth
from noma_agents.urban.scheduler import Scheduler
from noma_envs._kernels.fastmath import ONE, ZERO
from noma_envs.interface.power_scale import LEVEL_SHARES
from noma_envs.jit import formula, kernel


class ProportionalFair(Scheduler):
    """Cells in turn choose each link's members and power level, and count what that takes from the other cells' links.

    A sixth parameter is the logarithm of a factor on that harm, since those links can answer with other members.
    """

    helped_by = "a solver"
    tuned = {"noma": (0.0, 0.0, 0.0, 0.4, 0.0, 0.0), "oma": (0.0, 0.0, 0.0, 0.4, 0.0, 0.0)}
    rounds = 3
    levels = LEVEL_SHARES

    @classmethod
    def interface(cls, config: Any) -> dict[str, Any]:
        return {"power": "agent", "observation": "global"}

    def act(self, observations: np.ndarray) -> Any:
        config, seen = self.config, self.config.layout.split(observations)
        users = self.describe_users(seen["throughputs"][..., 0], seen.get("offsets"), seen["time_left"])
        links = (len(observations), config.cells, config.subchannels)
        seats, power_w, shares = np.empty((*links, 2), np.int64), np.empty(links, np.float32), np.empty(links, np.float32)
        _coordinate(
            self.rules, config.gains_from_observations(observations) / np.float32(config.noise_w),
            config.roster_from_observations(observations), users, config.budgets_w.astype(np.float32), self.levels,
            np.exp(np.float32(self.parameters[5])), self.rounds, seats, power_w, shares,
        )  # fmt: skip
        return config.with_neutral_extras(self.encode(seats, power_w, shares), len(observations))


@kernel
def _coordinate(
    rules: Rules,
    gains: np.ndarray,
    roster: np.ndarray,
    users: np.ndarray,
    budgets_w: np.ndarray,
    levels: np.ndarray,
    harm_factor: float,
    rounds: int,
    seats: np.ndarray,
    power_w: np.ndarray,
    shares: np.ndarray,
) -> None:
    """`gains` are over the noise power, and `levels` are rising shares of a budget.

    In round 0, each cell chooses its members alone, with all links at the highest level that they can all have.
    """
    batch, cells, subchannels, count = gains.shape
    own, psi = np.empty((users.shape[1], roster.shape[2]), np.float32), np.empty(roster.shape[2], np.float32)
    heard, serving = np.empty((subchannels, count)), np.empty(count, np.int64)  # noise, and the other cells' signals
    members, worths = np.empty((subchannels, cells, 2), np.int64), np.empty(len(levels), np.float32)
    even = (levels * subchannels <= 1).sum() - 1
    for b in range(batch):
        for m in range(cells):
            for s in range(roster.shape[2]):
                if roster[b, m, s] >= 0:
                    serving[roster[b, m, s]] = m
        heard.fill(1)
        power_w[b].fill(0)
        for m in range(cells):
            for n in range(subchannels if roster[b, m, 0] >= 0 else 0):
                _set_power(gains[b], serving, m, n, levels[even] * budgets_w[m], power_w[b], heard)
        for turn in range(rounds + 1):
            for m in range(cells):
                seated = 0
                while seated < len(psi) and roster[b, m, seated] >= 0:
                    for field in range(len(own)):
                        own[field, seated] = users[b, field, roster[b, m, seated]]
                    seated += 1
                for n in range(subchannels):
                    for s in range(seated):
                        psi[s] = gains[b, m, n, roster[b, m, s]] / heard[n, roster[b, m, s]]
                    low, high = (even, even + 1) if seated else (0, 1)
                    worths.fill(0)
                    if turn and seated:
                        spare_w = budgets_w[m] * np.float32(1 + 1e-6) - power_w[b, m].sum() + power_w[b, m, n]
                        low, high = 0, np.searchsorted(levels, spare_w / budgets_w[m], side="right")
                        _add_others(
                            rules, gains[b], users[b], members[n], shares[b], power_w[b], heard[n], m, n, levels[:high],
                            budgets_w[m], worths,
                        )  # fmt: skip
                    best, best_w = -ONE, ZERO
                    for level in range(low, high):
                        watts = levels[level] * budgets_w[m]
                        worth, first, second, share = best_link(rules, own, psi, seated if level else min(seated, 1), watts)
                        total = worth + harm_factor * worths[level]
                        if total > best:
                            best, best_w, shares[b, m, n] = total, watts, share
                            seats[b, m, n, 0], seats[b, m, n, 1] = first, second
                    for u in range(2):
                        members[n, m, u] = -1 if seats[b, m, n, u] < 0 else roster[b, m, seats[b, m, n, u]]
                    _set_power(gains[b], serving, m, n, best_w, power_w[b], heard)


@formula
def _set_power(
    gains: np.ndarray, serving: np.ndarray, m: int, n: int, watts: Any, power_w: np.ndarray, heard: np.ndarray
) -> None:
    change_w, power_w[m, n] = np.float64(watts) - power_w[m, n], watts
    for k in range(len(serving) if change_w else 0):
        heard[n, k] = max(heard[n, k] + gains[m, n, k] * (0.0 if serving[k] == m else change_w), 1.0)


@formula
def _add_others(
    rules: Rules,
    gains: np.ndarray,
    users: np.ndarray,
    members: np.ndarray,
    shares: np.ndarray,
    power_w: np.ndarray,
    heard: np.ndarray,
    m: int,
    n: int,
    levels: np.ndarray,
    budget_w: Any,
    worths: np.ndarray,
) -> None:
    """Add what the other cells' links on subchannel n are worth, for each level of cell m's."""
    curves, link, _, _, pair_factor = rules
    for c in range(len(members)):
        if c == m or not power_w[c, n]:
            continue
        k, j, watts = np.uint64(members[c, 0]), np.uint64(members[c].max()), power_w[c, n]
        rest_k = max(np.float32(heard[k] - np.float64(gains[m, n, k]) * power_w[m, n]), ONE)
        rest_j = max(np.float32(heard[j] - np.float64(gains[m, n, j]) * power_w[m, n]), ONE)
        for level in range(len(levels)):
            psi_k = gains[c, n, k] / (rest_k + gains[m, n, k] * levels[level] * budget_w)
            if k == j:
                worths[level] += single_worth(curves, users, k, psi_k, watts)
            else:
                psi_j = gains[c, n, j] / (rest_j + gains[m, n, j] * levels[level] * budget_w)
                worths[level] += pair_factor * pair_worth(curves, link, users, k, j, psi_k, psi_j, watts, shares[c, n])
