"""What schedulers share: they read the users' state, say what each one's rate is worth, and call the solver."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from noma_agents.multicell.agent import JointAgent
from noma_agents.needs import QUEUES
from noma_agents.scheduling.solver import TIERS, UNCAPPED, schedule
from noma_envs import checks
from noma_envs.objectives.traffic import FULL


def _gain_levels(config: Any, observations: np.ndarray) -> np.ndarray:
    return observations[:, : math.prod(config.gain_shape)].reshape(-1, *config.gain_shape)


class Users:
    """What a batch of observations says of each user. Arrays are `[B, K]` unless noted."""

    def __init__(self, config: Any, observations: np.ndarray) -> None:
        """`observations` are `Scheduler.recall`'s. Levels are on the observation's scale: 20 dB to the unit."""
        self.config, self.observations = config, observations[:, : config.observation_size]
        self.features = config.read_features(self.observations)
        self.queued = QUEUES.holds(config)
        self.time_left = self.observations[:, -1:]
        self.site_levels = observations[:, config.observation_size :].reshape(
            len(observations), config.cells, -1
        )  # [B, M, K]
        self.own = slice(None), config.pairs.home, np.arange(config.total_users)

    @property
    def level(self) -> np.ndarray:
        """The direct gain's mean in dB, over the subchannels and the episode so far."""
        return self.site_levels[self.own]

    @property
    def best_now(self) -> np.ndarray:
        """The direct gain on this slot's best subchannel."""
        return _gain_levels(self.config, self.observations).max(axis=2)[self.own]

    @cached_property
    def throughput(self) -> np.ndarray:
        """So far, over the whole episode's length: in packets a slot, or on Fair in floors."""
        return self.features[..., 0] if self.queued else np.expm1(4 * self.features[..., 0])

    @cached_property
    def at_least(self) -> np.ndarray:
        """`[B, K, deadline]`: the packets of at least each age."""
        return np.cumsum(self.features[..., :0:-1], axis=2)[..., ::-1] * (self.config.buffer_packets / FULL)

    @property
    def backlog(self) -> np.ndarray:
        return self.at_least[..., 0]

    @cached_property
    def head_age(self) -> np.ndarray:
        """The slots that the oldest packet will have used after this one, as a share of the deadline."""
        return (self.at_least > 0).mean(axis=2)

    def values(self, weights: np.ndarray, packets: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The solver's slopes and caps, from `weights[B, K]` or `[B, K, TIERS]` on the first so many `packets`.

        Weights are per packet, and `packets` is by default the backlog. On Fair they are per nat, with no cap.
        """
        if weights.ndim == 2:
            weights = weights[..., None] * np.eye(TIERS)[0]
        if not self.queued:
            return weights, np.full(weights.shape, UNCAPPED)
        config = self.config
        packets_per_nat = config.subchannel_hz / math.log(2) * config.slot_s / config.packet_bits
        packets = self.backlog[..., None] if packets is None else packets
        return weights * packets_per_nat, np.broadcast_to(packets / packets_per_nat, weights.shape)


class Scheduler(JointAgent):
    """It plays the ten power levels of the discrete format, in any format."""

    group = "model"

    @abstractmethod
    def values(self, users: Users) -> tuple[np.ndarray, np.ndarray]: ...

    def fixed_pairs(self, users: Users) -> np.ndarray | None:
        return None

    def recall(self, observations: np.ndarray, state: Any, episode_start: Any) -> tuple[np.ndarray, Any]:
        """The state sums each site's level at each user over the episode, and then counts the slots."""
        levels = _gain_levels(self.config, observations).mean(axis=2).reshape(len(observations), -1)
        sums = np.concatenate([levels, np.ones((len(levels), 1), np.float32)], axis=1)
        if state is not None:
            sums += checks.array("state", state, sums.shape, np.float32) * (
                observations[:, -1:] < 1
            )  # 1: a new episode
        return np.concatenate([observations, sums[:, :-1] / sums[:, -1:]], axis=1), sums

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        config, users = self.config, Users(self.config, observations)
        gains, split_weights = config.gains_from_observations(users.observations), config.user_weights(users.features)
        return schedule(config, gains, split_weights, *self.values(users), self.fixed_pairs(users))
