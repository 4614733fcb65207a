"""What clustering agents share."""

from noma_agents.agent import Agent
from noma_agents.clustering.listing import NEEDS
from noma_envs.clustering import ClusteringConfig


class ClusteringAgent(Agent):
    config: ClusteringConfig
    needs = NEEDS
