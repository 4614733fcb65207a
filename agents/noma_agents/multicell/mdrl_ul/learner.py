"""Algorithms 1 and 2: pairs by multi-agent reinforcement learning, and power by unsupervised learning."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from noma_agents.multicell.choice import choose
from noma_agents.multicell.mdrl_ul.mdrlnn import MDRLNN
from noma_agents.multicell.mdrl_ul.settings import PAPER, MdrlUlSettings
from noma_agents.multicell.mdrl_ul.ulnn import ULNN, GainAttention
from noma_agents.multicell.pooled import PooledLearner
from noma_agents.multicell.training import MODEL_REWARDS, Slots
from noma_agents.networks import adam, descend
from noma_envs.config import TaskConfig


class MdrlUl(PooledLearner):
    """At test time the agents play their own choice, with no search."""

    acts = "per agent"
    presets = {"default": MdrlUlSettings(), "paper": PAPER}
    settings: MdrlUlSettings

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        """As in the paper, every agent sees all the gains."""
        sees_all = cls.acts == "per agent" and not cls.presets["default"].own_view
        return super().interface(config) | ({"observation": "global"} if sees_all else {})

    @classmethod
    def trains_under(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        """Only with `own_view` do the links' agents read the views that `observation` sets."""
        views = {} if settings.own_view or settings.single_agent else {"observation": ("global",)}
        return super().trains_under(settings) | {"reward": MODEL_REWARDS} | views

    def build(self) -> None:
        config, settings = self.config, self.settings
        pairs = MDRLNN(config, settings)
        power = (GainAttention if settings.gains_in_attention else ULNN)(config, settings)
        self.network = torch.nn.ModuleDict({"pairs": pairs, "power": power}).to(self.device)
        self.pair_optimiser = adam(pairs.parameters(), settings.pair_learning_rate)
        self.power_optimiser = adam(power.parameters(), settings.power_learning_rate, settings.power_l2)

    def values(self, observations: np.ndarray) -> Tensor:
        return self.network.get_submodule("pairs")(observations)

    def powers(self, observations: np.ndarray, candidates: np.ndarray) -> Tensor:
        return self.network.get_submodule("power")(self.tensor(observations), self.tensor(candidates))

    @torch.no_grad()
    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return choose(self.config, self.values(observations).cpu().numpy(), not self.settings.late_coverage)

    @torch.no_grad()
    def choose_power(self, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return self.powers(observations, pairs[:, None])[:, 0].cpu().numpy()

    @torch.no_grad()
    def explore(self, slots: Slots) -> dict[str, np.ndarray]:
        """Section 4.4: score the agents' epsilon-greedy joint action and B random ones."""
        settings, observations = self.settings, slots.observations
        own = self.epsilon_greedy(self.values(observations))[:, None]
        random = self.rng.random((len(own), settings.random_actions, *own.shape[2:]), np.float32)
        values = np.concatenate([own, random], axis=1)
        pairs = choose(self.config, values.reshape(-1, *own.shape[2:]), not settings.late_coverage)
        candidates = pairs.reshape(values.shape[:4])
        power_w = self.powers(observations, candidates).flatten(0, 1).cpu().numpy()
        self.model_evaluations += len(own) * settings.random_actions
        rewards = self.rewards(slots.take(np.arange(len(own)).repeat(values.shape[1])), pairs, power_w)["rewards"]
        return {"candidates": candidates, "rewards": rewards.reshape(len(own), -1)}

    def update(self, sample: dict[str, np.ndarray]) -> dict[str, Tensor]:
        observations, candidates, rewards = sample["observations"], sample["candidates"], sample["rewards"]
        best = np.arange(len(rewards)), rewards.argmax(axis=1)
        best_pairs = candidates[best]
        values = self.values(observations)
        if self.settings.centred:
            errors = values.gather(3, self.tensor(candidates).permute(0, 2, 3, 1)).sum((1, 2)) - self.tensor(rewards)
            pair_loss = (errors - errors.mean(1, keepdim=True)).square().mean() / 2
        else:  # line 16 of Algorithm 1, summed over the agents
            chosen = values.gather(3, self.tensor(best_pairs)[..., None]).flatten(1)
            pair_loss = (chosen - self.tensor(rewards[best])[:, None]).square().mean(0).sum() / 2
        power_w = self.powers(observations, best_pairs[:, None])[:, 0]
        power_loss = self.unsupervised_loss(sample, best_pairs, power_w)  # Eq. 30; the optimiser adds the L2 term
        return {
            "pair_loss": descend(self.pair_optimiser, pair_loss, self.rate_scale),
            "power_loss": descend(self.power_optimiser, power_loss, self.rate_scale),
        }


class SdrlUl(MdrlUl):
    acts = "central"
    presets = {"default": MdrlUlSettings(single_agent=True, pair_learning_rate=1e-2, power_learning_rate=1e-2)}


class MdrlUlPlus(MdrlUl):
    presets = {
        "default": MdrlUlSettings(
            own_view=True,
            centred=True,
            late_coverage=True,
            gains_in_attention=True,
            power_width=32,
            slots_per_update=128,
            power_l2=0.0,
        )
    }
