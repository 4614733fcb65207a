"""A Stable-Baselines3 `.zip` as a policy. SB3's own `load` unpickles; this reads only text and tensors."""

import base64
import io
import json
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC, TD3

from noma_agents.sb3.scaling import Scaling, check_unscaled
from noma_agents.sb3.trained import SCALING_MEMBER, SCALING_VERSION, TrainedPolicy
from noma_agents.storage import unstamped
from noma_envs.config import TaskConfig

_POLICIES = {
    kind.policy_aliases["MlpPolicy"].__module__: kind.policy_aliases["MlpPolicy"] for kind in (PPO, DQN, SAC, TD3)
}
_LIMITS = ("low", "high", "n", "nvec", "start")
_ADVICE = "Load it yourself, and pass the model or name it as module:object"


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as file:
                self.data = json.loads(file.read("data"))
                self.tensors = torch.load(io.BytesIO(file.read("policy.pth")), "cpu", weights_only=True)
                self.scaling_text = file.read(SCALING_MEMBER) if SCALING_MEMBER in file.namelist() else None
            self.kind = _POLICIES.get(self.data["policy_class"]["__module__"])
        except (zipfile.BadZipFile, KeyError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged, or is not a Stable-Baselines3 model: {error}") from error

    def policy(self, config: TaskConfig, per_agent: bool) -> TrainedPolicy | None:
        """The stored policy, or None if it was made for other spaces than the central agent's, or each agent's."""
        if self.kind is None:
            raise ValueError(f"{self.path} does not hold one of SB3's MlpPolicy classes. {_ADVICE}")
        face: Any = config.team if per_agent else config
        observation_space, action_space = face.observation_space(), face.action_space()
        if not _same(self.data["observation_space"], observation_space) or not _same(
            self.data["action_space"], action_space
        ):
            return None
        options = {
            key: self._option(key, value)
            for key, value in self.data["policy_kwargs"].items()
            if key[0] != ":" and not key.startswith("optimizer")
        }
        if self.data.get("use_sde"):
            options["use_sde"] = True
        policy = self.kind(observation_space, action_space, lambda _: 0.0, **options)
        if {key: value.shape for key, value in policy.state_dict().items()} != {
            key: value.shape for key, value in self.tensors.items()
        }:
            return None
        policy.load_state_dict(self.tensors)
        return TrainedPolicy(policy, self._scaling(config, per_agent, observation_space.shape[0]))

    def spaces(self) -> str:
        """The stored spaces, in words."""
        return " and ".join(
            f"{kind} {_describe(self.data[f'{kind[:-1]}_space'])}" for kind in ("observations", "actions")
        )

    def _scaling(self, config: TaskConfig, per_agent: bool, size: int) -> Scaling | None:
        if self.scaling_text is not None:
            stored = unstamped("scaling", SCALING_VERSION, self.scaling_text, self.path)["observations"]
            return stored and Scaling(np.array(stored["mean"]), np.array(stored["deviation"]), stored["clip"])
        seen, raw = (_array(self.data.get(key), size) for key in ("_last_obs", "_last_original_obs"))
        check_unscaled(str(self.path), seen, raw, "buffer_size" not in self.data, config, per_agent)
        return None

    def _option(self, key: str, value: Any) -> Any:
        if key == "activation_fn" and (
            match := re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", value)
        ):
            return getattr(torch.nn, match[1])
        if isinstance(value, str):
            raise ValueError(f"{self.path} has a custom {key}. {_ADVICE}")
        return value


def _same(stored: dict[str, Any], space: spaces.Space) -> bool:
    """Whether a space is the one that SB3 has described, by printing each of its attributes."""
    if stored[":type:"] != str(type(space)) or tuple(_numbers(stored["_shape"])) != space.shape:
        return False
    pairs = [(_numbers(stored[key]), _numbers(getattr(space, key))) for key in _LIMITS if hasattr(space, key)]
    return all(theirs.shape == ours.shape and np.allclose(theirs, ours, atol=0) for theirs, ours in pairs)


def _numbers(printed: Any) -> np.ndarray:
    """The numbers in a printed array. NumPy prints only the ends of a long one."""
    return np.array([word for word in re.findall(r"[^][\s,()]+", str(printed)) if word != "..."], float)


def _describe(stored: dict[str, Any]) -> str:
    kind = re.findall(r"\w+", stored[":type:"])[-1]
    if kind != "Box":
        return f"{kind}({stored.get('nvec', stored.get('n', '...'))})"
    return f"Box({_numbers(stored['low']).min():g}, {_numbers(stored['high']).max():g}, {tuple(stored['_shape'])})"


def _array(stored: dict[str, Any] | None, size: int) -> np.ndarray | None:
    """The float32 observations `[environments, size]` in a pickled array, which is only scanned, and never run."""
    if stored is None:
        return None
    pieces = [piece for _, piece, _ in pickletools.genops(base64.b64decode(stored[":serialized:"]))]
    content = max((piece for piece in pieces if isinstance(piece, bytes | bytearray)), key=len)
    return np.frombuffer(content, np.float32).reshape(-1, size)
