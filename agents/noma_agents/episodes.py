"""The seeds of training, validation and test episodes, and sources of training slots."""

from typing import Any

import numpy as np

SPLITS = ("training", "validation", "test")


def split_seed(split: str, *labels: int) -> int:
    """The first of a run of environment seeds, for `reset(seed=)` on a vector environment.

    Runs seeded 0 and 1 would share nearly all their sub-environments' seeds, so `labels` (a run's seed, say) are
    hashed. The top bits name the split, which keeps the three apart for certain.
    """
    index = SPLITS.index(split)
    hashed = np.random.SeedSequence([len(labels), *labels], spawn_key=(index,)).generate_state(1, np.uint64)[0]
    return (index + 1) << 60 | int(hashed) >> 6


def training_starts(config: Any, seed: int, count: int) -> dict[str, Any] | None:
    """Reset options that scatter `count` environments over a replayed trace."""
    if config.channels is None:
        return None
    return {"start_slot": np.random.default_rng(seed).integers(len(config.channels), size=count)}


class Snapshots:
    """Training observations, each the first slot of an episode of its own.

    No action changes the next state, so a learner loses nothing by this, and sees new user positions in every sample.
    They hold only what is known. `multicell.training.TrainingSlots` adds what a multi-cell reward needs.
    """

    _BATCH = 64

    def __init__(self, config: Any, seed: int) -> None:
        self.simulator = config.simulator(self._BATCH)
        self.seed, self.draws = seed, 0
        self.simulator.reset(range(seed, seed + self._BATCH), self.simulator.everyone, None)
        self.spare = np.empty((0, config.observation_size), np.float32)

    def draw(self, count: int) -> np.ndarray:
        simulator, parts = self.simulator, [self.spare]
        for _ in range(-(-(count - len(self.spare)) // self._BATCH)):
            self.draws += 1
            starts = training_starts(simulator.config, self.seed + self.draws, self._BATCH)
            simulator.reset([None] * self._BATCH, simulator.everyone, starts)
            parts.append(simulator.observe())
        drawn, self.spare = np.split(np.concatenate(parts), [count])
        return drawn
