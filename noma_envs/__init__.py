"""Gymnasium and PettingZoo environments for NOMA resource allocation. Importing this package registers them."""

from noma_envs import clustering, multicell, wrappers
from noma_envs.faces.layers import config_of
from noma_envs.radio.fading import jakes_correlation
from noma_envs.registry import aec_env, parallel_env, parallel_vec_env, register
from noma_envs.tasks import TASKS, make_config

__all__ = [
    "TASKS",
    "aec_env",
    "clustering",
    "config_of",
    "jakes_correlation",
    "make_config",
    "multicell",
    "parallel_env",
    "parallel_vec_env",
    "wrappers",
]

register()
