"""The supervised learners' data set: windows of gains, labelled by a solver, and cached in shards.

Every sample is the end of an episode of its own, so no window overlaps another, in or across splits.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from noma_agents.clustering.local_search import LocalSearch
from noma_agents.clustering.optimum import Optimum
from noma_agents.clustering.ranks import by_gain, canonical
from noma_agents.episodes import split_seed, training_starts
from noma_agents.storage import cache_folder, digest, write_atomically
from noma_envs.clustering import ClusteringConfig

FORMAT_VERSION = 1
SHARD, MAX_WINDOW = 1200, 8
MAX_OPTIMUM_USERS = 13  # beyond this, exact labels take hours


def labeller(config: ClusteringConfig) -> str:
    return "optimum" if config.users <= MAX_OPTIMUM_USERS else "local-search"


def features(observations: np.ndarray, config: ClusteringConfig) -> np.ndarray:
    """`[B, K, 2]`: each user's mean gain, on the observation's scale, and its initial power over an equal share."""
    gains = config.gains_from_observations(observations)
    owned = config.layout.read("owners", observations).mean(axis=1)
    return np.stack([np.log10(gains.mean(axis=1) / config.noise_w) / 2 - 1.5, owned * config.users], axis=2)


@dataclass(frozen=True)
class Shard:
    config: ClusteringConfig
    split: str
    index: int

    @property
    def path(self) -> Path:
        name = digest([FORMAT_VERSION, self.config.describe(), self.split, self.index])
        return cache_folder("labels") / f"{labeller(self.config)}-{name}.safetensors"

    def __call__(self, local: bool) -> dict[Path, bytes]:
        config, seed = self.config, split_seed(self.split, self.index, FORMAT_VERSION, SHARD)
        simulator = config.simulator(SHARD)
        simulator.reset(range(seed, seed + SHARD), simulator.everyone, training_starts(config, seed, SHARD, self.split))
        window = []
        for _ in range(MAX_WINDOW):
            simulator.channel.advance(simulator.everyone)
            window.append(features(observations := simulator.observe(), config))
        solver = Optimum if labeller(config) == "optimum" else LocalSearch
        labels = canonical(solver(config).act(observations), by_gain(config.gains_from_observations(observations)))
        content: dict[str, np.ndarray] = {
            "windows": np.stack(window, axis=1).astype(np.float32),
            "labels": labels.astype(np.int16),
        }
        return {self.path: safetensors.numpy.save(content)}

    def load(self) -> dict[str, np.ndarray]:
        if not self.path.exists():
            write_atomically(self.path, self(True)[self.path])
        return safetensors.numpy.load_file(self.path)


def shards(config: ClusteringConfig, split: str, samples: int) -> list[Shard]:
    return [Shard(config, split, index) for index in range(-(-samples // SHARD))]


def data_set(config: ClusteringConfig, split: str, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Windows `[samples, MAX_WINDOW, K, 2]` and the last slot's canonical labels `[samples, K]`."""
    parts = [shard.load() for shard in shards(config, split, samples)]
    windows, labels = (np.concatenate([part[key] for part in parts])[:samples] for key in ("windows", "labels"))
    return windows, labels
