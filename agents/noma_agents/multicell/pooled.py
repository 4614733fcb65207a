"""The training loop that the off-policy learners share: play some slots into a pool, then fit a sample of it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from noma_agents.episodes import Snapshots, split_seed
from noma_agents.learner import Learner, Settings
from noma_agents.multicell.agent import MultiCellAgent
from noma_agents.networks import Pool
from noma_envs.multicell import slot, torch_model


@dataclass(frozen=True, kw_only=True)
class PooledSettings(Settings):
    channel_samples: int = 0
    """Train on this many fixed snapshots, in turn. With 0, every slot is new."""
    slots_per_update: int = 64
    batch_size: int = 128
    pool_size: int = 8192
    exploration_start: float = 1.0
    exploration_end: float = 0.1
    """Epsilon, or the scale of an actor's noise, from half-way through training."""
    anneal: bool = True
    """Lower the learning rates linearly to zero."""
    pair_learning_rate: float = 1e-3
    power_learning_rate: float = 3e-3

    may_be_zero = ("channel_samples", "random_actions")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= self.batch_size <= self.pool_size:
            raise ValueError("batch_size must be from 2 to pool_size")


class PooledLearner(Learner, MultiCellAgent):
    """No action changes the next state, so targets are plain rewards: there is no discount and no target network."""

    tied_to = ("cells", "users", "subchannels", "objective", "access")
    settings: PooledSettings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pool = Pool(self.settings.pool_size)

    @abstractmethod
    def explore(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """Play these slots. Returns the columns to pool beside the observations."""

    @abstractmethod
    def update(self, sample: dict[str, np.ndarray]) -> dict[str, Tensor]:
        """One gradient step on rows of the pool. Returns the losses."""

    @property
    def exploration(self) -> float:
        settings = self.settings
        return float(np.interp(self.progress, [0, 0.5], [settings.exploration_start, settings.exploration_end]))

    @property
    def rate_scale(self) -> float:
        return 1 - self.progress if self.settings.anneal else 1.0

    def learn(self, slots: int) -> dict[str, float]:
        settings, losses = self.settings, []
        snapshots = Snapshots(self.config, self.env_seed)
        fixed = Snapshots(self.config, split_seed("training", self.seed)).draw(settings.channel_samples)
        for count in self.batches(slots, settings.slots_per_update):
            turn = self.slots_done + np.arange(count)
            observations = fixed[turn % len(fixed)] if len(fixed) else snapshots.draw(count)
            self.network.eval()
            self.pool.add(observations=observations, **self.explore(observations))
            if len(self.pool) >= settings.batch_size:
                self.network.train()
                losses.append(self.update(self.pool.sample(self.rng, settings.batch_size)))
        return {
            name: torch.stack([one[name] for one in losses]).mean().item() for name in (losses[0] if losses else ())
        }

    def epsilon_greedy(self, values: Tensor) -> np.ndarray:
        """`values[B, M, N, options]`, with those of each exploring link replaced by random ones."""
        own = values.detach().cpu().numpy()
        exploring = self.rng.random((*own.shape[:3], 1)) < self.exploration
        return np.where(exploring, self.rng.random(own.shape, np.float32), own)

    def rewards(self, observations: np.ndarray, pairs: np.ndarray, power_w: np.ndarray) -> np.ndarray:
        """What the environment pays for repaired `pairs`. Each observation may have several plans in a row."""
        config = self.config
        gains = config.gains_from_observations(observations).repeat(len(pairs) // len(observations), axis=0)
        return slot.run(gains, pairs, config.pairs.users, config.constants, power_w)[2].astype(np.float32)

    def unsupervised_loss(self, observations: np.ndarray, pairs: np.ndarray, power_w: Tensor) -> Tensor:
        """Minus the mean reward, through the differentiable model."""
        gains = self.tensor(self.config.gains_from_observations(observations))
        self.model_evaluations += len(gains)
        return -torch_model.evaluate(gains, self.tensor(pairs), power_w, self.config).reward.mean()
