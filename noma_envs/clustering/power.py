"""Power and rates inside a cluster, and the eviction rule.

The SIC rule is the one that Kumaresan et al. take from Ali, Tabassum and Hossain, IEEE Access 4, 2016.
"""

from typing import Any, NamedTuple

import numpy as np

from noma_envs.jit import formula, kernel, small_kernel
from noma_envs.threads import Rows

# The kernels' constants: `power_w` is a subcarrier's, and `margin` is the SIC margin as a ratio.
RULES = np.dtype([(name, "f8") for name in ("noise_w", "subcarrier_hz", "power_w", "margin", "min_rate_bps")])

MISSES_RATE, MISSES_SIC = -1.0, -2.0  # what `cluster_nats` returns for an infeasible cluster

_RENORMALISE = 1e200


class Slot(NamedTuple):
    """One slot as `cluster_nats` needs it, with its working space."""

    floors_w: np.ndarray  # [J, K]: noise power over gain, the power that gives an SNR of 1
    owned: np.ndarray  # [J]: the subcarriers, grouped by owner
    first_owned: np.ndarray  # [K + 1]
    scratch: np.ndarray  # [3, K]
    order: np.ndarray  # [K]
    nats: np.ndarray  # [K]: each member's rate over all of the last cluster's subcarriers


@formula
def new_slot(subcarriers: int, users: int) -> Slot:
    return Slot(
        np.empty((subcarriers, users)),
        np.empty(subcarriers, np.int64),
        np.empty(users + 1, np.int64),
        np.empty((3, users)),
        np.empty(users, np.int64),
        np.empty(users),
    )


@formula
def load_slot(slot: Slot, gains: np.ndarray, owners: np.ndarray, noise_w: float, flat: bool) -> None:
    subcarriers, users = gains.shape
    for j in range(1 if flat else subcarriers):
        for k in range(users):
            slot.floors_w[j, k] = noise_w / (gains[j, k] + 1e-100)
    for k in range(users + 1):
        slot.first_owned[k] = 0
    for j in range(subcarriers):
        slot.first_owned[np.uint64(owners[j] + 1)] += 1
    for k in range(users):
        slot.first_owned[k + 1] += slot.first_owned[k]
        slot.order[k] = slot.first_owned[k + 1]
    for j in range(0 if flat else subcarriers):
        owner = np.uint64(owners[j])
        slot.order[owner] -= 1
        slot.owned[np.uint64(slot.order[owner])] = j


@formula
def cluster_nats(slot: Slot, members: np.ndarray, size: int, rule: Any, flat: bool) -> float:
    """The throughput of the cluster `members[:size]` under its best powers, summed over its subcarriers.

    On a subcarrier, with members from strongest (1) to weakest, y their gain over the noise power, and q_i the total
    power of members 1 to i, member i gets ln((1 + q_i y_i) / (1 + q_(i-1) y_i)). Throughput rises with every q, so from
    the weakest down each is as large as the minimum rate and the SIC margin allow:

        q_(i-1) = min(((1 + q_i y_i) / phi - 1) / y_i, (q_i - margin / y_(i-1)) / 2)

    where phi = 2^(minimum rate / the cluster's bandwidth). A user alone is always feasible. If `flat`, one subcarrier
    stands for all. Of equal gains, the one listed first counts as stronger. `rule` is one record of `RULES`.
    """
    subcarrier_hz, power_w, margin, min_rate_bps = rule.subcarrier_hz, rule.power_w, rule.margin, rule.min_rate_bps
    floors_w, owned, first_owned, scratch, order, nats = slot
    floor, ranked, product = 0, 1, 2
    count = 0
    for i in range(size):
        count += first_owned[members[i] + 1] - first_owned[members[i]]
        nats[i], scratch[product, i] = 0.0, 1.0
    per_phi = np.exp2(-min_rate_bps / (count * subcarrier_hz)) if size > 1 else 1.0
    for owner in range(1 if flat else size):
        first = first_owned[members[owner]]
        for place in range(first, first + 1 if flat else first_owned[members[owner] + 1]):
            j = np.uint64(0 if flat else owned[place])
            for i in range(size):
                scratch[floor, i] = floors_w[j, np.uint64(members[i])]
            for i in range(size):  # a sort with no branches
                rank = np.uint64(0)
                for other in range(size):
                    tie = (scratch[floor, other] == scratch[floor, i]) & (other < i)
                    rank += np.uint64((scratch[floor, other] < scratch[floor, i]) | tie)
                order[rank], scratch[ranked, rank] = i, scratch[floor, i]
            q = sic_q = power_w
            for step in range(size):
                rank = np.uint64(size - 1 - step)
                floor_w, below = scratch[ranked, rank], 0.0
                for_rate = q * per_phi - floor_w * (1 - per_phi)
                if rank:
                    gap_w = margin * scratch[ranked, rank - np.uint64(1)]
                    below, sic_q = min(for_rate, (q - gap_w) / 2), (sic_q - gap_w) / 2
                if for_rate < 0 or (rank and below <= 0):
                    return MISSES_SIC if sic_q <= 0 else MISSES_RATE
                member = np.uint64(order[rank])
                scratch[product, member] *= (floor_w + q) / (floor_w + below)
                if scratch[product, member] > _RENORMALISE:
                    nats[member] += np.log(scratch[product, member])
                    scratch[product, member] = 1.0
                q = below
    total = 0.0
    for i in range(size):
        nats[i] = (nats[i] + np.log(scratch[product, i])) * (count if flat else 1)
        total += nats[i]
    return total


