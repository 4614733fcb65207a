"""Rules for who shares each link, which need no training and no search. They play any multi-cell task."""

from abc import abstractmethod
from typing import Any

import numpy as np

from noma_agents.multicell.agent import MultiCellAgent
from noma_agents.translated import action_for
from noma_envs.allocation.greedy import greedy_seats
from noma_envs.interface.actions import Choice
from noma_envs.multicell import MultiCellConfig

_MOST_NUMBERED = 10_000  # groups in a cell, beyond which `Random` spares their table


class Rule(MultiCellAgent):
    group, helped_by = "allocator dinkelbach", "an allocator"  # also where power is part of the action

    @abstractmethod
    def choose_seats(self, observations: np.ndarray) -> np.ndarray:
        """A fresh int64 array `[B, M, N, U]`. A seat that is empty, or is named again, leaves its place empty."""

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return self.config.pairs.indices_of(self.choose_seats(observations))

    def act(self, observations: np.ndarray) -> Any:
        return action_for(Choice(seats=self.choose_seats(observations)), self.config, self.config, observations)


class Random(Rule):
    """Each link draws one of the groups of its cell's users, all equally likely."""

    acts, sees = "per agent", "local"

    def __init__(self, config: MultiCellConfig, seed: int = 0) -> None:
        super().__init__(config)
        self.seed = seed

    def choose_seats(self, observations: np.ndarray) -> np.ndarray:
        config, groups, batch = self.config, self.config.pairs, len(observations)
        if not config.scenario.associates and groups.counts.max() <= _MOST_NUMBERED:
            return groups.seats_of(self.draws.integers(groups.counts[:, None], batch, *groups.shape))
        empty = config.roster_from_observations(observations)[:, :, None] < 0
        order = np.argsort(self.draws.uniform(batch, *groups.shape, empty.shape[3]) + empty, axis=3)
        return np.sort(order[..., : config.places], axis=3)


class NearFar(Rule):
    """Rank a cell's users by mean gain. Pair the first with the last, the second with the last but one, and so on,
    and deal these pairs to the subchannels in turn.

    With more places, the ranking is cut into as many tiers. A group takes a user from each, and the weakest tier is
    dealt in reverse.
    """

    sees = "local"

    def choose_seats(self, observations: np.ndarray) -> np.ndarray:
        config, places = self.config, self.config.places
        roster = config.roster_from_observations(observations)
        mean_gains = np.take_along_axis(config.gains_from_observations(observations).mean(axis=2), roster, axis=2)
        ranked = np.argsort(np.where(roster < 0, np.inf, -mean_gains), axis=2, kind="stable")
        sizes = np.maximum((roster >= 0).sum(axis=2), places)[..., None, None]
        groups, place = -(-sizes // places), np.arange(places)
        turn = np.arange(config.subchannels)[:, None] % groups
        ranks = np.where((place == places - 1) & (places > 1), sizes - 1 - turn, turn + groups * place)
        for u in range(1, places):  # where the tiers overlap, the next weaker user steps in
            for _ in range(u):
                ranks[..., u] %= sizes[..., 0]
                ranks[..., u] += (ranks[..., :u] == ranks[..., u, None]).any(axis=3)
            ranks[..., u] %= sizes[..., 0]
        return np.sort(np.take_along_axis(ranked[:, :, None], ranks, axis=3), axis=3)


class Greedy(Rule):
    """Each link's highest-SINR users, with every link at `config.typical_w`."""

    acts, sees = "per agent", "global"  # a local view has no SINR at that power

    def choose_seats(self, observations: np.ndarray) -> np.ndarray:
        config = self.config
        gains, roster = config.gains_from_observations(observations), config.roster_from_observations(observations)
        return greedy_seats(gains, roster, config.places, config.noise_w / config.typical_w)
