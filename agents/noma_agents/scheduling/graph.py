"""`graph` for Fair and Traffic: it learns what each user's rate is worth, and the per-slot solver does the rest.

The solver has no gradient, so it trains by evolution strategies. Channels and arrivals do not depend on actions, so a
perturbation and its mirror image can play the very same episode, and their difference is free of most of the noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from noma_agents.episodes import training_starts
from noma_agents.learner import CENTRAL_REWARDS, Learner, Settings, planning_slots
from noma_agents.needs import QUEUES
from noma_agents.networks import adam, descend
from noma_agents.scheduling.scheduler import Scheduler, Users
from noma_agents.scheduling.solver import TIERS
from noma_envs.config import TaskConfig

FAIR_FEATURES, QUEUE_FEATURES, MARGIN_FEATURES = 11, 15, 2
_WEIGHTS, _MARGINS = np.array([[0.13, 0.05, 0.15, 0.25], [0.8, 1.4, 1.1, 1.3]], np.float32)  # untrained


@dataclass(frozen=True, kw_only=True)
class GraphSettings(Settings):
    pairs: int = 32
    """Mirrored perturbations for each update. A round plays the whole episodes that fit in its share of the budget."""
    episode_length: int = 125
    """Of training episodes, at most. Shorter ones give more perturbations for the budget."""
    noise: float = 0.15
    learning_rate: float = 0.025


def node_features(users: Users) -> np.ndarray:
    """`[B, K, F]`: a user's own figures, and messages from its cell and from the users of the sites that disturb it."""
    config = users.config
    at_home = (users.serving[:, None] == np.arange(config.cells)[:, None]).astype(np.float32)  # [B or 1, M, K]
    cross = 10 ** (2 * users.site_levels) * (1 - at_home)
    exposure = cross / (cross.sum(axis=1, keepdims=True) + 0.05)  # [B, M, K]; the noise is a 20 mW link at -1.3
    isolation = users.level - np.log10(cross.sum(axis=1) + 0.05) / 2
    if users.queued:
        need = np.log(users.backlog + 0.1) / 2
        fresh = np.minimum(users.backlog - users.at_least[..., min(2, config.deadline_slots - 1)], 1)
        age = 2 * users.head_age - 1
        arrived = users.backlog - users.at_least[..., min(1, config.deadline_slots - 1)]
        own = [need, users.backlog / config.buffer_packets * 2, age, fresh - 0.5, np.minimum(arrived, 3) / 1.5 - 0.5]
        own += [3 * np.maximum(users.head_age - 0.6, 0), need * users.level, age * users.level]
    else:
        need = 1 - np.log(users.throughput + 1 + 10 * users.time_left) / 2
        left = np.broadcast_to(2 * users.time_left - 1, need.shape)
        own = [need, left * need, left * isolation, np.exp(-users.throughput)]
    fortune = 4 * (users.best_now - users.level) - 1
    cell_need = (at_home @ need[..., None])[..., 0] / at_home.sum(axis=2, dtype=np.float64).clip(1)
    messages = [cell_need[users.own[:2]], (exposure * cell_need[..., None]).sum(axis=1)]
    return np.stack(
        [np.ones_like(need), *own, users.level, isolation, np.abs(isolation) - 0.5, fortune, *messages], axis=2
    )


class Graph(Learner, Scheduler):
    """One round of messages and a linear read-out, the same for every user, so any network size will do.

    On Traffic it sets the log weights of four tiers: the backlog, twice; the packets within three slots of their
    deadline; and those on their last. From its first features it also sets a log margin on each tier's cap, which
    hedges against stale gains. Fair has one weight.
    """

    presets = {"default": GraphSettings()}
    keeps = ()
    settings: GraphSettings

    @classmethod
    def preset(cls, name: str, config: TaskConfig) -> Any:
        tuned = {"episode_length": 200, "pairs": 20, "learning_rate": 0.04} if QUEUES.holds(config) else {}
        return super().preset(name, config).replace(slots=planning_slots(config), **tuned)

    @classmethod
    def trains_under(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        return {"reward": CENTRAL_REWARDS}

    @property
    def feature_count(self) -> int:
        return QUEUE_FEATURES if QUEUES.holds(self.config) else FAIR_FEATURES

    def build(self) -> None:
        count = self.feature_count
        size = TIERS * (count + MARGIN_FEATURES) if QUEUES.holds(self.config) else count
        self.network = torch.nn.ParameterDict({"weight": torch.zeros(size)})
        self.optimiser = adam(self.network.parameters(), self.settings.learning_rate)
        self.perturbations: np.ndarray | float = 0.0

    def values(self, users: Users) -> tuple[np.ndarray, np.ndarray]:
        features, count = node_features(users), self.feature_count
        weight = self.network.get_parameter("weight").detach().numpy() + self.perturbations
        weight = weight.reshape(-1, TIERS if users.queued else 1, count + MARGIN_FEATURES * users.queued).swapaxes(1, 2)
        factors = np.exp(np.clip(features @ weight[:, :count], -10, 10))
        if not users.queued:
            return users.values(factors[..., 0] * np.exp(2 * features[..., 1]))
        deadline = users.config.deadline_slots
        tiers = users.at_least[..., [0, 0, max(deadline - 3, 0), deadline - 1]] * _MARGINS
        return users.values(
            _WEIGHTS * factors * np.exp(users.head_age - 0.5 - 0.6 * users.level)[..., None],
            tiers * np.exp(np.clip(features[..., :MARGIN_FEATURES] @ weight[:, count:], -3, 3)),
        )

    def learn(self, slots: int) -> dict[str, float]:
        config, settings, weight = self.config, self.settings, self.network.get_parameter("weight")
        length = min(config.episode_length, settings.episode_length)
        episodes, first, rewards = slots // length // 2, self.env_seed, []
        start, updates = self.progress, -(-episodes // settings.pairs)
        for update in range(updates):
            count = min(settings.pairs, episodes - update * settings.pairs)
            noise = self.rng.standard_normal((count, *weight.shape), np.float32)
            self.perturbations = settings.noise * np.concatenate([noise, -noise])
            plus, minus = self.returns(first + update * settings.pairs, count, length).reshape(2, count)
            self.perturbations = 0.0
            advantages = np.sign(plus - minus) * np.abs(plus - minus) ** 0.5  # a few hard drops must not decide all
            ascent = np.tensordot(advantages / (np.sqrt((advantages**2).mean()) + 1e-9), noise, 1) / count
            progress = start + update / updates / settings.rounds
            descend(self.optimiser, -(weight * torch.as_tensor(ascent, dtype=torch.float32)).sum(), 1 - progress)
            rewards.append((plus + minus).mean() / 2 / length)
        return {"reward": float(np.mean(rewards))} if rewards else {}

    def returns(self, first_seed: int, count: int, length: int) -> np.ndarray:
        """Of `count` episodes, each played twice."""
        simulator = self.config.replace(episode_length=length).simulator(2 * count)
        starts = training_starts(self.config, first_seed, count)
        options = starts and starts | {"start_slot": np.tile(starts["start_slot"], 2)}
        simulator.reset([*range(first_seed, first_seed + count)] * 2, simulator.everyone, options)
        state, totals = None, np.zeros(simulator.batch)
        for _ in range(length):
            action, state = self.predict(simulator.observe(), state)
            totals += simulator.step(action, (simulator.batch,), simulator.everyone)[0]
        return totals