@formula
def rank_users(gains: np.ndarray, flat: bool, sums: np.ndarray, ranked: np.ndarray) -> None:
    """List the users by falling mean gain, the lower index first on a tie."""
    subcarriers, users = gains.shape
    for k in range(users):
        sums[k] = 0.0
    for j in range(1 if flat else subcarriers):
        for k in range(users):
            sums[k] += gains[j, k]
    for k in range(users):
        rank = 0
        for other in range(users):
            rank += (sums[other] > sums[k]) | ((sums[other] == sums[k]) & (other < k))
        ranked[rank] = k


@kernel
def play(
    gains: Rows,
    owners: Rows,
    labels: Rows,
    rules: np.ndarray,
    flat: bool,
    clusters: Rows,
    user_rates_bps: Rows,
    outage: Rows,
    sum_rates_bps: Rows,
    rewards: Rows,
) -> None:
    """Form the clusters of `labels[B * tries, K]` on `gains[B, 1, J, K]`, evicting the weakest where needed."""
    batch, _, subcarriers, users = gains.shape
    by_subcarrier = gains.reshape(batch, subcarriers, users)
    room = new_slot(subcarriers, users), np.empty(users), np.empty((4, users), np.int64)
    outputs = clusters, user_rates_bps, outage, sum_rates_bps, rewards
    _play(by_subcarrier, owners, labels, rules, flat, room, outputs)


@small_kernel
def _play(
    gains: np.ndarray, owners: np.ndarray, labels: np.ndarray, rules: np.ndarray, flat: bool, room: Any, outputs: Any
) -> None:
    (batch, subcarriers, users), (slot, sums, lists) = gains.shape, room
    ranked, members, strongest, next_weaker = lists[0], lists[1], lists[2], lists[3]
    clusters, user_rates_bps, outage, sum_rates_bps, rewards = outputs
    rule, tries = rules[0], len(labels) // batch
    bps_per_nat = rule.subcarrier_hz / np.log(2.0)
    for b in range(batch):
        load_slot(slot, gains[b], owners[b], rule.noise_w, flat)
        rank_users(gains[b], flat, sums, ranked)
        for row in range(b * tries, (b + 1) * tries):
            for k in range(users):
                strongest[k] = -1
            for rank in range(users - 1, -1, -1):
                k = ranked[rank]
                next_weaker[k], strongest[labels[row, k]] = strongest[labels[row, k]], k
            total_bps = 0.0
            for label in range(users):
                size, k = 0, strongest[label]
                while k >= 0:
                    members[size], size, k = k, size + 1, next_weaker[k]
                waiting = size  # members[size:waiting] have been evicted
                while waiting:
                    if cluster_nats(slot, members, size, rule, flat) < 0:
                        size -= 1
                        continue
                    lowest = users
                    for i in range(size):
                        lowest = min(lowest, members[i])
                    for i in range(size):
                        rate_bps = slot.nats[i] * bps_per_nat
                        clusters[row, members[i]], user_rates_bps[row, members[i]] = lowest, rate_bps
                        outage[row, members[i]] = size == 1 and rate_bps < rule.min_rate_bps
                        total_bps += rate_bps
                    for i in range(waiting - size):
                        members[i] = members[size + i]
                    waiting, size = waiting - size, 1
            sum_rates_bps[row], rewards[row] = total_bps, total_bps / (subcarriers * rule.subcarrier_hz)


def run(gains: np.ndarray, owners: np.ndarray, labels: np.ndarray, rules: np.ndarray, flat: bool) -> tuple:
    """`play` on checked arrays. Returns its five outputs."""
    outputs = new_outputs(*labels.shape)
    play(np.ascontiguousarray(gains)[:, None], owners, labels, rules, flat, *outputs)
    return outputs


def new_outputs(rows: int, users: int) -> tuple[np.ndarray, ...]:
    by_user = (np.zeros((rows, users), dtype) for dtype in (np.int64, np.float32, bool))
    return *by_user, np.zeros(rows, np.float32), np.zeros(rows)
