"""Bursty packets, finite buffers, deadlines and a price on energy. The reward is minus the cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from noma_envs import checks
from noma_envs.jit import kernel
from noma_envs.multicell.config import PlanningConfig
from noma_envs.multicell.ledger import Ledger
from noma_envs.radio import streams

# traffic(rng, slots, config) -> the packets [slots, K] that arrive after each slot of one episode
Arrivals = Callable[[np.random.Generator, int, Any], Any]

FULL = 4.0  # a full buffer, as observed
MAX_ARRIVALS = 2**28  # slots x users x environments


@dataclass(frozen=True, kw_only=True, eq=False)
class TrafficConfig(PlanningConfig):
    """The cost is the packets dropped, plus `energy_price` for each mJ transmitted.

    A user's features are its delivered packets per slot of the episode, then its packets left to send at each age from
    0 up, over a quarter of the buffer.
    """

    family: ClassVar[str] = "traffic"
    user_counts: ClassVar[tuple[str, ...]] = ("arrived", "delivered", "dropped", "delay_slots")

    episode_length: int = 200
    fading_correlation: float = 0.9
    csi_delay: int = 1
    slot_s: float = 1e-3
    packet_bits: float = 1000.0
    deadline_slots: int = 10
    buffer_packets: int = 32
    energy_price: float = 1.0
    burst_slots: float = 10.0
    idle_slots: float = 30.0
    burst_packets: float = 2.0
    traffic: Arrivals | None = None

    def __post_init__(self) -> None:
        self._set("deadline_slots", checks.integer("deadline_slots", self.deadline_slots, 1, 1000))
        self._set("buffer_packets", checks.integer("buffer_packets", self.buffer_packets, 1, 10**6))
        self._check_numbers(
            {"slot_s": (1e-9, 1e3), "packet_bits": (1, 1e12), "energy_price": (0, 1e12), "burst_packets": (0, 1e6)}
            | dict.fromkeys(("burst_slots", "idle_slots"), (1, 1e9))
        )
        if self.traffic is not None and not callable(self.traffic):
            raise TypeError(f"traffic must be None or a callable, not {self.traffic!r}")
        super().__post_init__()

    @property
    def user_features(self) -> int:  # type: ignore[override]
        return 1 + self.deadline_slots

    @property
    def reward_unit(self) -> str:
        return "minus cost a slot"

    @cached_property
    def cost_per_w(self) -> float:
        return self.energy_price * self.slot_s * 1e3

    def ledger(self, batch: int) -> Ledger:
        return Queues(self, batch)

    def user_weights(self, features: np.ndarray) -> np.ndarray:
        """Each user's backlog."""
        return _backlogs(np.ascontiguousarray(features))


def bursts(rng: np.random.Generator, slots: int, config: TrafficConfig) -> np.ndarray:
    """Each user switches between bursts and idling at random, and gets Poisson arrivals during a burst."""
    on = _switch(rng.random((slots, config.total_users), np.float32), config.burst_slots, config.idle_slots)
    arrivals = np.zeros(on.shape, np.int64)
    arrivals[on] = rng.poisson(config.burst_packets, on.sum())
    return arrivals


