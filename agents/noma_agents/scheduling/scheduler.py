"""What schedulers share: they read the users' state, say what each one's rate is worth, and call the solver."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from noma_agents.multicell.seated import SeatedSolver
from noma_agents.needs import QUEUES
from noma_agents.scheduling.listing import NEEDS
from noma_agents.scheduling.solver import TIERS, UNCAPPED, schedule
from noma_envs import checks
from noma_envs.multicell import MultiCellConfig
from noma_envs.objectives.traffic import FULL
from noma_envs.phy.outer_loop import MOST_DB


class Users:
    """What a batch of observations says of each user. Arrays are `[B, K]` unless noted."""

    def __init__(self, config: MultiCellConfig, observations: np.ndarray, site_levels: np.ndarray) -> None:
        """`site_levels[B, M, K]` are each site's mean gains so far. Levels are on the observation's scale: 20 dB to
        the unit."""
        self.config, self.observations, self.site_levels = config, observations, site_levels
        self.features = config.read_features(observations)
        self.queued = bool(QUEUES.holds(config))
        self.time_left = config.layout.read("time_left", observations)[:, None]
        self.serving = config.scenario.home[None]
        if config.scenario.associates:
            self.serving = config.layout.read("serving", observations).argmax(axis=1)
        self.own = np.arange(len(observations))[:, None], self.serving, np.arange(config.total_users)

    @property
    def level(self) -> np.ndarray:
        """The direct gain's mean in dB, over the subchannels and the episode so far."""
        return self.site_levels[self.own]

    @property
    def best_now(self) -> np.ndarray:
        """The direct gain on this slot's best subchannel."""
        return self.config.layout.read("gains", self.observations).max(axis=2)[self.own]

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


class Scheduler(SeatedSolver):
    """It plays the ten power levels of the discrete format, in any format."""

    needs = NEEDS

    @abstractmethod
    def values(self, users: Users) -> tuple[np.ndarray, np.ndarray]: ...

    def fixed_pairs(self, waiting: np.ndarray, time_left: np.ndarray) -> np.ndarray | None:
        """Pairs that the solver must keep, from who has anything to send `[B, K]` and the time left `[B, 1]`."""
        return None

    def recall(self, observations: np.ndarray, state: Any, episode_start: Any) -> tuple[np.ndarray, Any]:
        """The state sums each site's level at each user over the episode, and then counts the slots."""
        levels = self.config.layout.read("gains", observations).mean(axis=2).reshape(len(observations), -1)
        sums = np.concatenate([levels, np.ones((len(levels), 1), np.float32)], axis=1)
        if state is not None:
            going_on = self.config.layout.read("time_left", observations)[:, None] < 1
            sums += checks.array("state", state, sums.shape, np.float32) * going_on
        return np.concatenate([observations, sums[:, :-1] / sums[:, -1:]], axis=1), sums

    def demands(self, observations: np.ndarray) -> tuple[np.ndarray, ...]:
        config = self.config
        seen, memory = np.split(observations, [config.observation_size], axis=1)
        users = Users(config, seen, memory.reshape(len(seen), config.cells, -1))
        slopes, caps = self.values(users)
        if config.priorities:
            slopes = slopes * np.array(config.priorities)[:, None]
        by_user = users.features.shape[:2]
        offsets_db = config.layout.read("offsets", seen) * MOST_DB if config.rate_model == "mcs" else np.zeros(by_user)
        return config.user_weights(users.features), slopes, caps, offsets_db, np.broadcast_to(users.time_left, by_user)

    def plan(self, gains: np.ndarray, *demands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        split_weights, slopes, caps, offsets_db, time_left = demands
        fixed_pairs = self.fixed_pairs(caps[..., 0] > 0, time_left[:, :1])
        return schedule(self.config, gains, split_weights, slopes, caps, offsets_db, fixed_pairs)
