"""The per-slot solver that every scheduler shares: pairs and power levels for given values of each user's rate.

User k's rate r, in nats, is worth the sum over tiers t of `slopes[k, t] * min(r, caps[k, t])`. Caps couple a user's
subchannels, and the split follows the task's weights and not these, so no dynamic program is exact here. Instead each
link in turn takes its best pair and level, with the harm to other cells counted in full.
"""

import numpy as np

from noma_agents.chunks import chunks
from noma_envs._kernels.fastmath import ONE, ZERO, log1p
from noma_envs.allocation.tile import single
from noma_envs.interface.power_scale import LEVEL_SHARES, LEVELS
from noma_envs.jit import formula, kernel
from noma_envs.multicell import MultiCellConfig
from noma_envs.phy import mcs
from noma_envs.phy.pair import Link, pair_sinrs

TIERS = 4
UNCAPPED = 1e9

_LANES = 16  # the levels, padded to whole vectors
# `line` holds these rows end to end, each with a lane for every power level: both users' SINRs per watt, a link's
# watts, its worth to its users, the worth to the other cells less the energy's price, and the level's own watts.
_PSI_A, _PSI_B, _WATTS, _WORTH, _OTHERS, _LEVEL_W = range(6)
# A user's columns: its nats so far in this plan, its weight in the split, the factor on its SINR and the most that the
# product can be, then its slopes and its caps.
_SERVED, _SPLIT_WEIGHT, _BACKOFF, _MOST_SINR, _SLOPES, _CAPS = 0, 1, 2, 3, 4, 4 + TIERS

# Under link adaptation a rate is modelled as a share of Shannon's at a lower SINR. `mcs.threshold` asks for so many dB
# for each bit, where Shannon asks for 3, and a tenth of the blocks are lost.
_DB_PER_BIT = 10 * np.log10(2)
_MCS_SHARE = 0.9 * _DB_PER_BIT / (_DB_PER_BIT + mcs.GAP_DB_PER_BIT)


