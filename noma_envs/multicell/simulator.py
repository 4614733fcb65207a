"""The multi-cell simulator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from noma_envs.multicell import allocators, slot
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.radio.channel import Channel, ModelChannel
from noma_envs.radio.scaling import scale_gains
from noma_envs.simulator import Info, Simulator

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MultiCellSimulator(Simulator[MultiCellConfig]):
    def model_channel(self) -> Channel:
        config = self.config
        return ModelChannel(config, self.batch, config.sites_m, config.pairs.home, config.subchannels)

    def check(self, action: Any, lead: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | None]:
        return self.config.controls.decode(action, lead)

    def play(self, decision: tuple[np.ndarray, np.ndarray | None]) -> tuple[np.ndarray, Info]:
        config, gains = self.config, self.channel.gains
        pairs, power_w = decision
        repaired = config.pairs.repair(pairs)
        allocator, rounds = config.allocator, 0
        if allocator is allocators.dinkelbach:  # its rounds run in the same kernel as the rates
            start_w, rounds = allocators.dinkelbach_schedule(config)
            power_w = np.empty(pairs.shape, np.float32)
            power_w.fill(start_w)
        elif allocator is allocators.equal:
            power_w = allocator(gains, pairs, config)
        elif allocator is not None:
            watts = allocator(gains.copy(), pairs.copy(), config)
            power_w = allocators.checked_power("the allocator's powers", config, watts, self.batch)
        assert power_w is not None
        user_rates, sum_rates, rewards = slot.run(gains, pairs, config.pairs.users, config.constants, power_w, rounds)
        return rewards, {
            "user_rates_bps": user_rates,
            "sum_rate_bps": sum_rates,
            "pairs": pairs,
            "repaired": repaired,
            "power_w": power_w,
        }

    def observe(self) -> np.ndarray:
        config = self.config
        observations = np.empty((self.batch, config.observation_size), np.float32)
        scale_gains(self.channel.gains, config.constants[0], observations)
        return observations

    def blank_info(self) -> Info:
        links = (self.batch, *self.config.pairs.shape)
        return {
            "user_rates_bps": np.zeros((self.batch, self.config.total_users), np.float32),
            "sum_rate_bps": np.zeros(self.batch, np.float32),
            "pairs": np.zeros(links, np.int64),
            "repaired": np.zeros(links, bool),
            "power_w": np.zeros(links, np.float32),
        }

    def draw(self, figure: Figure, index: int) -> None:
        from noma_envs.multicell.drawing import draw

        draw(figure, self.config, *self.scene(index))
