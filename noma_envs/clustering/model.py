"""The model as batched NumPy functions, for people who write their own methods. All check their input."""

from typing import Any, NamedTuple

import numpy as np

from noma_envs import checks
from noma_envs.clustering import power
from noma_envs.clustering.config import ClusteringConfig


class Outcome(NamedTuple):
    clusters: np.ndarray  # [B, K]: the lowest member of each user's cluster, after eviction
    user_rates_bps: np.ndarray  # [B, K]
    outage: np.ndarray  # [B, K]: alone, and under the minimum rate
    sum_rate_bps: np.ndarray  # [B]
    reward: np.ndarray  # [B]


def read_observations(observations: Any, config: ClusteringConfig) -> tuple[np.ndarray, np.ndarray]:
    """Linear gains `[B, J, K]` and owners `[B, J]`."""
    gains = config.gains_from_observations(observations)
    owners = config.layout.read("owners", np.asarray(observations)).argmax(axis=2)
    return gains, checked_owners(owners, config, len(gains))


def checked_owners(owners: Any, config: ClusteringConfig, batch: int) -> np.ndarray:
    values = checks.array("owners", owners, (batch, config.subcarriers), np.int64)
    steps = np.diff(np.sort(values, axis=1), axis=1, prepend=-1, append=config.users)
    if not (steps.min() >= 0 and steps.max() <= 1 and steps[:, 0].all() and steps[:, -1].all()):
        raise ValueError(f"owners must name only the users 0 to {config.users - 1}, and each at least once")
    return values


def is_flat(gains: np.ndarray) -> bool:
    return bool((gains == gains[:, :1]).all())


def evaluate(gains: Any, owners: Any, labels: Any, config: ClusteringConfig) -> Outcome:
    """What the environment makes of cluster numbers `labels[B, K]` on `gains[B, J, K]` with `owners[B, J]`."""
    gains = config.checked_gains(gains)
    owners, labels = checked_owners(owners, config, len(gains)), config.controls.read(labels, (len(gains),), "labels")
    return Outcome(*power.run(gains, owners, labels, config.rules, is_flat(gains)))
