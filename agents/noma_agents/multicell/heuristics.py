"""Pairing rules that need no training and no search."""

import numpy as np

from noma_agents.multicell.agent import MultiCellAgent
from noma_envs.allocation.greedy import greedy_seats
from noma_envs.allocation.groups import pair_index
from noma_envs.multicell import MultiCellConfig


class Rule(MultiCellAgent):
    group = "allocator dinkelbach"  # also where power is part of the action


class Random(Rule):
    acts = "per agent"

    def __init__(self, config: MultiCellConfig, seed: int = 0) -> None:
        super().__init__(config)
        self.seed = seed

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        pairs = self.config.pairs
        return self.draws.integers(pairs.counts[:, None], len(observations), *pairs.shape)


class NearFar(Rule):
    """Rank a cell's users by mean gain. Pair the first with the last, the second with the last but one, and so on,
    and deal these pairs to the subchannels in turn."""

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        config = self.config
        mean_gains = config.gains_from_observations(observations).mean(axis=2)
        ranked = _ranked_in_cells(config, mean_gains[:, config.pairs.home, np.arange(config.total_users)])
        sizes = config.pairs.sizes[:, None]
        cells, turns = np.arange(config.cells)[:, None], np.arange(config.subchannels)
        if config.places == 1:
            return ranked[:, cells, turns % sizes]
        near = turns % ((sizes + 1) // 2)
        far = np.maximum(sizes - 1 - near, near + 1)  # an odd cell's middle user joins the next weaker one
        one, two = ranked[:, cells, near], ranked[:, cells, far]
        return pair_index(np.minimum(one, two), np.maximum(one, two), sizes)


class Greedy(Rule):
    """Each link's two highest-SINR users, with every link at `config.typical_w`."""

    acts = "per agent"

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        config = self.config
        gains, roster = config.gains_from_observations(observations), config.roster_from_observations(observations)
        return config.pairs.indices_of(greedy_seats(gains, roster, config.places, config.noise_w / config.typical_w))


def _ranked_in_cells(config: MultiCellConfig, scores: np.ndarray) -> np.ndarray:
    """From scores `[..., K]`, each cell's own user numbers `[..., M, most users]`, best first."""
    places = np.arange(max(config.cell_users))
    users = np.minimum(config.pairs.first_user[:-1, None] + places, config.total_users - 1)
    by_cell = np.where(places < config.pairs.sizes[:, None], scores[..., users], -np.inf)
    return np.argsort(-by_cell, axis=-1, kind="stable")
