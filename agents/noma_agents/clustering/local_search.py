"""Move and swap users between feasible clusters until nothing gains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from noma_agents.chunks import chunks
from noma_agents.clustering.agent import ClusteringAgent
from noma_agents.clustering.ranks import by_gain, to_users
from noma_envs.clustering import ClusteringConfig, power, read_observations
from noma_envs.clustering.model import is_flat
from noma_envs.clustering.power import Slot, cluster_nats, load_slot, new_slot
from noma_envs.jit import kernel

_LEAST_GAIN_NATS = 1e-7


def with_headroom(config: ClusteringConfig) -> np.ndarray:
    """Slightly stricter constraints. Gains decoded from an observation are off by up to 1e-5, and a cluster that is
    only just feasible under them might be broken up."""
    rules = config.rules.copy()
    rules["noise_w"] *= 1 + 2e-5
    return rules


def search(gains: np.ndarray, owners: np.ndarray, config: ClusteringConfig, starts: int, kicks: int = 0) -> np.ndarray:
    """Cluster numbers `[B, K]`, from the best `starts` interleavings by gain rank, for checked arrays.

    Each of `kicks` further starts is the best so far with three users sent to other clusters.
    """
    batch, _, users = gains.shape
    order, flat, rules = by_gain(gains), is_flat(gains), with_headroom(config)
    dealt = np.stack([to_users(np.arange(users) % count, order) for count in range(1, users // 2 + 2)], axis=1)
    rewards = np.concatenate(
        [
            power.run(gains[some], owners[some], dealt[some].reshape(-1, users), rules, flat)[4]
            for some in _chunks(gains, flat)
        ]
    ).reshape(batch, -1)
    rows, rng = np.arange(batch), np.random.default_rng(0)
    best, best_nats = np.zeros((batch, users), np.int64), np.full(batch, -1.0)
    for choice in [*np.argsort(-rewards, axis=1)[:, :starts].T, *[None] * kicks]:
        labels = best.copy() if choice is None else dealt[rows, choice]
        if choice is None:
            moved, targets = rng.integers(users, size=(2, 3))
            labels[rows[:, None], order[:, moved]] = best[rows[:, None], order[:, targets]]
        labels, nats = polish(gains, owners, labels, rules, flat)
        better = nats > best_nats
        best[better], best_nats[better] = labels[better], nats[better]
    return best


def polish(gains: np.ndarray, owners: np.ndarray, labels: np.ndarray, rules: np.ndarray, flat: bool) -> tuple:
    """The local optimum reached from `labels` after eviction, and its throughput in nats."""
    clusters, nats = np.empty_like(labels), np.empty(len(gains))
    for some in _chunks(gains, flat):
        clusters[some] = power.run(gains[some], owners[some], labels[some], rules, flat)[0]
        _climb(gains[some], owners[some], rules, flat, clusters[some], nats[some])
    return clusters, nats


def _chunks(gains: np.ndarray, flat: bool) -> Iterator[slice]:
    """Each of K users tries about K moves, and each move looks at K users and at its clusters' subcarriers."""
    batch, subcarriers, users = gains.shape
    return chunks(batch, 10 * users**2 * (users if flat else users + subcarriers))


class LocalSearch(ClusteringAgent):
    group, helped_by = "model", "a solver"

    def act(self, observations: np.ndarray) -> np.ndarray:
        return search(*read_observations(observations, self.config), self.config, starts=2)


@kernel
def _value(
    slot: Slot,
    labels: np.ndarray,
    label: int,
    leaves: int,
    joins: int,
    members: np.ndarray,
    rule: Any,
    flat: bool,
) -> float:
    """A cluster's throughput after one user leaves it and one joins, either of which may be -1. Infeasible is -inf."""
    size = 0
    for k in range(len(labels)):
        members[size] = k
        size += ((labels[k] == label) & (k != leaves)) | (k == joins)
    nats = cluster_nats(slot, members, size, rule, flat) if size else 0.0
    return nats if nats >= 0 else -np.inf


@kernel
def _climb(
    gains: np.ndarray, owners: np.ndarray, rules: np.ndarray, flat: bool, clusters: np.ndarray, totals: np.ndarray
) -> None:
    batch, subcarriers, users = gains.shape
    slot, members = new_slot(subcarriers, users), np.empty(users + 1, np.int64)
    values, nobody = np.empty(users), int(np.int64(-1))  # no literal, which would compile `_value` again for each use
    for b in range(batch):
        load_slot(slot, gains[b], owners[b], rules[0].noise_w, flat)
        labels = clusters[b]
        for label in range(users):
            values[label] = _value(slot, labels, label, nobody, nobody, members, rules[0], flat)
        k = idle = 0
        while idle < users:
            k, idle, home = (k + 1) % users, idle + 1, labels[(k + 1) % users]
            without = _value(slot, labels, home, k, nobody, members, rules[0], flat)
            best_gain, best = _LEAST_GAIN_NATS, (nobody, nobody, 0.0, 0.0)
            tried_alone = False
            for option in range(users + k):  # each cluster to move to, then each earlier user to swap with
                partner = option - users if option >= users else nobody
                label = labels[partner] if partner >= 0 else option
                if label == home or (values[label] == 0 and tried_alone):
                    continue
                tried_alone |= values[label] == 0
                there = _value(slot, labels, label, partner, k, members, rules[0], flat)
                if there < 0:
                    continue
                here = _value(slot, labels, home, k, partner, members, rules[0], flat) if partner >= 0 else without
                if here + there - values[home] - values[label] > best_gain:
                    best_gain, best = here + there - values[home] - values[label], (label, partner, here, there)
            label, partner, here, there = best
            if label >= 0:
                labels[k], values[home], values[label], idle = label, here, there, 0
                if partner >= 0:
                    labels[partner] = home
        totals[b] = values.sum()
