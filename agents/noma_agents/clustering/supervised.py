"""S-LSTM-UC of Kumaresan, Tan and Ng, CMC 72(3):6119-6140, 2022, doi:10.32604/cmc.2022.027223, and its baselines.

All regress each user's cluster number, from 1 up, on the same data. Users are sorted by their current mean gain.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from noma_agents.clustering.agent import ClusteringAgent
from noma_agents.clustering.labels import MAX_WINDOW, SHARD, data_set, features, shards
from noma_agents.clustering.ranks import to_users
from noma_agents.learner import Learner, Settings
from noma_agents.needs import NO_OWN_PARTS
from noma_agents.networks import adam, descend, mlp
from noma_envs import checks
from noma_envs.clustering import ClusteringConfig
from noma_envs.config import TaskConfig

ACTIVATIONS: dict[str, Any] = {"relu": torch.relu, "sigmoid": torch.sigmoid, "tanh": torch.tanh, "sine": torch.sin}


@dataclass(frozen=True, kw_only=True)
class SupervisedSettings(Settings):
    slots: int = 33_600
    """Labelled samples."""
    rounds: int = 40
    """Epochs."""
    batch_size: int = 50
    learning_rate: float = 1e-3
    window: int = 1
    layers: int = 4
    width: int = 40
    activation: str = "relu"
    """Of the output layer. The three that are bounded are stretched to reach the number of users."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("window", self.window, 1, MAX_WINDOW)
        checks.choice("activation", self.activation, ACTIVATIONS)


class StackedLstm(nn.Module):
    def __init__(self, inputs: int, outputs: int, settings: SupervisedSettings) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, settings.width, settings.layers, batch_first=True)
        self.dense = nn.Linear(settings.width, outputs)

    def forward(self, windows: Tensor) -> Tensor:
        return self.dense(self.lstm(windows)[0][:, -1])


class Regressor(nn.Module):
    """Standardises a window `[B, slots, 2 K]` by the training set's figures, and applies the output activation."""

    centre: Tensor
    spread: Tensor

    def __init__(self, body: nn.Module, users: int, activation: str) -> None:
        super().__init__()
        self.body, self.activation = body, ACTIVATIONS[activation]
        self.stretch = 1 if activation == "relu" else users
        self.register_buffer("centre", torch.zeros(2 * users))
        self.register_buffer("spread", torch.ones(2 * users))

    def standardised(self, windows: Tensor) -> Tensor:
        return (windows - self.centre) / self.spread

    def forward(self, windows: Tensor) -> Tensor:
        # The 1 starts every ReLU alive, at the first cluster's number.
        return self.stretch * self.activation((self.body(self.standardised(windows)) + 1) / self.stretch)


class DnnUc(Learner, ClusteringAgent):
    training_needs = (NO_OWN_PARTS,)
    presets = {"default": SupervisedSettings(width=64)}
    tied_to = ("users",)
    settings: SupervisedSettings
    network: Regressor

    @classmethod
    def preparation(cls, config: TaskConfig, settings: Any) -> list[Any]:
        assert isinstance(config, ClusteringConfig)
        return shards(config, "training", settings.slots) + shards(config, "validation", SHARD)

    def body(self, inputs: int, outputs: int) -> nn.Module:
        settings = self.settings
        return nn.Sequential(
            nn.Flatten(), mlp([settings.window * inputs, *[settings.width] * settings.layers, outputs])
        )

    def build(self) -> None:
        users = self.config.users
        self.network = Regressor(self.body(2 * users, users), users, self.settings.activation).to(self.device)
        self.optimiser = adam(self.network.parameters(), self.settings.learning_rate)

    def recall(self, observations: np.ndarray, state: Any, episode_start: Any) -> tuple[np.ndarray, Any]:
        """The state is the window. An episode's first slot stands in for those before it."""
        now = features(observations, self.config)[:, None].astype(np.float32)
        window = now.repeat(self.settings.window, axis=1)
        if state is not None:
            kept = checks.array("state", state, window.shape, np.float32)
            going_on = (
                np.ones(len(now), bool) if episode_start is None else ~np.reshape(episode_start, len(now)).astype(bool)
            )
            window[going_on, :-1] = kept[going_on, 1:]
        return window, window

    def inputs(self, windows: np.ndarray) -> tuple[Tensor, np.ndarray]:
        order = np.argsort(-windows[:, -1, :, 0], axis=1, kind="stable")
        ranked = np.take_along_axis(windows[:, -self.settings.window :], order[:, None, :, None], axis=2)
        return self.tensor(ranked).flatten(2), order

    @torch.no_grad()
    def act(self, observations: np.ndarray) -> np.ndarray:
        inputs, order = self.inputs(observations)
        return to_users(self.network(inputs).round().clamp(1, self.config.users).long().cpu().numpy() - 1, order)

    @cached_property
    def data(self) -> dict[str, tuple[Tensor, Tensor]]:
        sets = {
            "training": data_set(self.config, "training", self.settings.slots),
            "validation": data_set(self.config, "validation", SHARD),
        }
        return {
            split: (self.inputs(windows)[0], self.tensor(labels) + 1.0) for split, (windows, labels) in sets.items()
        }

    def learn(self, slots: int) -> dict[str, float]:
        """A round is an epoch over all the samples."""
        inputs = self.data["training"][0]
        self.network.centre, self.network.spread = inputs.mean((0, 1)), inputs.std((0, 1), correction=0).clamp(min=0.05)
        self.network.train()
        self.fit(*self.data["training"])
        with torch.no_grad():
            return {
                f"{split}_mse": (self.network(x[:SHARD]) - y[:SHARD]).square().mean().item()
                for split, (x, y) in self.data.items()
            }

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        shuffled, size = self.tensor(self.rng.permutation(len(inputs))), self.settings.batch_size
        for x, y in zip(inputs[shuffled].split(size), targets[shuffled].split(size), strict=True):
            descend(self.optimiser, nn.functional.mse_loss(self.network(x), y))


class AnnUc(DnnUc):
    presets = {"default": SupervisedSettings(layers=1, width=128)}


class SLstmUc(DnnUc):
    presets = {"default": SupervisedSettings(window=3)}

    def body(self, inputs: int, outputs: int) -> nn.Module:
        return StackedLstm(inputs, outputs, self.settings)


class ElmUc(DnnUc):
    """A hidden layer that stays random, and an output layer fitted in one step by ridge regression."""

    presets = {"default": SupervisedSettings(layers=1, width=1024, rounds=1)}

    @torch.no_grad()
    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        """The normal equations need doubles, which not every GPU has, so NumPy solves them."""
        layers: Any = self.network.body.get_submodule("1")
        hidden = layers[:-1](self.network.standardised(inputs).flatten(1))
        design = nn.functional.pad(hidden, (0, 1), value=1.0).cpu().numpy().astype(np.float64)
        gram = design.T @ design + np.eye(design.shape[1])
        solution = self.tensor(np.linalg.solve(gram, design.T @ (targets - 1).cpu().numpy()))
        layers[-1].weight.copy_(solution[:-1].T)
        layers[-1].bias.copy_(solution[-1])
