"""A Stable-Baselines3 policy together with what stood between it and the environment in training."""

import copy
import io
import zipfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch.overrides import TorchFunctionMode

from noma_agents.decentralised import masks_from_views
from noma_agents.sb3.scaling import Scaling, check_unscaled
from noma_agents.storage import stamped, write_atomically
from noma_envs.config import TaskConfig
from noma_envs.faces.layers import changing_wrappers

SCALING_MEMBER, SCALING_VERSION = "noma-scaling.json", 1


class TrainedPolicy:
    """Plays a model or policy on the task's own observations, as it played in training.

    Args:
        scaling: What `VecNormalize` did to the observations, if anything.
        masked: The task, for a policy that was trained with action masks and gets all agents' views in order.
    """

    def __init__(self, model: Any, scaling: Scaling | None = None, masked: TaskConfig | None = None) -> None:
        self.model, self.scaling, self.masked = model, scaling, masked

    @classmethod
    def of(cls, model: Any, config: TaskConfig, per_agent: bool) -> Self:
        """From a model, or from its `policy`, which knows nothing of wrappers."""
        policy, scaling = model, None
        if isinstance(model, BaseAlgorithm):
            policy, scaling = model.policy, _scaling(model)
            if model.get_vec_normalize_env() is None:
                seen: Any = model._last_obs
                raw: Any = model._last_original_obs
                on_policy = isinstance(model, OnPolicyAlgorithm)
                if on_policy or model.get_env() is None:  # an off-policy model's environment has spoken for it
                    check_unscaled(f"this {type(model).__name__}", seen, raw, on_policy, config, per_agent)
        maskable = per_agent and hasattr(getattr(policy, "action_dist", None), "apply_masking")
        return cls(model, scaling, config if maskable and config.team.masked else None)

    def predict(self, observations: np.ndarray, state: Any = None, deterministic: bool = True) -> tuple[Any, Any]:
        masks = {}
        if self.masked is not None:
            views = observations.reshape(-1, self.masked.team.size, observations.shape[-1])
            masks["action_masks"] = np.reshape(masks_from_views(self.masked, views), (len(observations), -1))  # type: ignore[arg-type]
        seen = self.scaling(observations) if self.scaling else observations
        return self.model.predict(seen, state=state, deterministic=deterministic, **masks)

    def __deepcopy__(self, memo: dict) -> Self:
        """Of a model, only the policy is copied, and not its environment or buffers."""
        with _DetachingCopies():
            if isinstance(self.model, BaseAlgorithm):
                model = copy.copy(self.model)
                model.policy = copy.deepcopy(model.policy, memo)
            else:
                model = copy.deepcopy(self.model, memo)
        return type(self)(model, self.scaling, self.masked)


class _DetachingCopies(TorchFunctionMode):
    """Torch copies no tensor that is part of a graph, and SB3's policies keep some, such as `use_sde`'s noise."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def _scaling(model: BaseAlgorithm) -> Scaling | None:
    """That of the model's `VecNormalize`. Any other wrapper that changes observations or actions is refused."""
    normaliser = model.get_vec_normalize_env()
    for wrapper in changing_wrappers(model.get_env()):
        if wrapper is not normaliser:
            raise ValueError(
                f"this {type(model).__name__} was trained under {type(wrapper).__name__}, which changes the "
                "observations or actions. Score an object whose predict method makes the same change"
            )
    return None if normaliser is None else Scaling.of(normaliser)


def save(model: BaseAlgorithm, path: str | Path) -> None:
    """`model.save(path)`, with `VecNormalize`'s statistics inside as text, so that the file can be scored alone."""
    scaling = _scaling(model)
    model.save(buffer := io.BytesIO())
    if model.get_vec_normalize_env() is not None:
        stored = scaling and {key: np.asarray(value).tolist() for key, value in vars(scaling).items()}
        with zipfile.ZipFile(buffer, "a") as file:
            file.writestr(SCALING_MEMBER, stamped("scaling", SCALING_VERSION, {"observations": stored}))
    write_atomically(Path(path) if Path(path).suffix else Path(f"{path}.zip"), buffer.getvalue())  # SB3's naming
