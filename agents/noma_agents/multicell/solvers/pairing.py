"""Pairs for given powers. Interference does not depend on other cells' pairs, so each cell is solved alone."""

from typing import Any

import numpy as np

from noma_agents.multicell.agent import MultiCellAgent
from noma_agents.multicell.solvers.covering import UNCONSTRAINED, best_cover, subchannels_needed
from noma_envs.jit import formula, kernel
from noma_envs.multicell import MultiCellConfig, allocators
from noma_envs.multicell.pairs import pair_index
from noma_envs.multicell.slot import Constants
from noma_envs.multicell.tile import single
from noma_envs.radio.fastmath import ONE, log1p
from noma_envs.radio.link import pair_sinrs

MAX_EXACT_USERS = 16  # in a cell, under coverage: the dynamic program has 2^users states
_IDLE_W = np.float32(1e-9)  # a link that is off is paired as if barely on, so that it has good users to come back to


class Pairing:
    """The cell-by-cell solver for one config. It is exact where it can be, and otherwise uses swap matching."""

    def __init__(self, config: MultiCellConfig, exact: bool = True) -> None:
        self.config = config
        pairs = config.pairs
        needed = {
            size: subchannels_needed((size,), config.subchannels, config.places) if config.coverage else UNCONSTRAINED
            for size in set(config.cell_users)
            if exact and (size <= MAX_EXACT_USERS or not config.coverage)
        }
        self.exact = needed.keys() == set(config.cell_users)
        local = pairs.users - pairs.first_user[:-1, None, None]
        masks = np.bitwise_or.reduce(1 << np.minimum(local, MAX_EXACT_USERS), axis=2) * config.coverage
        starts = dict(zip(needed, np.cumsum([0, *map(len, needed.values())])))
        spans = np.array([(starts.get(size, 0), len(needed.get(size, ()))) for size in config.cell_users], np.int64)
        flat_needed = np.concatenate([*needed.values(), UNCONSTRAINED])
        self.tables = (pairs.users, pairs.first_user, pairs.counts, masks, flat_needed, spans)
        self.covering = np.zeros((1, *pairs.shape), np.int64)
        pairs.repair(self.covering)

    def __call__(self, gains: np.ndarray, power_w: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """On checked arrays."""
        pairs = self.covering.repeat(len(gains), axis=0)
        config = self.config
        improve_pairs(
            gains, power_w, weights, config.constants, config.coverage, self.tables, pairs, np.empty_like(power_w)
        )
        return pairs


def best_pairs(gains: Any, power_w: Any, config: MultiCellConfig, weights: Any = None) -> np.ndarray:
    """The pairs `[B, M, N]` with the highest sum rate, weighted by `weights[B, K]` if given, at the given powers."""
    pairing = Pairing(config)
    if not pairing.exact:
        raise ValueError(f"exact pairing under coverage takes at most {MAX_EXACT_USERS} users a cell")
    gains = config.checked_gains(gains)
    power_w = allocators.checked_power("the powers", config, power_w, len(gains))
    return pairing(gains, power_w, allocators.checked_weights(config, weights, len(gains)))


class Matching(MultiCellAgent):
    """Swap matching at equal powers, then the default allocator's power."""

    group = "model"

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.pairing = Pairing(config, exact=False)

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        config = self.config
        power_w = np.full((len(observations), *config.pairs.shape), config.typical_w, np.float32)
        weights = allocators.checked_weights(config, None, len(observations))
        return self.pairing(config.gains_from_observations(observations), power_w, weights)


@kernel
def improve_pairs(
    gains: np.ndarray,
    power_w: np.ndarray,
    weights: np.ndarray,
    constants: Constants,
    coverage: bool,
    tables: tuple,
    pairs: np.ndarray,
    link_nats: np.ndarray,
) -> None:
    """Improve covering `pairs[B, M, N]` in place, and write each link's weighted rate to `link_nats`."""
    users, first_user, counts, masks, needed, spans = tables
    batch, cells, subchannels, total = gains.shape
    noise_w, link = constants[0], single(constants[5:])
    psi = np.empty((subchannels, total), np.float32)
    terms = np.ones((6, subchannels * users.shape[1]), np.float32)
    value, psi_a, psi_b, power, weight_a, weight_b = 0, 1, 2, 3, 4, 5
    for b in range(batch):
        for m in range(cells):
            first, size = first_user[m], first_user[m + 1] - first_user[m]
            count = counts[m]
            for n in range(subchannels):
                for k in range(np.uint64(first), np.uint64(first + size)):
                    disturbance = ONE
                    for c in range(cells):
                        disturbance += (c != m) * power_w[b, c, n] * (gains[b, c, n, k] * np.float32(1 / noise_w))
                    psi[n, k] = gains[b, m, n, k] * np.float32(1 / noise_w) / disturbance
                for pair in range(count):
                    at, one, two = (
                        np.uint64(n * count + pair),
                        np.uint64(users[m, pair, 0]),
                        np.uint64(users[m, pair, 1]),
                    )
                    terms[psi_a, at], terms[psi_b, at] = psi[n, one], psi[n, two]
                    terms[power, at] = max(power_w[b, m, n], _IDLE_W)
                    if len(weights):
                        terms[weight_a, at], terms[weight_b, at] = weights[b, one], weights[b, two]
            for i in range(subchannels * count):
                sinr_a, sinr_b = pair_sinrs(
                    terms[psi_a, i], terms[psi_b, i], terms[power, i], terms[weight_a, i], terms[weight_b, i], link
                )
                terms[value, i] = terms[weight_a, i] * log1p(sinr_a) + terms[weight_b, i] * log1p(sinr_b)
            values = terms[value, : subchannels * count].reshape(subchannels, count)
            if spans[m, 1]:
                best_cover(values, masks[m], needed[spans[m, 0] : spans[m, 0] + spans[m, 1]], pairs[b, m])
            else:
                _swap_matching(values, users[m], first, size, coverage, pairs[b, m])
            for n in range(subchannels):
                link_nats[b, m, n] = values[n, pairs[b, m, n]]


@formula
def _joined(one: int, two: int, first: int, size: int) -> int:
    return pair_index(min(one, two) - first, max(one, two) - first, size)


@kernel
def _swap_matching(
    values: np.ndarray, users: np.ndarray, first: int, size: int, coverage: bool, choice: np.ndarray
) -> None:
    """Until nothing gains: give a link another pair if no fewer users are served, or let two links swap users."""
    subchannels, count = values.shape
    places = 1 if users[0, 0] == users[0, 1] else 2
    links = np.zeros(size, np.int64)  # that each user is on
    for n in range(subchannels):
        for u in range(places):
            links[users[choice[n], u] - first] += 1
    improved = True
    while improved:
        improved = False
        for n in range(subchannels):
            freed, before = 0, choice[n]
            for u in range(places):
                links[users[before, u] - first] -= 1
                freed += links[users[before, u] - first] == 0
            for pair in range(count):
                taken = (links[users[pair, 0] - first] == 0) + (places - 1) * (links[users[pair, 1] - first] == 0)
                if values[n, pair] > values[n, choice[n]] and (taken >= freed or not coverage):
                    choice[n], improved = pair, True
            for u in range(places):
                links[users[choice[n], u] - first] += 1
            for other in range(n):
                for move in range(0 if places == 2 else 4, 5):
                    here, there = choice[other], choice[n]  # move 4 swaps both users
                    if move < 4:
                        leaves, stays = users[choice[n], move % 2], users[choice[n], 1 - move % 2]
                        comes, remains = users[choice[other], move // 2], users[choice[other], 1 - move // 2]
                        if comes == stays or leaves == remains:
                            continue
                        here, there = _joined(stays, comes, first, size), _joined(remains, leaves, first, size)
                    if values[n, here] + values[other, there] > values[n, choice[n]] + values[other, choice[other]]:
                        choice[n], choice[other], improved = here, there, True
