"""Single-cell user clustering, after Kumaresan, Tan and Ng, CMC 72(3):6119-6140, 2022. These helpers are public."""

from noma_envs.clustering.config import ClusteringConfig
from noma_envs.clustering.model import Outcome, evaluate, read_observations

__all__ = ["ClusteringConfig", "Outcome", "evaluate", "read_observations"]
