"""Stable-Baselines3 on the native batch."""

from noma_agents.sb3.trained import save
from noma_agents.sb3.vec_env import CentralVecEnv, SharedVecEnv

__all__ = ["CentralVecEnv", "SharedVecEnv", "save"]
