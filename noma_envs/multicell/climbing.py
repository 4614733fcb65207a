"""WMMSE and fractional programming as allocators of the multi-cell tasks.

Both climb a weighted sum rate over a fixed interference channel. Here the channel is fixed for one round at a time: the
SIC order and each downlink link's split are read off the current plan, and held. The variables are the links' watts
under each cell's budget or, in the uplink, the members' watts under each user's. For energy efficiency, a round prices
a watt at the current plan's efficiency, which is Dinkelbach's method (Management Science 13(7):492, 1967). A new order
or split can cost reward, so the best plan of all rounds is the result.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from noma_envs.allocation import allocators, ascent
from noma_envs.allocation.allocators import Problem
from noma_envs.evaluator import Evaluator
from noma_envs.part import Slot
from noma_envs.phy.member import outranks
from noma_envs.plan import Plan

_ROUNDS = 32  # at a high SINR each iteration moves a power only a little


@dataclass(frozen=True)
class Climber:
    """An allocator, with the arguments of `allocators.dinkelbach`. `method` is one of `ascent.METHODS`."""

    method: str

    def __call__(self, gains: Any, pairs: Any, config: Problem, weights: Any = None, members: Any = None) -> np.ndarray:
        self.prepare(config)
        return allocators.on_checked(self.watts_of, gains, pairs, config, weights, members)

    def prepare(self, config: Problem) -> None:
        if refused := refusals(config):
            given = " or ".join(f"{keyword}={value!r}" for keyword, value in refused.items())
            raise ValueError(
                f"power={self.method!r} raises a weighted sum of Shannon's rates, so it cannot honour {given}: "
                "use power='dinkelbach'"
            )

    def watts_of(self, config: Problem, slot: Slot, members: np.ndarray, threads: int) -> np.ndarray:
        """As `allocators.default_watts`. It begins at even powers: the budget's or, if less, an efficient one's."""
        rule, evaluator, trial = config.rules[0], Evaluator(config.rules, False, False, False), slot.copy()
        trial.gains = slot.known
        watts = allocators.equal_watts(config, slot, members, threads)
        watts = np.minimum(watts, np.float32(rule["efficient_w"] / watts[0, 0].size))
        best_w, best = watts.copy(), np.full(len(members), -np.inf)
        for done in range(_ROUNDS + 1):
            trial.plan = Plan.of(members, allocators.within_budgets(config, slot, members, watts))
            evaluator.settle(trial, threads)
            better = trial.reward > best
            best_w[better], best[better] = watts[better], trial.reward[better]
            if done < _ROUNDS:
                prices = trial.reward * (1e6 * rule["bill_per_w"] * np.log(2) / rule["subchannel_hz"])
                channel = _held(trial, rule)
                climbed = ascent.climb(self.method, channel, _by_band(watts), prices, threads=threads)
                by_cell = climbed.reshape(watts.swapaxes(1, 2).shape).swapaxes(1, 2)
                watts = by_cell.astype(np.float32, order="C")
        return best_w


wmmse, fp = map(Climber, ascent.METHODS)


def refusals(config: Problem) -> dict[str, Any]:
    """The keywords, with their values, under which the reward is not what these methods raise."""
    phy, goal = config.phy, config.goal
    refused = {
        "rate_model": phy.rate_model != "shannon" and phy.rate_model,
        "split": phy.split == "min_rate" and phy.split,
        "objective": goal.objective == "max_min" and goal.objective,
        "min_rate_penalty": goal.min_rate_penalty or False,
        "max_sinr_db": phy.max_sinr_db is not None and phy.max_sinr_db,
        "link_power_w": config.allocation.link_power_w or False,
    }
    return {keyword: value for keyword, value in refused.items() if value is not False}


def _by_band(values: np.ndarray) -> np.ndarray:
    """`[B, N, all the rest]` from `[B, M, N, ...]`."""
    return values.swapaxes(1, 2).reshape(len(values), values.shape[2], -1)


def _held(slot: Slot, rule: np.void) -> ascent.InterferenceChannel:
    """The channel of an evaluated slot. Its receivers are the members, and its transmitters links or members."""
    batch, cells, subchannels, places = slot.members.shape
    users, home = _by_band(slot.members), np.arange(cells).repeat(places)
    seated, receivers = users >= 0, np.arange(cells * places)
    gains = np.take_along_axis(slot.known.swapaxes(1, 2), users[:, :, None], axis=3)  # [B, N, site, member]
    gains = gains.astype(np.float64) * seated[:, :, None] / rule["noise_w"]
    direct, member_w = gains[:, :, home, receivers], _by_band(slot.member_power_w).astype(np.float64)
    weights = slot.weights[np.arange(batch)[:, None, None], users] if len(slot.weights) else seated
    if rule["uplink"]:
        cross = gains[:, :, home].swapaxes(2, 3).copy()
        own = np.einsum("bnmvmu->bnmvu", cross.reshape(batch, subchannels, cells, places, cells, places))  # a view
        own *= _undecoded(direct * member_w, users, places, rule["residual"], 1)
        return ascent.InterferenceChannel(direct, cross, weights, users.clip(0), slot.user_power_w)
    link_w = _by_band(slot.power_w).astype(np.float64)
    shares, gains[:, :, home, receivers] = member_w / link_w[:, :, home].clip(1e-300), 0
    psi = direct / (1 + (gains * link_w[..., None]).sum(axis=2))
    beside = _undecoded(psi, users, places, 1, rule["residual"]) * shares.reshape(*link_w.shape, places, 1)
    gains[:, :, home, receivers] = direct * beside.sum(axis=3).reshape(direct.shape)
    owners = np.broadcast_to(np.arange(cells), link_w.shape)
    return ascent.InterferenceChannel(direct * shares, gains, weights, owners, slot.max_power_w)


def _undecoded(strengths: np.ndarray, users: np.ndarray, places: int, of_stronger: Any, of_weaker: Any) -> np.ndarray:
    """`[B, N, M, v, u]`: the share of member v's signal that member u's is decoded beside, as in `phy.decoding`."""
    strengths, users = (values.reshape(*values.shape[:2], -1, places, 1) for values in (strengths, users))
    above = outranks(strengths, users, strengths.swapaxes(3, 4), users.swapaxes(3, 4))
    return np.where(above, of_stronger, of_weaker) * (1 - np.eye(places))
