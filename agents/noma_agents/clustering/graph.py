"""`graph` for clustering: a network over users and subcarriers that takes any number of either, with no search.

It gives an affinity for every two users. From the strongest down, each user then joins the cluster whose members it
likes most in sum, or opens one if it likes itself more.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from noma_agents.clustering.agent import ClusteringAgent
from noma_agents.clustering.local_search import polish
from noma_agents.clustering.ranks import by_gain, canonical, to_users
from noma_agents.episodes import Snapshots, split_seed
from noma_agents.learner import Learner, Settings
from noma_agents.needs import NO_OWN_PARTS
from noma_agents.networks import Orthogonalised, descend, mlp
from noma_envs.clustering import power, read_observations
from noma_envs.clustering.model import is_flat
from noma_envs.jit import kernel

_EDGE = 8


@dataclass(frozen=True, kw_only=True)
class GraphSettings(Settings):
    slots: int = 33_600
    """Snapshots. Users are independent, so training problems are put together from the users of any of them."""
    problems: int = 300_000
    """How many such problems it trains on, counted at the task's size."""
    other_sizes: float = 0.3
    """The share of batches whose problems have from 2 to twice as many users, so that the weights serve those too."""
    batch_size: int = 128
    samples: int = 16
    """Clusterings tried on each problem, for the policy gradient."""
    width: int = 48
    layers: int = 3
    learning_rate: float = 4e-3


class AffinityNetwork(nn.Module):
    def __init__(self, settings: GraphSettings) -> None:
        super().__init__()
        width = settings.width
        self.from_subcarrier = nn.Linear(3, _EDGE)
        self.from_user = mlp([2 * _EDGE + 14, width, width])
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0, batch_first=True, norm_first=True)
                for _ in range(settings.layers)
            )
        )
        self.sides = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * 32))
        self.from_edge = nn.Linear(2 * _EDGE + 2, 32)
        self.head = mlp([32, 32, 1])

    def forward(self, levels: Tensor, owned: Tensor) -> Tensor:
        """Affinities `[B, K, K]`, from log SNRs and one-hot owners, each `[B, J, K]`, with the users in rank order."""
        batch, subcarriers, users = levels.shape
        mean = levels.mean(1)
        fade = levels - mean[:, None]
        at_owner = (levels * owned).sum(2, keepdim=True)
        facts = torch.stack([2 * fade, levels - at_owner, levels], 3)
        shares = owned.transpose(1, 2) * (users / subcarriers)
        edges = (shares @ self.from_subcarrier(facts).relu().flatten(2)).view(
            batch, users, users, _EDGE
        )  # [owner, user]
        rank = torch.arange(users, device=levels.device)
        places = torch.stack([rank / users, 1 / (1 + rank), 1 / (users - rank), *(rank == r for r in range(4))], 1)
        gaps = 4 * (mean[:, :-1] - mean[:, 1:])
        above, below = nn.functional.pad(gaps, (1, 0)), nn.functional.pad(gaps, (0, 1))
        scalars = [
            mean,
            2 * (mean - mean.mean(1, keepdim=True)),
            above,
            below,
            fade.amin(1),
            2 * fade.amax(1),
            shares.sum(2),
        ]
        parts = [
            edges.mean(1),
            edges.diagonal(dim1=1, dim2=2).transpose(1, 2),
            torch.stack(scalars, 2),
            places.expand(batch, -1, -1),
        ]
        joiner, member = self.sides(self.layers(self.from_user(torch.cat(parts, 2)))).chunk(2, dim=2)
        k, i = torch.tril_indices(users, users, device=levels.device)
        pair = torch.stack([mean[:, k] - mean[:, i], (k == i).expand(batch, -1)], 2)
        hidden = joiner[:, k] + member[:, i] + self.from_edge(torch.cat([edges[:, k, i], edges[:, i, k], pair], 2))
        affinities = levels.new_zeros(batch, users, users)
        affinities[:, k, i] = 4 * self.head(hidden.relu())[..., 0]
        return affinities


def log_probabilities(affinities: Tensor, labels: Tensor) -> Tensor:
    """Of each whole clustering `labels[B, S, K]`, whose clusters are numbered in order of opening."""
    clusters = torch.arange(int(labels.max()) + 2, device=labels.device)
    member = (labels[..., None] == clusters).float()
    opened = nn.functional.pad(labels.cummax(2).values + 1, (1, -1))[..., None]  # before each user's turn
    own = affinities.diagonal(dim1=1, dim2=2)[:, None, :, None]
    logits = torch.where(clusters == opened, own, affinities.tril(-1)[:, None] @ member)
    return (logits.masked_fill(clusters > opened, -1e9).log_softmax(3) * member).sum((2, 3))