def schedule(
    config: MultiCellConfig,
    gains: np.ndarray,
    split_weights: np.ndarray,
    slopes: np.ndarray,
    caps: np.ndarray,
    offsets_db: np.ndarray,
    fixed_pairs: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs and watts `[B, M, N]` for the most value less `config.cost_per_w` a watt.

    `slopes` and `caps` are `[B, K, TIERS]`, and link adaptation's `offsets_db` are `[B, K]`.
    The highest level allowed rises from sweep to sweep. Otherwise the first link would take on a whole backlog at
    high power, and no single move could spread it out again.
    """
    backoffs, least_sinr, most_sinr = np.ones_like(split_weights), ZERO, config.rules["max_sinr"].item()
    if config.rate_model == "mcs":
        backoffs, least_sinr = 10 ** (-(mcs.GAP_DB + offsets_db) / 10), mcs.THRESHOLDS[0]
        slopes, caps = slopes * _MCS_SHARE, caps / _MCS_SHARE
        most_sinr = np.minimum(most_sinr * backoffs, mcs.THRESHOLDS[-1] * 10 ** (-mcs.GAP_DB / 10))
    columns = np.stack(np.broadcast_arrays(0, split_weights, backoffs, most_sinr), axis=2)
    users = np.concatenate([columns, slopes, caps], 2, dtype=np.float32)
    budgets_w = config.budgets_w.astype(np.float32)
    watts = np.minimum(LEVEL_SHARES * budgets_w[:, None], config.rules["link_power_w"])
    typical = (watts < np.float64(config.typical_w)).sum(axis=1)
    top = np.full_like(typical, LEVELS)
    ceilings = (typical - 2, typical - 1, typical, top, top) if config.cost_per_w else (top - 3, top, top)
    pairs = np.zeros(gains.shape[:3], np.int64) if fixed_pairs is None else fixed_pairs.copy()
    power_w, tables = np.zeros(pairs.shape, np.float32), config.pairs
    counts = tables.counts * (fixed_pairs is None)
    heard, limits = gains * np.float32(1 / config.noise_w), np.clip(ceilings, 0, LEVELS - 1)
    problem = (
        tables.users,
        counts,
        single(config.link),
        least_sinr,
        config.cost_per_w,
        budgets_w,
        watts,
        limits,
    )
    visit_steps = _LANES * int(tables.counts.max()) + config.cells * (config.cells + _LANES + max(config.cell_users))
    for some in chunks(len(gains), len(limits) * config.cells * config.subchannels * visit_steps):
        _ascend(heard[some], users[some], *problem, pairs[some], power_w[some])
    return pairs, power_w


@formula
def _receiver(user: np.ndarray, k: int, least_sinr: float) -> tuple:
    return user[k, _SPLIT_WEIGHT], user[k, _BACKOFF], least_sinr, user[k, _MOST_SINR]


@formula
def _nats(sinr: float, receiver: tuple) -> float:
    _, backoff, least_sinr, most_sinr = receiver
    return log1p(min(sinr * backoff, most_sinr) if sinr >= least_sinr else ZERO)


@formula
def _link_nats(psi_a: float, psi_b: float, watts: float, receiver_a: tuple, receiver_b: tuple, link: Link) -> tuple:
    sinr_a, sinr_b = pair_sinrs(psi_a, psi_b, watts, receiver_a[0], receiver_b[0], link)
    return _nats(sinr_a, receiver_a), _nats(sinr_b, receiver_b)


@formula
def _room(user: np.ndarray, k: int, elsewhere: float) -> tuple:
    """A user's slopes, and what its caps leave beyond the rate that it has `elsewhere`."""
    slopes = user[k, _SLOPES], user[k, _SLOPES + 1], user[k, _SLOPES + 2], user[k, _SLOPES + 3]
    return slopes, (
        max(user[k, _CAPS] - elsewhere, ZERO),
        max(user[k, _CAPS + 1] - elsewhere, ZERO),
        max(user[k, _CAPS + 2] - elsewhere, ZERO),
        max(user[k, _CAPS + 3] - elsewhere, ZERO),
    )


@formula
def _worth(room: tuple, nats: float) -> float:
    (s0, s1, s2, s3), (c0, c1, c2, c3) = room
    return s0 * min(nats, c0) + s1 * min(nats, c1) + s2 * min(nats, c2) + s3 * min(nats, c3)


@formula
def _value_lanes(
    line: np.ndarray, user: np.ndarray, a: int, b: int, own_a: float, own_b: float, link: Link, least_sinr: float
) -> None:
    """Set each lane's worth of a link to users a and b, whose served rates include `own_a` and `own_b` from it."""
    room_a, room_b = _room(user, a, user[a, _SERVED] - own_a), _room(user, b, user[b, _SERVED] - own_b)
    receivers = _receiver(user, a, least_sinr), _receiver(user, b, least_sinr)
    for i in range(_LANES):
        nats_a, nats_b = _link_nats(
            line[_PSI_A * _LANES + i],
            line[_PSI_B * _LANES + i],
            line[_WATTS * _LANES + i],
            receivers[0],
            receivers[1],
            link,
        )
        line[_WORTH * _LANES + i] = _worth(room_a, nats_a) + _worth(room_b, nats_b)


@formula
def _disturbance(heard: np.ndarray, power_w: np.ndarray, m: int, n: int, k: int) -> float:
    total = ONE
    for c in range(len(power_w)):
        total += (c != m) * heard[c, n, k] * power_w[c, n]
    return total


@kernel
def _ascend(
    all_heard: np.ndarray,
    all_users: np.ndarray,
    members: np.ndarray,
    counts: np.ndarray,
    link: Link,
    least_sinr: float,
    price: float,
    budgets_w: np.ndarray,
    level_w: np.ndarray,
    ceilings: np.ndarray,
    all_pairs: np.ndarray,
    all_power_w: np.ndarray,
) -> None:
    """A count of 0 keeps a cell's pairs as given. `level_w` is `[M, levels]`, and `ceilings` `[sweeps, M]`."""
    batch, cells, subchannels, total = all_heard.shape
    line, psi = np.zeros(6 * _LANES, np.float32), np.zeros(total, np.float32)
    for e in range(batch):
        heard, user, pairs, power_w = all_heard[e], all_users[e], all_pairs[e], all_power_w[e]
        nats = np.zeros((cells, subchannels, 2), np.float32)
        for visit in range(len(ceilings) * subchannels * cells):
            n, m = visit // cells % subchannels, visit % cells
            ceiling = ceilings[visit // (subchannels * cells), m]
            for level in range(level_w.shape[1]):
                line[_LEVEL_W * _LANES + level] = level_w[m, level]
            before_w, power_w[m, n] = power_w[m, n], ZERO

            # What each level of link (m, n) leaves the other cells on its subchannel.
            for i in range(_LANES):
                line[_OTHERS * _LANES + i] = -price * line[_LEVEL_W * _LANES + i]
            for c in range(cells):
                if c != m and power_w[c, n] > 0:
                    a, b = members[c, pairs[c, n], 0], members[c, pairs[c, n], 1]
                    rest_a, rest_b = _disturbance(heard, power_w, c, n, a), _disturbance(heard, power_w, c, n, b)
                    direct_a, direct_b, cross_a, cross_b = (
                        heard[c, n, a],
                        heard[c, n, b],
                        heard[m, n, a],
                        heard[m, n, b],
                    )
                    for i in range(_LANES):
                        line[_PSI_A * _LANES + i] = direct_a / (rest_a + cross_a * line[_LEVEL_W * _LANES + i])
                        line[_PSI_B * _LANES + i] = direct_b / (rest_b + cross_b * line[_LEVEL_W * _LANES + i])
                    for i in range(_LANES):
                        line[_WATTS * _LANES + i] = power_w[c, n]
                    _value_lanes(line, user, a, b, nats[c, n, 0], nats[c, n, 1], link, least_sinr)
                    for i in range(_LANES):
                        line[_OTHERS * _LANES + i] += line[_WORTH * _LANES + i]

            # The link's best pair and level, within what the cell's other links leave of the budget.
            for u in range(2):
                user[members[m, pairs[m, n], u], _SERVED] -= nats[m, n, u]
                nats[m, n, u] = ZERO
            spare_w = budgets_w[m] * np.float32(1.00001) - power_w[m].sum()
            while level_w[m, ceiling] > spare_w and ceiling:
                ceiling -= 1
            for i in range(_LANES):
                line[_WATTS * _LANES + i] = line[_LEVEL_W * _LANES + i]
            first, last = (0, counts[m]) if counts[m] else (pairs[m, n], pairs[m, n] + 1)
            for k in range(members[m, 0, 0], members[m, last - 1, 1] + 1):
                psi[k] = heard[m, n, k] / _disturbance(heard, power_w, m, n, k)
            best = line[_OTHERS * _LANES : _OTHERS * _LANES + 1]  # level 0, off, holds the best so far
            for pair in range(first, last):
                a, b = members[m, pair, 0], members[m, pair, 1]
                psi_a, psi_b = psi[a], psi[b]
                for i in range(_LANES):
                    line[_PSI_A * _LANES + i], line[_PSI_B * _LANES + i] = psi_a, psi_b
                _value_lanes(line, user, a, b, ZERO, ZERO, link, least_sinr)
                for level in range(1, ceiling + 1):
                    value = line[_WORTH * _LANES + level] + line[_OTHERS * _LANES + level]
                    if value > best[0]:
                        best[0], pairs[m, n], power_w[m, n] = value, pair, level_w[m, level]

            # The new rates of every link that the move touched.
            for c in range(cells):
                if c == m or power_w[m, n] != before_w:
                    a, b = members[c, pairs[c, n], 0], members[c, pairs[c, n], 1]
                    psi_a = heard[c, n, a] / _disturbance(heard, power_w, c, n, a)
                    psi_b = heard[c, n, b] / _disturbance(heard, power_w, c, n, b)
                    receivers = _receiver(user, a, least_sinr), _receiver(user, b, least_sinr)
                    now = _link_nats(psi_a, psi_b, power_w[c, n], receivers[0], receivers[1], link)
                    user[a, _SERVED] += now[0] - nats[c, n, 0]
                    user[b, _SERVED] += now[1] - nats[c, n, 1]
                    nats[c, n, 0], nats[c, n, 1] = now
