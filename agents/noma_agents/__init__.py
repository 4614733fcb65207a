"""Reference agents, solvers and shipped weights for the noma-envs tasks."""

from noma_agents.agent import Agent
from noma_agents.catalogue import agents_for, load

__all__ = ["Agent", "agents_for", "load"]
