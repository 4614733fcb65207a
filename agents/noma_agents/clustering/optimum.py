"""The best clustering of a slot, and an upper bound on it where that is out of reach.

A cluster's throughput depends on its members alone, so the task is set partitioning over the feasible clusters.
"""

from typing import Any

import numpy as np

from noma_agents.clustering.agent import ClusteringAgent
from noma_agents.clustering.local_search import search, with_headroom
from noma_agents.needs import NO_OWN_PARTS
from noma_envs.clustering import ClusteringConfig, read_observations
from noma_envs.clustering.model import checked_owners, is_flat
from noma_envs.clustering.power import MISSES_SIC, cluster_nats, load_slot, new_slot
from noma_envs.interface.scaling import LIMIT
from noma_envs.jit import kernel

MAX_EXACT_USERS, MAX_BOUND_USERS = 16, 26
_KICKS = 40


class Optimum(ClusteringAgent):
    """The paper's B-FS-UC. A dynamic program over subsets gives brute force's answer in 3^K / 2 steps.

    `exact` is False beyond `MAX_EXACT_USERS`, under a user's part, and once an observation clips a gain. It leaves out
    clusters that are feasible by less than the observation's rounding: see `with_headroom`.
    """

    group, helped_by = "model", "a solver"

    def __init__(self, config: ClusteringConfig) -> None:
        super().__init__(config)
        self.exact = config.users <= MAX_EXACT_USERS and bool(NO_OWN_PARTS.holds(config))

    def act(self, observations: np.ndarray) -> np.ndarray:
        gains, owners = read_observations(observations, self.config)
        if np.abs(self.config.layout.read("gains", observations)).max() >= LIMIT:
            self.exact = False
        if self.config.users > MAX_EXACT_USERS:
            return search(gains, owners, self.config, starts=4, kicks=_KICKS)
        labels = np.empty((len(gains), self.config.users), np.int64)
        rules, flat = with_headroom(self.config), is_flat(gains)
        for b in range(len(gains)):
            _partition(*_feasible_clusters(gains[b], owners[b], rules, flat), labels[b])
        return labels


def upper_bound(gains: Any, owners: Any, config: ClusteringConfig) -> np.ndarray:
    """For each slot, the linear relaxation of set partitioning, by column generation over all feasible clusters."""
    from scipy.optimize import linprog

    if config.users > MAX_BOUND_USERS:
        raise ValueError(f"the bound lists every feasible cluster, and takes at most {MAX_BOUND_USERS} users")
    gains = config.checked_gains(gains)
    owners, users = checked_owners(owners, config, len(gains)), np.arange(config.users)
    bounds = np.empty(len(gains))
    for b in range(len(gains)):
        masks, nats = _feasible_clusters(gains[b], owners[b], config.rules, is_flat(gains))
        columns = np.flatnonzero(masks & (masks - 1) == 0)
        while True:
            member = (masks[columns] >> users[:, None]) & 1
            prices = -linprog(-nats[columns], A_eq=member, b_eq=np.ones(len(users))).eqlin.marginals
            surplus = _surplus(masks, nats, prices)
            surplus_order = np.argpartition(-surplus, min(100, len(masks) - 1))[:100]
            new = np.setdiff1d(surplus_order[surplus[surplus_order] > 1e-6], columns)
            if not len(new):
                break
            columns = np.concatenate([columns, new])
        bounds[b] = (prices.sum() + len(users) * max(surplus.max(), 0)) / np.log(2) / config.subcarriers
    return bounds


@kernel
def _surplus(masks: np.ndarray, nats: np.ndarray, prices: np.ndarray) -> np.ndarray:
    surplus = nats.copy()
    for k in range(len(prices)):
        for i in range(len(masks)):
            surplus[i] -= (masks[i] >> k & 1) * prices[k]
    return surplus


@kernel
def _feasible_clusters(
    gains: np.ndarray, owners: np.ndarray, rules: np.ndarray, flat: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Bit masks and throughputs, depth first. A larger cluster can mend a missed minimum rate, but never a missed SIC
    margin, so only the second prunes."""
    subcarriers, users = gains.shape
    slot, members = new_slot(subcarriers, users), np.zeros(users + 1, np.int64)
    load_slot(slot, gains, owners, rules[0].noise_w, flat)
    masks, values = np.empty(1 << users, np.int64), np.empty(1 << users)  # untouched pages cost nothing
    count, size, mask = 0, 1, 1
    while size:
        nats = cluster_nats(slot, members, size, rules[0], flat)
        if nats >= 0:
            masks[count], values[count], count = mask, nats, count + 1
        last = members[size - 1]
        if nats != MISSES_SIC and last + 1 < users:
            members[size], size, mask = last + 1, size + 1, mask | 2 << last
            continue
        while size and members[size - 1] + 1 == users:
            size, mask = size - 1, mask ^ 1 << members[size - 1]
        if size:
            mask ^= 3 << members[size - 1]
            members[size - 1] += 1
    return masks[:count], values[:count]


@kernel
def _partition(masks: np.ndarray, nats: np.ndarray, labels: np.ndarray) -> None:
    """The best way to cluster a set is the best cluster for its lowest member, with the best way for the rest."""
    users = len(labels)
    everyone = (1 << users) - 1
    value, best, choice = np.full(everyone + 1, -np.inf), np.zeros(everyone + 1), np.zeros(everyone + 1, np.int64)
    for i in range(len(masks)):
        value[masks[i]] = nats[i]
    for group in range(2, everyone + 2, 2):  # user 0 is in the first cluster, so it is in no smaller set that we need
        group = min(group, everyone)
        lowest = group & -group
        others = companions = group ^ lowest
        top, top_cluster = value[lowest] + best[others], lowest
        while companions:
            total = value[np.uint64(companions | lowest)] + best[np.uint64(others ^ companions)]
            if total > top:
                top, top_cluster = total, companions | lowest
            companions = (companions - 1) & others
        best[group], choice[group] = top, top_cluster
    group, label = everyone, 0
    while group:
        for k in range(users):
            if choice[group] >> k & 1:
                labels[k] = label
        group, label = group ^ choice[group], label + 1
