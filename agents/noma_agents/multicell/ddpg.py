"""DQN-DDPG and DDPG-UL, the two-stage baselines of Sun et al. Reconstructions; see docs/agents.md."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from noma_agents.multicell.choice import choose
from noma_agents.multicell.pooled import PooledLearner, PooledSettings
from noma_agents.multicell.power import PowerScale
from noma_agents.multicell.training import MODEL_REWARDS, Slots
from noma_agents.networks import StackedMLP, adam, descend, mlp
from noma_envs.multicell import MultiCellConfig

_POWER_RANGE = 4.0  # nepers either side of the typical power that the DDPG actor spans


@dataclass(frozen=True, kw_only=True)
class DdpgSettings(PooledSettings):
    width: int = 128
    dqn_width: int = 32
    actor_rate_scale: float = 0.1
    """The actor's learning rate over the critic's."""


class Ddpg(nn.Module):
    """A deterministic actor whose outputs pass through `squash`, and a critic of the reward."""

    def __init__(self, inputs: int, actions: int, width: int, squash: nn.Module) -> None:
        super().__init__()
        self.squash = squash
        self.actor = mlp([inputs, width, width, actions])
        self.critic = mlp([inputs + actions, width, width, 1])

    def forward(self, states: Tensor) -> Tensor:
        return self.squash(self.actor(states))

    def critic_loss(self, states: Tensor, actions: Tensor, rewards: Tensor) -> Tensor:
        return (self.critic(torch.cat([states, actions], 1))[:, 0] - rewards).square().mean()

    def actor_loss(self, states: Tensor) -> Tensor:
        """With a small pull on the outputs that keeps them from saturating."""
        raw = self.actor(states)
        return 1e-2 * raw.square().mean() - self.critic(torch.cat([states, self.squash(raw)], 1)).mean()


def with_pairs(config: MultiCellConfig, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """A power network's input: the observation, then each link's paired users' gains from every site."""
    users = config.pairs.users[np.arange(config.cells)[:, None], pairs]
    by_user = observations.reshape(-1, *config.gain_shape).transpose(0, 2, 3, 1)
    heard = by_user[np.arange(len(pairs))[:, None, None, None], np.arange(config.subchannels)[:, None], users]
    return np.concatenate([observations, heard.reshape(len(pairs), -1)], axis=1)


class TwoStage(PooledLearner):
    """Has one DDPG stage, and one other."""

    presets = {"default": DdpgSettings(pair_learning_rate=3e-3)}
    settings: DdpgSettings

    @property
    def paired_size(self) -> int:
        return self.config.observation_size + 2 * self.config.cells**2 * self.config.subchannels

    def assemble(self, ddpg: Ddpg, ddpg_rate: float, other: nn.Module, other_rate: float) -> None:
        self.ddpg, self.other, self.scale = ddpg, other, PowerScale(self.config)
        self.network = nn.ModuleDict({"ddpg": ddpg, "other": other, "scale": self.scale}).to(self.device)
        self.critic_optimiser = adam(ddpg.critic.parameters(), ddpg_rate)
        self.actor_optimiser = adam(ddpg.actor.parameters(), ddpg_rate * self.settings.actor_rate_scale)
        self.other_optimiser = adam(other.parameters(), other_rate)

    def update_ddpg(self, states: np.ndarray, sample: dict[str, np.ndarray]) -> dict[str, Tensor]:
        inputs, actions, rewards = map(self.tensor, (states, sample["actions"], sample["rewards"]))
        return {
            "critic_loss": descend(
                self.critic_optimiser, self.ddpg.critic_loss(inputs, actions, rewards), self.rate_scale
            ),
            "actor_loss": descend(self.actor_optimiser, self.ddpg.actor_loss(inputs), self.rate_scale),
        }