class Queues(Ledger):
    """The state `[B, K, 1 + deadline]` holds packets, in the order of the features. A packet's unsent part counts as a
    fraction.

    Arrivals stop a deadline before the episode's end, so every packet gets its full time and none can hide behind the
    end. In an episode too short for that they stop half-way, and what is left at the end is dropped.
    """

    def __init__(self, config: TrafficConfig, batch: int) -> None:
        self.config, self.length = config, config.episode_length
        self.state = np.zeros((batch, config.total_users, config.user_features))
        self.arrivals = np.zeros((batch, 0, config.total_users), np.int32)

    def restart(self, keys: np.ndarray, mask: np.ndarray, length: int) -> None:
        config, slots = self.config, max(length - self.config.deadline_slots, length // 2, 1)
        if len(mask) * slots * config.total_users > MAX_ARRIVALS:
            raise ValueError(f"episode_length x users x environments is over the limit of {MAX_ARRIVALS:,}")
        drawn = []
        for key in keys[mask]:
            rng = np.random.Generator(np.random.SFC64(np.append(key, np.uint64(streams.TRAFFIC))))
            packets = (config.traffic or bursts)(rng, slots, config)
            drawn.append(checks.array("the arrivals", packets, (slots, config.total_users), np.int64))
            if not 0 <= drawn[-1].min() <= drawn[-1].max() <= 10**9:
                raise ValueError("the arrivals must be from 0 to 1e9 packets a slot")
        if slots > self.arrivals.shape[1]:
            self.arrivals = np.pad(self.arrivals, ((0, 0), (0, slots - self.arrivals.shape[1]), (0, 0)))
        self.arrivals[mask], self.state[mask], self.length = 0, 0, length
        self.arrivals[mask, :slots] = np.reshape(drawn, (-1, slots, config.total_users))

    def settle(self, user_rates_bps: np.ndarray, slots: np.ndarray, length: int) -> tuple[np.ndarray, dict, Any]:
        config, state = self.config, self.state.copy()
        counts, rewards = np.zeros((4, *user_rates_bps.shape), np.int64), np.empty(user_rates_bps.shape)
        per_bps = config.slot_s / config.packet_bits
        _serve(user_rates_bps, per_bps, self.arrivals, slots, length, config.buffer_packets, state, counts, rewards)
        return rewards, {key: counts[i] for i, key in enumerate(config.user_counts)}, state

    def features(self) -> np.ndarray:
        features = np.empty(self.state.shape, np.float32)
        _scale(self.state, self.length, FULL / self.config.buffer_packets, features)
        return features


@kernel
def _switch(uniforms: np.ndarray, burst_slots: float, idle_slots: float) -> np.ndarray:
    """A two-state Markov chain for each column, started from its stationary distribution."""
    on: np.ndarray = np.empty(uniforms.shape, np.bool_)
    for t in range(len(on)):
        for k in range(on.shape[1]):
            chance = 1 - 1 / burst_slots if on[t - 1, k] else 1 / idle_slots
            on[t, k] = uniforms[t, k] < (chance if t else burst_slots / (burst_slots + idle_slots))
    return on


@kernel
def _serve(
    rates_bps: np.ndarray,
    packets_per_bps: float,
    arrivals: np.ndarray,
    slots: np.ndarray,
    length: int,
    buffer: int,
    state: np.ndarray,
    counts: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Send the oldest packets first, drop those at their deadline, age the rest, and admit what the buffer can hold."""
    batch, users, columns = state.shape
    for b in range(batch):
        last = slots[b] + 1 >= length
        for k in range(users):
            capacity, held, delivered, dropped, delay = rates_bps[b, k] * packets_per_bps, 0.0, 0.0, 0.0, 0.0
            for column in range(columns - 1, 0, -1):  # the age, plus 1
                sent = min(capacity, state[b, k, column])
                left = state[b, k, column] - sent
                done = np.ceil(state[b, k, column]) - np.ceil(left)
                capacity, delivered, delay = capacity - sent, delivered + done, delay + done * column
                state[b, k, column] = 0.0
                if column == columns - 1 or last:
                    dropped += np.ceil(left)
                else:
                    state[b, k, column + 1] = left
                    held += np.ceil(left)
            arrived = arrivals[b, slots[b], k] if 0 <= slots[b] < arrivals.shape[1] and not last else 0
            state[b, k, 1] = min(arrived, buffer - held)
            state[b, k, 0] += delivered
            dropped += arrived - state[b, k, 1]
            counts[0, b, k], counts[1, b, k], counts[2, b, k], counts[3, b, k] = arrived, delivered, dropped, delay
            rewards[b, k] = 0 - dropped


@kernel
def _scale(state: np.ndarray, length: int, per_packet: float, features: np.ndarray) -> None:
    packets, out = state.reshape(-1), features.reshape(-1)
    for i in range(len(out)):
        out[i] = packets[i] * per_packet
    for i in range(0, len(out), state.shape[2]):
        out[i] = min(packets[i] / length, 8.0)


@kernel
def _backlogs(features: np.ndarray) -> np.ndarray:
    backlogs = np.empty(features.shape[:2], np.float32)
    for b in range(len(features)):
        for k in range(features.shape[1]):
            backlogs[b, k] = features[b, k, 1:].sum() / FULL
    return backlogs
