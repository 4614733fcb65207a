"""Proportional fairness over the whole network, from the same stale reports that the cells have."""

from typing import Any

import numpy as np

from noma_agents.multicell.agent import IN_WATTS
from noma_agents.urban.links import Rules, best_link, pair_worth, single_worth
from noma_agents.urban.scheduler import Scheduler
from noma_envs import checks
from noma_envs._kernels.fastmath import ONE, ZERO
from noma_envs.config import TaskConfig
from noma_envs.interface.power_scale import LEVEL_SHARES
from noma_envs.jit import formula, kernel

_HALVINGS = np.array([0, *2.0 ** np.arange(-11, 1)], np.float32)  # of the budget
_ROUNDING = np.float32(1 + 1e-6)


class ProportionalFair(Scheduler):
    """Cells in turn choose each link's members and power level, and count what that takes from the other cells' links.

    The search starts from the last slot's watts, which are its state. A sixth parameter is the logarithm of a factor on
    the harm, which it works out with the other links' members held fixed.
    """

    group = "model"
    helped_by = "a solver"
    tuned = {"noma": (0.0, -2.5, -0.3, 0.65, 0.0, 0.0), "oma": (-0.1, -1.54, -0.36, 0.45, -0.03, 0.04)}
    rounds = 3

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return IN_WATTS | {"observation": "global"}

    def act(self, observations: np.ndarray) -> Any:
        return self.predict(observations)[0]

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        if np.ndim(observation) == 1:
            action, state = self.predict(np.asarray(observation)[None], state)
            return {key: one[0] for key, one in action.items()} if isinstance(action, dict) else action[0], state
        config, observations = self.config, self.config.checked_observations(observation)
        links = len(observations), config.cells, config.subchannels
        users = self.describe_users(config.layout, observations)
        levels = LEVEL_SHARES if config.action_format in ("factored", "discrete") else _HALVINGS
        budgets_w = config.budgets_w.astype(np.float32)
        power_w = np.empty(links, np.float32)
        power_w[:] = levels[levels * config.subchannels <= 1][-1] * budgets_w[:, None]
        if state is not None:
            running = config.layout.read("time_left", observations) < 1
            power_w[running] = checks.non_negative("state", state, links, budgets_w.max())[running]
        seats, shares = np.empty((*links, 2), np.int64), np.empty(links, np.float32)
        _coordinate(
            self.rules, config.gains_from_observations(observations) / np.float32(config.noise_w),
            config.roster_from_observations(observations), users, budgets_w, levels,
            np.exp(np.float32(self.parameters[5])), self.rounds, seats, power_w, shares,
        )  # fmt: skip
        return config.with_neutral_extras(self.encode(seats, power_w, shares), len(observations)), power_w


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

    In round 0, each cell chooses its members alone, for the watts that `power_w` arrives with.
    """
    batch, cells, subchannels, count = gains.shape
    own, psi = np.empty((users.shape[1], roster.shape[2]), np.float32), np.empty(roster.shape[2], np.float32)
    heard, serving = np.empty((subchannels, count)), np.empty(count, np.int64)  # noise, and the other cells' signals
    members = np.empty((subchannels, cells, 2), np.int64)
    choices_w, worths = np.empty(len(levels), np.float32), np.empty(len(levels), np.float32)
    for b in range(batch):
        for m in range(cells):
            for s in range(roster.shape[2]):
                if roster[b, m, s] >= 0:
                    serving[roster[b, m, s]] = m
        heard.fill(1)
        for m in range(cells):
            for n in range(subchannels):
                first_w, power_w[b, m, n] = power_w[b, m, n] if roster[b, m, 0] >= 0 else ZERO, ZERO
                _set_power(gains[b], serving, m, n, first_w, power_w[b], heard)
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
                    choices_w[0], choices, worths[:] = power_w[b, m, n], 1, ZERO
                    if turn and seated:
                        spare_w, choices = budgets_w[m] + power_w[b, m, n], 0
                        for other in range(subchannels):
                            spare_w -= power_w[b, m, other]
                        for level in range(len(levels)):
                            choices_w[level] = levels[level] * budgets_w[m]
                            choices += level == 0 or choices_w[level] <= spare_w * _ROUNDING
                        _add_others(
                            rules, gains[b], users[b], members[n], shares[b], power_w[b], heard[n], m, n,
                            choices_w[:choices], worths,
                        )  # fmt: skip
                    best, best_w = -ONE, ZERO
                    for level in range(choices):
                        watts = choices_w[level]
                        worth, first, second, share = best_link(rules, own, psi, seated if watts else 0, watts)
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
    choices_w: np.ndarray,
    worths: np.ndarray,
) -> None:
    """Add what the other cells' links on subchannel n are worth, for each choice of cell m's watts."""
    curves, link, _, _, pair_factor = rules
    for c in range(len(members)):
        if c == m or not power_w[c, n]:
            continue
        k, j, watts = np.uint64(members[c, 0]), np.uint64(members[c].max()), power_w[c, n]
        rest_k = max(np.float32(heard[k] - np.float64(gains[m, n, k]) * power_w[m, n]), ONE)
        rest_j = max(np.float32(heard[j] - np.float64(gains[m, n, j]) * power_w[m, n]), ONE)
        for level in range(len(choices_w)):
            psi_k = gains[c, n, k] / (rest_k + gains[m, n, k] * choices_w[level])
            if k == j:
                worths[level] += single_worth(curves, users, k, psi_k, watts)
            else:
                psi_j = gains[c, n, j] / (rest_j + gains[m, n, j] * choices_w[level])
                worths[level] += pair_factor * pair_worth(curves, link, users, k, j, psi_k, psi_j, watts, shares[c, n])