class DqnDdpg(TwoStage):
    """A DQN on each link's own view chooses its pair, and a central DDPG actor the powers."""

    acts = "per agent"

    @classmethod
    def trains_under(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        """The DQNs learn from their links' own rewards, and the critic from the central one."""
        return {"power": ("agent",)}

    def build(self) -> None:
        settings, team = self.settings, self.config.team
        dqns = StackedMLP(team.size, [team.view_size, *[settings.dqn_width] * 2, int(self.config.pairs.counts.max())])
        ddpg = Ddpg(self.paired_size, team.size, settings.width, nn.Tanh())
        self.assemble(ddpg, settings.power_learning_rate, dqns, settings.pair_learning_rate)

    def values(self, observations: np.ndarray) -> Tensor:
        return self.other(self.tensor(self.config.team.views(observations))).unflatten(1, self.config.pairs.shape)

    def watts(self, actions: Tensor) -> np.ndarray:
        return self.scale(_POWER_RANGE * actions.unflatten(1, self.config.pairs.shape)).cpu().numpy()

    @torch.no_grad()
    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return choose(self.config, self.values(observations).cpu().numpy())

    @torch.no_grad()
    def choose_power(self, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return self.watts(self.ddpg(self.tensor(with_pairs(self.config, observations, pairs))))

    @torch.no_grad()
    def explore(self, slots: Slots) -> dict[str, np.ndarray]:
        observations = slots.observations
        pairs = choose(self.config, self.epsilon_greedy(self.values(observations)))
        actions = self.ddpg(self.tensor(with_pairs(self.config, observations, pairs)))
        noise = self.tensor(self.rng.standard_normal(actions.shape, np.float32))
        actions = (actions + 0.5 * self.exploration**0.5 * noise).clamp(-1, 1)
        rewards = self.rewards(slots, pairs, self.watts(actions))
        return {"pairs": pairs, "actions": actions.cpu().numpy(), **rewards}

    def update(self, sample: dict[str, np.ndarray]) -> dict[str, Tensor]:
        chosen = self.values(sample["observations"]).gather(3, self.tensor(sample["pairs"])[..., None]).flatten(1)
        loss = (chosen - self.link_rewards(sample)).square().mean()
        losses = self.update_ddpg(with_pairs(self.config, sample["observations"], sample["pairs"]), sample)
        return losses | {"pair_loss": descend(self.other_optimiser, loss, self.rate_scale)}


class DdpgUl(TwoStage):
    """A central DDPG actor scores every link's pairs, and an MLP trained through the model chooses the powers.

    The scores are a softmax for each link, and the critic learns from the pairs played, one-hot.
    """

    @classmethod
    def trains_under(cls, settings: Any) -> dict[str, tuple[str, ...]]:
        return super().trains_under(settings) | {"reward": MODEL_REWARDS}

    def build(self) -> None:
        config, settings = self.config, self.settings
        links, options = config.cells * config.subchannels, int(config.pairs.counts.max())
        softmax = nn.Sequential(nn.Unflatten(1, (links, options)), nn.Softmax(2), nn.Flatten())
        ddpg = Ddpg(config.observation_size, links * options, settings.width, softmax)
        power = mlp([self.paired_size, settings.width, settings.width, links])
        self.assemble(ddpg, settings.pair_learning_rate, power, settings.power_learning_rate)

    def scores(self, observations: np.ndarray) -> Tensor:
        return self.ddpg(self.tensor(observations)).unflatten(1, (*self.config.pairs.shape, -1))

    def watts(self, observations: np.ndarray, pairs: np.ndarray) -> Tensor:
        return self.scale(self.other(self.tensor(with_pairs(self.config, observations, pairs))).view(pairs.shape))

    @torch.no_grad()
    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return choose(self.config, self.scores(observations).cpu().numpy())

    @torch.no_grad()
    def choose_power(self, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return self.watts(observations, pairs).cpu().numpy()

    @torch.no_grad()
    def explore(self, slots: Slots) -> dict[str, np.ndarray]:
        observations = slots.observations
        scores = self.epsilon_greedy(self.scores(observations))
        pairs = choose(self.config, scores)
        played = np.eye(scores.shape[3], dtype=np.float32)[pairs].reshape(len(pairs), -1)
        rewards = self.rewards(slots, pairs, self.choose_power(observations, pairs))
        return {"pairs": pairs, "actions": played, **rewards}

    def update(self, sample: dict[str, np.ndarray]) -> dict[str, Tensor]:
        observations, pairs = sample["observations"], sample["pairs"]
        loss = self.unsupervised_loss(sample, pairs, self.watts(observations, pairs))
        return self.update_ddpg(observations, sample) | {
            "power_loss": descend(self.other_optimiser, loss, self.rate_scale)
        }
