"""A Stable-Baselines3 `.zip` as a policy. SB3's own `load` unpickles; this reads only text and tensors."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC, TD3

_POLICIES = {
    kind.policy_aliases["MlpPolicy"].__module__: kind.policy_aliases["MlpPolicy"] for kind in (PPO, DQN, SAC, TD3)
}
_ADVICE = "Load it yourself, and pass the model or name it as module:object"


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as file:
                self.data = json.loads(file.read("data"))
                self.tensors = torch.load(io.BytesIO(file.read("policy.pth")), "cpu", weights_only=True)
            self.kind = _POLICIES.get(self.data["policy_class"]["__module__"])
        except (zipfile.BadZipFile, KeyError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged, or is not a Stable-Baselines3 model: {error}") from error

    def policy(self, observation_space: spaces.Space, action_space: spaces.Space) -> Any:
        """The stored policy, or None if it was made for other spaces."""
        if self.kind is None:
            raise ValueError(f"{self.path} does not hold one of SB3's MlpPolicy classes. {_ADVICE}")
        if self.data["action_space"][":type:"] != str(type(action_space)):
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
        return policy

    def _option(self, key: str, value: Any) -> Any:
        if key == "activation_fn" and (
            match := re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", value)
        ):
            return getattr(torch.nn, match[1])
        if isinstance(value, str):
            raise ValueError(f"{self.path} has a custom {key}. {_ADVICE}")
        return value
