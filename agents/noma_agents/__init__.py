"""Reference agents, solvers and shipped weights for the noma-envs tasks."""

from noma_agents.agent import Agent
from noma_agents.catalogue import AGENTS, load

__all__ = ["AGENTS", "Agent", "load"]
