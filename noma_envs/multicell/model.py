"""The model as batched NumPy functions, for people who write their own methods. All check their input."""

from typing import Any, NamedTuple

import numpy as np

from noma_envs import checks
from noma_envs.multicell import allocators, slot
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.radio import link
from noma_envs.radio.traces import checked_gains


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


def evaluate(
    gains: Any,
    pairs: Any,
    power_w: Any,
    config: MultiCellConfig,
    *,
    known: Any = None,
    shares: Any = None,
    weights: Any = None,
) -> Outcome:
    """Rates and reward of `gains[B, M, N, K]`, `pairs[B, M, N]` and `power_w[B, M, N]`. Pairs are not repaired.

    The reward is the one-slot objective, less any minimum-rate penalty.

    Args:
        known: The gains that decide the SIC order and the split, if they are not the true ones.
        shares: The strong users' shares `[B, M, N]` of the power, in place of the config's rule.
        weights: User weights `[B, K]`, for the weighted split and in the reward. They are scaled to at most 1.
    """
    gains = config.checked_gains(gains)
    batch = len(gains)
    known = gains if known is None else checked_gains("known", known, gains.shape, config.max_gain)
    pairs, power_w = config.pairs.checked(pairs, batch), allocators.checked_power("the powers", config, power_w, batch)
    shares = slot.NO_SHARES if shares is None else checks.non_negative("shares", shares, pairs.shape, 1)
    weights = allocators.checked_weights(config, weights, batch)
    rates, sum_rates, rewards = outputs = slot.new_outputs(gains)
    slot.realise(gains, known, pairs, config.pairs.users, weights, config.constants, shares, power_w, *outputs)
    return Outcome(rates, sum_rates, rewards - config.min_rate_penalty * (rates < config.min_rate_bps).sum(axis=1))


def encode_action(pairs: Any, power_w: Any, config: MultiCellConfig, shares: Any = None) -> Any:
    """A batch of actions in the config's format. What the agents do not choose, `power_w` or `shares`, is not used."""
    pairs = config.pairs.checked(pairs)
    if config.allocator is None:
        power_w = allocators.checked_power("the powers", config, power_w, len(pairs))
    if config.split == "agent":
        shares = checks.non_negative("shares", shares, pairs.shape, 1)
    return config.controls.encode(pairs, power_w, shares)


def best_shares(
    gains: np.ndarray, pairs: np.ndarray, power_w: np.ndarray, config: MultiCellConfig, weights: np.ndarray
) -> np.ndarray:
    """The weighted split `[B, M, N]`, for checked arrays. With no weights, the strong user takes all."""
    if not len(weights):
        return np.ones(pairs.shape, np.float32)
    b, n, users = (
        np.arange(len(pairs))[:, None, None, None],
        np.arange(config.subchannels)[:, None],
        pair_users(pairs, config),
    )
    at_home = (config.pairs.home == np.arange(config.cells)[:, None])[:, None]
    psi = (gains * at_home).sum(axis=1) / (config.noise_w + (gains * ~at_home * power_w[..., None]).sum(axis=1))
    (psi_a, psi_b), (weight_a, weight_b) = np.moveaxis(psi[b, n, users], 3, 0), np.moveaxis(weights[b, users], 3, 0)
    return link.strong_share(psi_a, psi_b, power_w, weight_a, weight_b, (link.WEIGHTED, 0.0, 0.0))
