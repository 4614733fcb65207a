"""The model as batched NumPy functions, for people who write their own methods. All check their input."""

from typing import Any, NamedTuple

import numpy as np

from noma_envs.multicell import allocators, slot
from noma_envs.multicell.config import MultiCellConfig


class Outcome(NamedTuple):
    user_rates_bps: Any  # [B, K]
    sum_rate_bps: Any  # [B]
    reward: Any  # [B]


def gains_from_observation(observation: Any, config: MultiCellConfig) -> np.ndarray:
    """Linear gains `[B, M, N, K]` from a batch of observations, or `[M, N, K]` from one."""
    if np.ndim(observation) == 1:
        return config.gains_from_observations(np.asarray(observation)[None])[0]
    return config.gains_from_observations(observation)


def pair_users(pairs: Any, config: MultiCellConfig) -> np.ndarray:
    """The two users `[B, M, N, 2]` of each link, in the network's numbering."""
    return config.pairs.users[np.arange(config.cells)[:, None], config.pairs.checked(pairs)]


def repair(pairs: Any, config: MultiCellConfig) -> np.ndarray:
    """The pairs `[B, M, N]` that the environment would play."""
    played = config.pairs.checked(pairs)
    config.pairs.repair(played)
    return played


def evaluate(gains: Any, pairs: Any, power_w: Any, config: MultiCellConfig) -> Outcome:
    """Rates and reward of `gains[B, M, N, K]`, `pairs[B, M, N]` and `power_w[B, M, N]`. Pairs are not repaired."""
    gains = config.checked_gains(gains)
    pairs = config.pairs.checked(pairs, len(gains))
    power_w = allocators.checked_power("the powers", config, power_w, len(gains))
    return Outcome(*slot.run(gains, pairs, config.pairs.users, config.constants, power_w))


def encode_action(pairs: Any, power_w: Any, config: MultiCellConfig) -> Any:
    """A batch of actions in the config's format. Where an allocator sets the power, `power_w` is not used."""
    pairs = config.pairs.checked(pairs)
    if config.allocator is None:
        power_w = allocators.checked_power("the powers", config, power_w, len(pairs))
    return config.controls.encode(pairs, power_w)