class Graph(Learner, ClusteringAgent):
    training_needs = (NO_OWN_PARTS,)
    presets = {"default": GraphSettings()}
    settings: GraphSettings

    def build(self) -> None:
        self.network = AffinityNetwork(self.settings).to(self.device)
        self.optimiser = Orthogonalised(self.network.parameters(), self.settings.learning_rate)

    def affinities(self, gains: np.ndarray, owners: np.ndarray) -> tuple[Tensor, np.ndarray]:
        order = by_gain(gains)
        ranked, snr_per_gain = self.tensor(order), self.config.rules["power_w"].item() / self.config.noise_w
        levels = (self.tensor(gains) * snr_per_gain + 1e-3).log10().gather(2, ranked[:, None].expand(gains.shape)) - 2.5
        return self.network(levels, (self.tensor(owners)[..., None] == ranked[:, None]).float()), order

    @torch.no_grad()
    def act(self, observations: np.ndarray) -> np.ndarray:
        affinities, order = self.affinities(*read_observations(observations, self.config))
        return to_users(
            _assign(affinities.cpu().numpy(), np.zeros((len(order), 1, *affinities.shape[1:]), np.float32))[:, 0], order
        )

    @cached_property
    def snapshots(self) -> tuple[np.ndarray, np.ndarray]:
        """Every training user's gains `[slots * K, J]`, and every slot's owners."""
        observations = Snapshots(self.config, split_seed("training", self.seed)).draw(self.settings.slots)
        gains, owners = read_observations(observations, self.config)
        return gains.transpose(0, 2, 1).reshape(-1, self.config.subcarriers), owners

    def problems(self) -> tuple[np.ndarray, np.ndarray]:
        """A batch of gains and owners. Where its problems have more users than the task, it holds fewer."""
        (every_gain, every_owner), rng = self.snapshots, self.rng
        size, users, subcarriers = self.settings.batch_size, self.config.users, self.config.subcarriers
        owners = every_owner[rng.integers(len(every_owner), size=size)]
        if rng.random() < self.settings.other_sizes:
            users = int(rng.integers(2, min(2 * users, subcarriers) + 1))
            size = min(size, 1 + size * self.config.users**2 // users**2)
            owners = rng.permuted(np.tile(np.arange(subcarriers) % users, (size, 1)), axis=1)
        return every_gain[rng.integers(len(every_gain), size=(size, users))].transpose(0, 2, 1).copy(), owners

    def learn(self, slots: int) -> dict[str, float]:
        settings, rules, rewards_seen = self.settings, self.config.rules, []
        steps = max(1, settings.problems // settings.batch_size // settings.rounds)
        self.network.train()
        for step in range(steps):
            progress = self.progress + step / steps / settings.rounds
            gains, owners = self.problems()
            (size, _, users), flat = gains.shape, is_flat(gains)
            affinities, order = self.affinities(gains, owners)
            noise = -np.log(self.rng.standard_exponential((size, settings.samples, users, users), np.float32) + 1e-30)
            tried = _assign(affinities.detach().cpu().numpy(), noise)
            labels = to_users(tried.reshape(-1, users), order.repeat(settings.samples, axis=0))
            rewards = power.run(gains, owners, labels, rules, flat)[4].reshape(size, -1)
            advantages = rewards - rewards.mean(axis=1, keepdims=True)
            weights = advantages / (advantages.std() + 1e-9) / settings.samples
            # It also imitates a local search from its best sample, less and less.
            best = labels.reshape(size, -1, users)[np.arange(size), rewards.argmax(axis=1)]
            taught = canonical(polish(gains, owners, best, rules, flat)[0], order)
            tried = np.concatenate([tried, taught[:, None]], axis=1)
            weights = np.pad(weights, ((0, 0), (0, 1)), constant_values=1 - progress)
            loss = -(self.tensor(weights) * log_probabilities(affinities, self.tensor(tried))).sum(1).mean()
            descend(self.optimiser, loss, 1 - progress)
            self.model_evaluations += rewards.size
            rewards_seen.append(rewards.mean())
        return {"sampled_reward": float(np.mean(rewards_seen))}


@kernel
def _assign(affinities: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Clusterings `[B, S, K]` in rank order. Gumbel `noise[B, S, K, K]` samples them; zeros are greedy."""
    batch, samples, users, _ = noise.shape
    labels, liking = np.empty((batch, samples, users), np.int64), np.empty(users)
    for b in range(batch):
        for s in range(samples):
            opened = 0
            for k in range(users):
                for cluster in range(opened + 1):
                    liking[cluster] = noise[b, s, k, cluster]
                liking[opened] += affinities[b, k, k]
                for i in range(k):
                    liking[labels[b, s, i]] += affinities[b, k, i]
                labels[b, s, k] = np.argmax(liking[: opened + 1])
                opened += labels[b, s, k] == opened
    return labels
