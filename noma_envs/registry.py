"""Registration with Gymnasium and PettingZoo."""

from typing import Any

import gymnasium
import pettingzoo

from noma_envs.tasks import TASKS
from noma_envs.faces.aec import NomaAECEnv
from noma_envs.faces.face import Face
from noma_envs.faces.parallel import NomaParallelEnv


def parallel_env(task: str = "NOMA-MultiCell-v0", **keywords: Any) -> NomaParallelEnv:
    return NomaParallelEnv(task, **keywords)


def aec_env(task: str = "NOMA-MultiCell-v0", **keywords: Any) -> NomaAECEnv:
    return NomaAECEnv(task, **keywords)


def config_of(env: Any) -> Any:
    """The config of any face, through its wrappers. `PowerAllocation` has one of its own."""
    inner = env
    while not isinstance(inner, Face) and "task_config" not in getattr(inner, "__dict__", ()):
        if not hasattr(inner, "env"):
            raise TypeError(f"expected a noma-envs environment, not {type(env).__name__}")
        inner = inner.env
    return inner.config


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
