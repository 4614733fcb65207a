"""Registration with Gymnasium and PettingZoo."""

from typing import Any

import gymnasium
import pettingzoo

from noma_envs.config import TaskConfig
from noma_envs.faces.aec import NomaAECEnv
from noma_envs.faces.parallel import NomaParallelEnv
from noma_envs.faces.parallel_vector import NomaParallelVectorEnv
from noma_envs.tasks import TASKS


def parallel_env(task: str | TaskConfig = "NOMA-MultiCell-v0", **keywords: Any) -> NomaParallelEnv:
    return NomaParallelEnv(task, **keywords)


def aec_env(task: str | TaskConfig = "NOMA-MultiCell-v0", **keywords: Any) -> NomaAECEnv:
    return NomaAECEnv(task, **keywords)


def parallel_vec_env(
    task: str | TaskConfig = "NOMA-MultiCell-v0", num_envs: int = 1, **keywords: Any
) -> NomaParallelVectorEnv:
    """All agents of `num_envs` environments, as arrays."""
    return NomaParallelVectorEnv(task, num_envs, **keywords)


def register() -> None:
    for task in TASKS:
        gymnasium.register(
            task,
            entry_point="noma_envs.faces.single:NomaEnv",
            vector_entry_point="noma_envs.faces.vector:NomaVectorEnv",
            kwargs={"task": task},
            order_enforce=False,  # the environment makes both wrappers' checks itself, on every step
            disable_env_checker=True,
        )
        if hasattr(pettingzoo, "register"):  # from PettingZoo 1.27
            pettingzoo.register("parallel", task, parallel_env, kwargs={"task": task})
            pettingzoo.register("aec", task, aec_env, kwargs={"task": task})
