"""Which episodes another library's adapter plays."""

import secrets
from typing import Any

import numpy as np

from noma_agents.episodes import split_seed, training_starts
from noma_envs import checks
from noma_envs.faces.parallel_vector import NomaParallelVectorEnv
from noma_envs.faces.vector import NomaVectorEnv

Batch = NomaVectorEnv | NomaParallelVectorEnv


class EpisodeSeeds:
    """Resets a batched face from a library's seed, to episodes that the protocol never scores.

    A library's seeds 0 and 1 must not share sub-environments, so they are hashed into the range of `split`.
    """

    def __init__(self, env: Batch, split: str = "training") -> None:
        checks.choice("split", split, ("training", "validation"))
        self.env, self.split = env, split
        self.seed(None)

    def seed(self, seed: int | None) -> None:
        """Choose the episodes from the next `reset` on."""
        label = secrets.randbits(64) if seed is None else checks.integer("seed", seed, 0)
        self.first_seed: int | None = split_seed(self.split, label)

    def reset(self, options: dict[str, Any] | None = None) -> np.ndarray:
        """Begin a new episode in every environment, and return the observations."""
        env, first = self.env, self.first_seed
        starts = None if first is None else training_starts(env.config, first, env.num_envs, self.split)
        observations, _ = env.reset(seed=first, options=(starts or {}) | (options or {}))
        self.first_seed = None
        return observations
