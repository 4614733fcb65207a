"""The training loop that the off-policy learners share: play some slots into a pool, then fit a sample of it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from noma_agents.episodes import split_seed
from noma_agents.learner import CENTRAL_REWARDS, Learner, Settings
from noma_agents.multicell.agent import MultiCellAgent
from noma_agents.multicell.listing import PAPER_NEEDS
from noma_agents.multicell.training import Slots, TrainingSlots, model_rewards, slot_rewards
from noma_agents.needs import NO_ADDED_ACTIONS, NO_OWN_PARTS, Need, keyword_is
from noma_agents.networks import Pool

_GAINS_ALONE = Need("an observation of the gains alone", lambda config: [*config.layout] == ["gains"], ("observation",))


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

    needs = (*PAPER_NEEDS, keyword_is("an agent for each link", "agents", "link"), _GAINS_ALONE)
    training_needs = (NO_OWN_PARTS, NO_ADDED_ACTIONS)
    tied_to = ("cells", "users", "subchannels", "objective", "access", "places")
    settings: PooledSettings

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pool = Pool(self.settings.pool_size)

    @classmethod
    def trains_under(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        return {"power": ("agent",), "reward": CENTRAL_REWARDS}

    @abstractmethod
    def explore(self, slots: Slots) -> dict[str, np.ndarray]:
        """Play these slots. Returns the columns to pool beside the observations and any true gains."""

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
        source, samples = TrainingSlots(self.config, self.env_seed), settings.channel_samples
        fixed = TrainingSlots(self.config, split_seed("training", self.seed)).draw(samples) if samples else None
        for count in self.batches(slots, settings.slots_per_update):
            drawn = source.draw(count) if fixed is None else fixed.take((self.slots_done + np.arange(count)) % samples)
            truth = {} if drawn.true_gains is None else {"true_gains": drawn.true_gains}
            self.network.eval()
            self.pool.add(observations=drawn.observations, **truth, **self.explore(drawn))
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

    def rewards(self, slots: Slots, pairs: np.ndarray, power_w: np.ndarray) -> dict[str, np.ndarray]:
        """Columns for the pool: what the environment pays for repaired `pairs` and `power_w`, each `[B, M, N]`."""
        central, by_link = slot_rewards(slots, pairs, power_w, self.config)
        if self.config.reward == "difference":
            self.model_evaluations += pairs.size
        return {"rewards": central} if by_link is None else {"rewards": central, "link_rewards": by_link}

    def link_rewards(self, sample: dict[str, np.ndarray]) -> Tensor:
        """What each link's agent was paid, `[B, M * N]`, or `[B, 1]` where all got the same."""
        return self.tensor(sample.get("link_rewards", sample["rewards"][:, None]))

    def unsupervised_loss(self, sample: dict[str, np.ndarray], pairs: np.ndarray, power_w: Tensor) -> Tensor:
        """Minus the team's mean reward, through the differentiable model."""
        known = self.config.gains_from_observations(sample["observations"])
        self.model_evaluations += len(known)
        return -model_rewards(known, sample.get("true_gains"), pairs, power_w, self.config).mean()
