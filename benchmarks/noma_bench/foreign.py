"""Other libraries' models: find the face and the action format that one was made for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from noma_agents.adapters import adapted
from noma_envs import TASKS, make_config
from noma_envs.config import TaskConfig


def is_model(found: Any) -> bool:
    return hasattr(found, "observation_space") and hasattr(found, "action_space") and hasattr(found, "predict")


def from_model(name: str, model: Any, task: str, keywords: dict[str, Any]) -> tuple[TaskConfig, Any]:
    """The config that a model with spaces plays, and the model as a central, batched policy."""
    spaces = (model.observation_space, model.action_space)
    return _by_spaces(name, lambda *wanted: model if wanted == spaces else None, task, keywords)


def from_archive(path: Path, task: str, keywords: dict[str, Any]) -> tuple[TaskConfig, Any]:
    """The same for a Stable-Baselines3 `.zip`."""
    from noma_agents.sb3.archive import Archive  # loads torch

    return _by_spaces(path.stem, Archive(path).policy, task, keywords)


def _by_spaces(
    name: str, policy_for: Callable[..., Any], task: str, keywords: dict[str, Any]
) -> tuple[TaskConfig, Any]:
    formats: list[dict[str, Any]] = [{}]
    if hasattr(TASKS[task], "power") and "action_format" not in keywords:
        formats += [{"power": "agent", "action_format": one} for one in ("box", "discrete")]
    for config in (
        make_config(task, **one | keywords) for one in formats if keywords.get("power", "agent") == "agent" or not one
    ):
        for face in (config, config.team):
            if (policy := policy_for(face.observation_space(), face.action_space())) is not None:
                return config, adapted(policy, config, face is not config)
    raise ValueError(f"the spaces of {name} fit no face of {task} with the keywords {keywords}")
