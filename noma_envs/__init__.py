"""Gymnasium and PettingZoo environments for NOMA resource allocation. Importing this package registers them."""

from noma_envs import clustering, multicell, wrappers
from noma_envs.channel.fading import jakes_correlation
from noma_envs.faces.layers import config_of
from noma_envs.part import Part, Per, Slot, State
from noma_envs.registry import aec_env, parallel_env, parallel_vec_env, register, register_task
from noma_envs.tasks import BUILT_IN, TASKS, make_config

__all__ = [
    "TASKS",
    "Part",
    "Per",
    "Slot",
    "State",
    "aec_env",
    "clustering",
    "config_of",
    "jakes_correlation",
    "make_config",
    "multicell",
    "parallel_env",
    "parallel_vec_env",
    "register_task",
    "wrappers",
]

for _task in BUILT_IN:
    register(_task)
