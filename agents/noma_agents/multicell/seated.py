"""Solvers for cells with fixed users, and how they play where users change cells."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from noma_agents.multicell.agent import IN_WATTS, JointAgent
from noma_envs.multicell import MultiCellConfig, encode_plan

_TWINS = 256  # kept at once, which is more than a batch of test episodes needs


def with_fixed_cells(config: MultiCellConfig, sizes: tuple[int, ...]) -> MultiCellConfig:
    """A task with the same links and objective, whose cells keep so many users. It is planned for, and never played."""
    sections = config.band, config.phy, config.allocation, config.goal
    keywords = {key: value for section in sections for key, value in section.keywords().items()}
    keywords |= IN_WATTS | {"priorities": None, "path_loss_1m_db": 300}  # no gain of the model is then too high
    keywords |= {"cells": config.cells, "users": sizes, "slot_s": config.slot_s}
    return MultiCellConfig(
        **keywords, episode_length=config.episode_length, parts=[config.ledger] if config.ledger else []
    )


class SeatedSolver(JointAgent):
    """It plans for users who are numbered cell by cell.

    Under `association` each slot's users are renumbered so, and a twin of the solver for cells of those sizes plans for
    them. Where a cell has too few users for a link, a lone user is paired with itself, which gives the link the same
    rate, and an empty cell gets users with no gain.
    """

    group, helped_by = "model", "a solver"

    def __init__(self, config: MultiCellConfig) -> None:
        super().__init__(config)
        self.twins: dict[tuple[int, ...], Self] = {}
        if not config.scenario.associates:
            self.prepare()

    def prepare(self) -> None:
        """Build whatever depends on the sizes of `self.config`'s cells."""

    def demands(self, observations: np.ndarray) -> tuple[np.ndarray, ...]:
        """Arrays `[B, K, ...]` of what `plan` must know of each user beside its gains. One may have no rows."""
        return ()

    @abstractmethod
    def plan(self, gains: np.ndarray, *demands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Valid pairs and watts, each `[B, M, N]`, for the known `gains[B, M, N, K]`."""

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.plan(self.config.gains_from_observations(self.seen(observations)), *self.demands(observations))

    def act(self, observations: np.ndarray) -> Any:
        config, seen = self.config, self.seen(observations)
        if not config.scenario.associates:
            return super().act(observations)
        gains, demands = config.gains_from_observations(seen), self.demands(observations)
        roster = config.roster_from_observations(seen)
        roster[..., : config.places] = np.maximum(roster[..., : config.places], roster[..., :1])
        taken = (roster >= 0) | (np.arange(roster.shape[2]) < config.places)
        members = np.empty((*gains.shape[:3], config.places), np.int64)
        power_w = np.empty(gains.shape[:3], np.float32)
        all_sizes, which = np.unique(taken.sum(axis=2), axis=0, return_inverse=True)
        for index, sizes in enumerate(all_sizes.tolist()):
            twin, rows = self._twin(tuple(sizes)), np.flatnonzero(which == index)
            users = roster[rows][taken[rows]].reshape(len(rows), -1)
            own_gains = np.take_along_axis(gains[rows], users[:, None, None], axis=3) * (users >= 0)[:, None, None]
            own_demands = (one[rows[:, None], users] if len(one) else one for one in demands)
            pairs, power_w[rows] = twin.plan(np.ascontiguousarray(own_gains), *own_demands)
            members[rows] = users[np.arange(len(rows))[:, None, None, None], twin.config.pairs.members_of(pairs)]
        members[..., 1:][members[..., 1:] == members[..., :1]] = -1
        return encode_plan(members, power_w, config, seen)

    def _twin(self, sizes: tuple[int, ...]) -> Self:
        if sizes not in self.twins:
            if len(self.twins) == _TWINS:
                del self.twins[next(iter(self.twins))]
            twin = self.twins[sizes] = copy.copy(self)
            twin.config = with_fixed_cells(self.config, sizes)
            twin.prepare()
        return self.twins[sizes]
