"""A trained ULNN as an allocator, under anyone's pairing policy."""

import os
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from noma_agents import load
from noma_agents.catalogue import is_path
from noma_agents.storage import digest
from noma_agents.weights import Weights
from noma_envs.interface.scaling import scale_gains
from noma_envs.multicell import MultiCellConfig


class UlnnAllocator:
    """`power=UlnnAllocator("runs/my-run")` takes the ULNN of your own run. `power="ulnn"` is the shipped one."""

    def __init__(self, source: str | os.PathLike = "mdrl-ul") -> None:
        self.source = source
        self.agents: WeakKeyDictionary[MultiCellConfig, Any] = WeakKeyDictionary()

    @property
    def identity(self) -> str:
        """What stored results know it by: a run that is trained again in the same folder is another allocator."""
        if not is_path(self.source):
            return str(self.source)
        return digest(Weights.open(Path(self.source)).path.read_bytes())

    def prepare(self, config: MultiCellConfig) -> Any:
        """The agent for `config`. No two configs share one, so each is checked against the weights."""
        if config not in self.agents:
            self.agents[config] = load(self.source, config.replace(power="agent", observation="global", agents="link"))
        return self.agents[config]

    def __call__(self, gains: Any, pairs: Any, config: MultiCellConfig, weights: Any = None) -> np.ndarray:
        if weights is not None:
            raise ValueError("the ULNN is trained without user weights, and takes none")
        gains = config.checked_gains(gains)
        observations = np.empty((len(gains), gains[0].size), np.float32)
        scale_gains(gains, config.noise_w, observations)
        return self.prepare(config).choose_power(observations, config.pairs.checked(pairs, len(gains)))

    def __reduce__(self) -> tuple:
        return type(self), (self.source,)


shipped_ulnn = UlnnAllocator()
