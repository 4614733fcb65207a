"""The classical schedulers. Each has a few parameters, tuned on validation by `noma reproduce tuning`."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from noma_agents.agent import INTERFACE
from noma_agents.needs import QUEUES
from noma_agents.scheduling.listing import QUEUE_NEEDS
from noma_agents.scheduling.scheduler import Scheduler, Users
from noma_agents.scheduling.solver import UNCAPPED
from noma_envs import TASKS
from noma_envs.allocation.groups import pair_index
from noma_envs.multicell import MultiCellConfig
from noma_envs.objectives.fair import Fairness
from noma_envs.objectives.traffic import Queues


class Classical(Scheduler):
    """The first parameter is the logarithm of the weights' scale, which trades rate against the price of energy."""

    tuned: ClassVar[dict[type, tuple[float, ...]]]  # for each kind of ledger, at the task's defaults

    def __init__(self, config: MultiCellConfig, parameters: Sequence[float] | None = None) -> None:
        super().__init__(config)
        self.parameters = self.shipped_parameters(config) if parameters is None else tuple(parameters)
        defaults = TASKS["NOMA-MultiCellTraffic-v0" if QUEUES.holds(config) else "NOMA-MultiCellFair-v0"].describe()
        changed = [key for key, value in config.describe().items() if value != defaults.get(key)]
        if parameters is None and set(changed) - set(INTERFACE):
            self.caveat = "tuned for the default keywords"

    @classmethod
    def shipped_parameters(cls, config: MultiCellConfig) -> tuple[float, ...]:
        return cls.tuned[Queues if QUEUES.holds(config) else Fairness]

    def weights(self, users: Users) -> np.ndarray:
        return np.ones(users.features.shape[:2])

    def values(self, users: Users) -> tuple[np.ndarray, np.ndarray]:
        return users.values(np.exp(self.parameters[0]) * self.weights(users))


class MaxRate(Classical):
    """The one-slot sum-rate solver. On Traffic it knows who has packets, and nothing more of the queues."""

    tuned = {Fairness: (0.0,), Queues: (-1.87,)}

    def values(self, users: Users) -> tuple[np.ndarray, np.ndarray]:
        slopes, caps = super().values(users)
        return slopes, (caps > 0) * UNCAPPED


class RoundRobin(Classical):
    """A cell's users, or those with packets, take the links in turn. The solver sets the power."""

    tuned = {Fairness: (0.0, 1.01, 1.73), Queues: (-1.97, 0.66)}

    def weights(self, users: Users) -> np.ndarray:
        return (
            users.backlog + 1e-6 if users.queued else 1 / (np.exp(self.parameters[2]) + users.throughput)
        ) ** self.parameters[1]

    def fixed_pairs(self, waiting: np.ndarray, time_left: np.ndarray) -> np.ndarray:
        config, tables = self.config, self.config.pairs
        played = np.rint((1 - time_left) * config.episode_length).astype(np.int64)
        places = np.arange(config.subchannels * config.places)
        pairs = np.empty((len(waiting), *tables.shape), np.int64)
        for m, size in enumerate(config.cell_users):
            own = waiting[:, tables.first_user[m] : tables.first_user[m + 1]]
            line = np.argsort(~own, axis=1, kind="stable")
            length = np.maximum(own.sum(axis=1, keepdims=True), config.places)
            step = len(places) + (np.gcd(len(places), length) > 1)  # so that partners and subchannels change too
            chosen = np.take_along_axis(line, (played * step + places) % length, axis=1).reshape(
                len(own), -1, config.places
            )
            pairs[:, m] = (
                pair_index(chosen.min(axis=2), chosen.max(axis=2), size) if config.places == 2 else chosen[..., 0]
            )
        return pairs


class ProportionalFair(Classical):
    """Weights 1 / (offset + throughput so far)^power, with an offset that shrinks as the episode runs out."""

    tuned = {Fairness: (0.0, 0.95, 0.04, 1.62), Queues: (-0.73, 0.67, -1.55, -0.75)}

    def weights(self, users: Users) -> np.ndarray:
        _, power, offset, foresight = self.parameters
        return (np.exp(offset) + np.exp(foresight) * users.time_left + users.throughput) ** -power


class MaxWeight(Classical):
    """Weights equal to the backlog, with rates capped at it."""

    needs = QUEUE_NEEDS
    tuned = {Queues: (-2.81,)}

    def weights(self, users: Users) -> np.ndarray:
        return users.backlog


class DelayAware(Classical):
    """`MaxWeight` with a power of the backlog, raised by the head-of-line age, and lowered by the mean gain."""

    needs = QUEUE_NEEDS
    tuned = {Queues: (-2.51, -0.03, 2.44, 0.76)}

    def weights(self, users: Users) -> np.ndarray:
        _, power, urgency, compensation = self.parameters
        return (users.backlog + 1e-6) ** power * np.exp(urgency * users.head_age - compensation * users.level)
