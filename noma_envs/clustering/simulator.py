"""The clustering simulator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from noma_envs.clustering import power
from noma_envs.clustering.config import ClusteringConfig
from noma_envs.jit import kernel
from noma_envs.radio import streams
from noma_envs.radio.channel import Channel, WidebandChannel
from noma_envs.radio.scaling import scale_gain
from noma_envs.simulator import Info, Simulator
from noma_envs.threads import Rows, spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ClusteringSimulator(Simulator[ClusteringConfig]):
    def __init__(self, config: ClusteringConfig, batch: int, threads: int) -> None:
        super().__init__(config, batch, threads)
        self.zeros = power.new_outputs(batch, config.users)  # copying them is faster than making new arrays
        self.owners = np.zeros((batch, config.subcarriers), np.int64)
        if config.owners is not None:
            self.owners[:] = config.owners

    def model_channel(self) -> Channel:
        config = self.config
        return WidebandChannel(
            config, self.batch, self.threads, config.users, config.subcarriers, config.delay_spread_s
        )

    def begin(self, keys: np.ndarray, mask: np.ndarray, start: np.ndarray | None) -> None:
        super().begin(keys, mask, start)
        if self.config.owners is None:
            states = np.empty((self.batch, 4), np.uint64)
            streams.open_streams(keys, streams.OWNERS, mask, states)
            _deal(states, mask, self.config.users, self.owners)

    def check(self, action: Any, lead: tuple[int, ...]) -> np.ndarray:
        return self.config.checked_labels("action", action, lead)

    def play(self, decision: np.ndarray) -> tuple[np.ndarray, Info]:
        config = self.config
        clusters, user_rates, outage, sum_rates, rewards = map(np.ndarray.copy, self.zeros)
        spread(power.play, self.threads)(
            self.channel.gains[:, 0], self.owners, decision, config.constants, config.flat,
            clusters, user_rates, outage, sum_rates, rewards,
        )  # fmt: skip
        return rewards, {
            "user_rates_bps": user_rates,
            "sum_rate_bps": sum_rates,
            "clusters": clusters,
            "outage": outage,
        }

    def observe(self) -> np.ndarray:
        config = self.config
        observations = np.empty((self.batch, config.observation_size), np.float32)
        spread(_observe, self.threads)(self.channel.gains, self.owners, config.constants[0], config.flat, observations)
        return observations

    def blank_info(self) -> Info:
        users = (self.batch, self.config.users)
        return {
            "user_rates_bps": np.zeros(users, np.float32),
            "sum_rate_bps": np.zeros(self.batch, np.float32),
            "clusters": np.zeros(users, np.int64),
            "outage": np.zeros(users, bool),
        }

    def draw(self, figure: Figure, index: int) -> None:
        from noma_envs.clustering.drawing import draw

        draw(figure, self.config, self.owners[index], *self.scene(index))


@kernel
def _deal(states: np.ndarray, mask: np.ndarray, users: int, owners: np.ndarray) -> None:
    """Deal the subcarriers as evenly as possible. Who gets one more is random too."""
    subcarriers = owners.shape[1]
    bits, turn = streams.bit_buffer(users + subcarriers), np.zeros(users, np.int64)
    for b in range(len(mask)):
        if mask[b]:
            streams.fill(states, b, bits)
            for k in range(users):  # Fisher and Yates's shuffle, twice
                place = np.int64(bits[k]) * (k + 1) >> 32
                turn[k] = turn[place]
                turn[place] = k
            for j in range(subcarriers):
                place = np.int64(bits[users + j]) * (j + 1) >> 32
                owners[b, j] = owners[b, place]
                owners[b, place] = turn[j % users]


@kernel
def _observe(gains: Rows, owners: Rows, noise_w: float, flat: bool, out: Rows) -> None:
    batch, _, subcarriers, users = gains.shape
    values, halves = gains.reshape(batch, -1), out.reshape(batch, 2, -1)
    per_noise = np.float32(1 / noise_w)
    for b in range(batch):
        for i in range(users if flat else values.shape[1]):
            halves[b, 0, i] = scale_gain(values[b, i] * per_noise)
        done = users if flat else values.shape[1]
        while done < values.shape[1]:  # double the rows that are done
            for i in range(min(done, values.shape[1] - done)):
                halves[b, 0, np.uint64(done + i)] = halves[b, 0, i]
            done *= 2
        for i in range(values.shape[1]):
            halves[b, 1, i] = 0
        for j in range(subcarriers):
            halves[b, 1, np.uint64(j * users + owners[b, j])] = 1
