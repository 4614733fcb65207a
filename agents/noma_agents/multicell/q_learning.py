"""DRLA and MDRLA: deep Q-learning over each link's pair and discrete power level. Both are reconstructions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from noma_agents.agent import view_name
from noma_agents.episodes import replaying
from noma_agents.multicell.agent import JointAgent
from noma_agents.multicell.listing import FIXED_CHANNEL_NEEDS
from noma_agents.multicell.pooled import PooledLearner, PooledSettings
from noma_agents.multicell.training import Slots
from noma_agents.networks import StackedMLP, adam, descend, mlp
from noma_envs.interface.actions import DiscreteControls
from noma_envs.interface.power_scale import LEVELS
from noma_envs.multicell import MultiCellConfig


@dataclass(frozen=True, kw_only=True)
class QSettings(PooledSettings):
    width: int = 64


class Drla(PooledLearner, JointAgent):
    """One network on the global gains. A value for every joint action would take 60^12 outputs, so the joint value is
    a sum of one term for each link's pair and one for its level."""

    presets = {"default": QSettings(width=256)}
    settings: QSettings

    def build(self) -> None:
        self.controls = DiscreteControls(self.config.pairs, self.config.budgets_w, 1, 0, False, True)
        self.options = int(self.config.pairs.counts.max())
        self.network = self.make_network(self.options + LEVELS).to(self.device)
        self.optimiser = adam(self.network.parameters(), self.settings.pair_learning_rate)
        self.padding = self.tensor(np.arange(self.options * LEVELS) >= self.controls.limits[:, None, None])

    def make_network(self, outputs: int) -> torch.nn.Module:
        return mlp([self.config.observation_size, *[self.settings.width] * 2, self.controls.links * outputs])

    def inputs(self, observations: np.ndarray) -> np.ndarray:
        return observations

    def errors(self, chosen: Tensor, sample: dict[str, np.ndarray]) -> Tensor:
        return chosen.sum(1) - self.tensor(sample["rewards"])

    def values(self, observations: np.ndarray) -> Tensor:
        """`[B, M, N, pair * 10 + level]`."""
        terms = self.network(self.tensor(self.inputs(observations))).reshape(
            len(observations), *self.config.pairs.shape, -1
        )
        return (terms[..., : self.options, None] + terms[..., None, self.options :]).flatten(3)

    def play(self, values: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = values.masked_fill(self.padding, -torch.inf).argmax(3).flatten(1).cpu().numpy()
        pairs, power_w = self.controls.decode(actions, (len(actions),))
        self.config.pairs.repair(pairs)
        return actions, pairs, power_w

    @torch.no_grad()
    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.play(self.values(observations))[1:]

    @torch.no_grad()
    def explore(self, slots: Slots) -> dict[str, np.ndarray]:
        actions, pairs, power_w = self.play(self.tensor(self.epsilon_greedy(self.values(slots.observations))))
        return {"actions": actions, **self.rewards(slots, pairs, power_w)}

    def update(self, sample: dict[str, np.ndarray]) -> dict[str, Tensor]:
        values = self.values(sample["observations"]).flatten(1, 2)
        chosen = values.gather(2, self.tensor(sample["actions"])[..., None])[..., 0]
        loss = self.errors(chosen, sample).square().mean()
        return {"value_loss": descend(self.optimiser, loss, self.rate_scale)}


class Mdrla(Drla):
    """An independent learner on each link's own view. Each fits its own value to what its link is paid."""

    acts = "per agent"
    presets = {"default": QSettings()}

    @classmethod
    def trains_under(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        return {"power": ("agent",)}

    def make_network(self, outputs: int) -> torch.nn.Module:
        team, self.sees = self.config.team, view_name(self.config)
        return StackedMLP(team.size, [team.view_size, *[self.settings.width] * 2, outputs])

    def inputs(self, observations: np.ndarray) -> np.ndarray:
        return self.config.team.views(observations)

    def errors(self, chosen: Tensor, sample: dict[str, np.ndarray]) -> Tensor:
        return chosen - self.link_rewards(sample)


class DrlaFixed(JointAgent):
    """As in the paper: train a fresh learner on each slot's one fixed channel, then play its choice. All of that is
    decision time. The channel is the known one, which it takes for true."""

    group, helped_by = "model", "a solver"
    needs = FIXED_CHANNEL_NEEDS
    learner: Any = Drla
    changes = {"slots": 6400, "rounds": 1, "slots_per_update": 32, "batch_size": 64, "pair_learning_rate": 3e-3}

    def __init__(self, config: MultiCellConfig, seed: int = 0) -> None:
        super().__init__(config)
        self.seed, self.settings = seed, self.learner.presets["default"].replace(channel_samples=1, **self.changes)
        views = {"observation": "global"} if config.observation == "neighbours" else {}  # one slot has no last slot
        self.believed = config.replace(power="agent", agents="link", csi_delay=0, csi_error_db=0.0, **views)
        self.learner.check_trainable(self.believed, self.settings)

    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        plans = []
        for observation in observations[:, None]:
            gains = self.config.gains_from_observations(observation)
            fixed = replaying(self.believed, gains)
            learner = self.learner(fixed, self.settings, self.seed)
            learner.train_round(0)
            plans.append(learner.decide(self.config.layout.read("gains", observation).reshape(1, -1)))
        pairs, power_w = map(np.concatenate, zip(*plans, strict=True))
        return pairs, power_w


class MdrlaFixed(DrlaFixed):
    acts = "per agent"
    learner = Mdrla
