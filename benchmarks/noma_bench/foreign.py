"""Other libraries' models: find the face and the action format that one was made for."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from noma_agents.adapters import adapted
from noma_envs import make_config
from noma_envs.config import TaskConfig

# The interfaces that a model's spaces can tell apart, in the order in which they are tried.
_OBSERVATIONS, _AGENTS = ("global", "local", "neighbours"), ("link", "cell")
_ACTIONS: list[dict[str, str]] = [
    *({"power": "agent", "action_format": name} for name in ("box", "discrete", "factored")),
    {"action_format": "factored"},
    *({"power": "dinkelbach"} | named for named in ({}, {"action_format": "factored"})),
]


def is_model(found: Any) -> bool:
    return hasattr(found, "observation_space") and hasattr(found, "action_space") and hasattr(found, "predict")


def as_trained(model: Any, config: TaskConfig, per_agent: bool) -> Any:
    """A model with spaces as a policy that plays as it did in training, or None if it was made for other spaces."""
    face: Any = config.team if per_agent else config
    if (face.observation_space(), face.action_space()) != (model.observation_space, model.action_space):
        return None
    if not any(base.__module__.startswith("stable_baselines3.") for base in type(model).__mro__):
        return model
    from noma_agents.sb3.trained import TrainedPolicy  # loads torch

    return TrainedPolicy.of(model, config, per_agent)


def spaces_of(model: Any) -> str:
    return f"observations {model.observation_space} and actions {model.action_space}"


def from_model(
    name: str, model: Any, task: str, keywords: dict[str, Any], sampled: bool | None
) -> tuple[TaskConfig, Any]:
    """The config that a model with spaces plays, and the model as a central, batched policy."""
    return _by_spaces(name, spaces_of(model), partial(as_trained, model), task, keywords, sampled)


def from_archive(path: Path, task: str, keywords: dict[str, Any], sampled: bool | None) -> tuple[TaskConfig, Any]:
    """The same for a Stable-Baselines3 `.zip`."""
    from noma_agents.sb3.archive import Archive  # loads torch

    archive = Archive(path)
    return _by_spaces(path.stem, archive.spaces(), archive.policy, task, keywords, sampled)


def _by_spaces(
    name: str,
    spaces: str,
    policy_for: Callable[[TaskConfig, bool], Any],
    task: str,
    keywords: dict[str, Any],
    sampled: bool | None,
) -> tuple[TaskConfig, Any]:
    for config in _interfaces(task, keywords):
        for per_agent in (False, True):
            if (policy := policy_for(config, per_agent)) is not None:
                return config, adapted(policy, config, per_agent, sampled)
    raise ValueError(
        f"the spaces of {name} fit no face of {task} with the keywords {keywords}: it has {spaces}. Pass the keywords "
        "that it was trained with. If a wrapper changed the spaces, score an object whose predict method does the same"
    )


def _interfaces(task: str, keywords: dict[str, Any]) -> Iterator[TaskConfig]:
    """The task as given, and then with each view, kind of agent and action that `keywords` leave open and allow."""
    config = make_config(task, **keywords)
    views = [{}, *({"observation": name} for name in _OBSERVATIONS if name != config.keywords.get("observation"))]
    agents = [{}, *({"agents": name} for name in _AGENTS if name != config.keywords.get("agents"))]
    for view, agent, action in product(views, agents, [{}, *_ACTIONS]):
        changes = view | agent | action
        if all(key in config.keywords and keywords.get(key, value) == value for key, value in changes.items()):
            with suppress(ValueError):  # `split="agent"`, for one, has no discrete action
                yield make_config(task, **keywords | changes)
