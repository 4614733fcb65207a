"""A trained ULNN as an allocator, under anyone's pairing policy."""

import os
from typing import Any

import numpy as np

from noma_agents import load
from noma_envs.multicell import MultiCellConfig
from noma_envs.radio.scaling import scale_gains


class UlnnAllocator:
    """`power=UlnnAllocator("runs/my-run")` takes the ULNN of your own run. `power="ulnn"` is the shipped one."""

    def __init__(self, source: str | os.PathLike = "mdrl-ul") -> None:
        self.source = source
        self.agents: dict[tuple, Any] = {}

    def prepare(self, config: MultiCellConfig) -> Any:
        key = (config.cell_users, config.subchannels, config.objective, config.max_power_w)
        if key not in self.agents:
            self.agents[key] = load(self.source, config.replace(power="agent"))
        return self.agents[key]

    def __call__(self, gains: Any, pairs: Any, config: MultiCellConfig, weights: Any = None) -> np.ndarray:
        if weights is not None:
            raise ValueError("the ULNN is trained without user weights, and takes none")
        gains = config.checked_gains(gains)
        observations = np.empty((len(gains), config.observation_size), np.float32)
        scale_gains(gains, config.noise_w, observations)
        return self.prepare(config).choose_power(observations, config.pairs.checked(pairs, len(gains)))

    def __reduce__(self) -> tuple:
        return type(self), (self.source,)


shipped_ulnn = UlnnAllocator()
