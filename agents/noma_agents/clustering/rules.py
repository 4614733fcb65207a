"""Clustering rules that need no training and no search."""

import numpy as np

from noma_agents.clustering.agent import ClusteringAgent
from noma_agents.clustering.ranks import by_gain, to_users
from noma_agents.episodes import Snapshots, split_seed
from noma_envs.clustering import ClusteringConfig, evaluate, read_observations


class Oma(ClusteringAgent):
    group, acts, sees = "rule", "per agent", "local"

    def act(self, observations: np.ndarray) -> np.ndarray:
        return np.tile(np.arange(self.config.users), (len(observations), 1))


class Random(ClusteringAgent):
    group, acts, sees = "rule", "per agent", "local"

    def __init__(self, config: ClusteringConfig, seed: int = 0) -> None:
        super().__init__(config)
        self.seed = seed

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self.draws.integers(self.config.users, len(observations), self.config.users)


class Interleave(ClusteringAgent):
    """Deal the users, strongest first, to the clusters in turn.

    The number of clusters is the best on 512 validation snapshots. They come from the model, never a trace.
    """

    group = "rule"

    def __init__(self, config: ClusteringConfig) -> None:
        super().__init__(config)
        snapshots = Snapshots(config.replace(channels=None), split_seed("validation")).draw(512)
        gains, owners = read_observations(snapshots, config)
        order = by_gain(gains)
        patterns = [self.deal(count) for count in range(1, config.users + 1)]
        self.pattern = max(
            patterns, key=lambda one: evaluate(gains, owners, to_users(one, order), config).reward.mean()
        )

    def deal(self, clusters: int) -> np.ndarray:
        return np.arange(self.config.users) % clusters

    def act(self, observations: np.ndarray) -> np.ndarray:
        return to_users(self.pattern, by_gain(self.config.gains_from_observations(observations)))


class Duc(Interleave):
    """Our reconstruction of Ali et al.'s downlink grouping: as `Interleave`, but the weakest tier is dealt in reverse,
    so that the weakest user joins the strongest."""

    def deal(self, clusters: int) -> np.ndarray:
        ranks = np.arange(self.config.users)
        return np.where(ranks >= max(clusters, len(ranks) - clusters), len(ranks) - 1 - ranks, ranks % clusters)
