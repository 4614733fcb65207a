"""What multi-cell agents share: they decide pairs and watts, and play them in any action format."""

from abc import abstractmethod
from typing import Any, cast

import numpy as np

from noma_agents.agent import Agent
from noma_agents.needs import NO_ADDED_ACTIONS, require
from noma_envs.config import TaskConfig
from noma_envs.interface.actions import Choice
from noma_envs.multicell import MultiCellConfig, dinkelbach, encode_plan
from noma_envs.part import Slot

IN_WATTS = {"power": "agent", "action_format": "watts"}  # the interface in which any plan can be played as it is


class MultiCellAgent(Agent):
    config: MultiCellConfig

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {} if cls.choose_power is MultiCellAgent.choose_power else {"power": "agent"}

    @abstractmethod
    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        """A fresh int64 array of pair indices `[B, M, N]`."""

    def choose_power(self, observations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Watts `[B, M, N]` for repaired pairs. An agent that only picks pairs takes the default allocator's."""
        config, weights = self.config, self.user_weights(observations)
        return dinkelbach(
            config.gains_from_observations(observations), pairs, config, weights if len(weights) else None
        )

    def user_weights(self, observations: np.ndarray) -> np.ndarray:
        return self.config.user_weights(self.config.read_features(observations))

    def seen(self, observations: np.ndarray) -> np.ndarray:
        """What `act` gets, without any memory that `recall` has added."""
        return observations[:, : self.config.observation_size]

    def action_for(self, chosen_for: MultiCellConfig, observations: np.ndarray, choice: Choice) -> Any:
        """The action for a choice that was made for any format of this problem, as the environment would settle it.

        A choice with no watts gets the default allocator's.
        """
        config, slot, allocated = self.config, Slot(), choice.power_w is None
        slot.batch, slot.roster = len(observations), config.roster_from_observations(observations)
        if allocated:
            places = (config.places,) * config.phy.uplink
            choice.power_w = np.zeros((slot.batch, *config.pairs.shape, *places), np.float32)
        chosen_for.prepare(slot)
        chosen_for.plan(slot, choice, 1)
        members, power_w, shares = slot.plan.members, slot.plan.power_w, slot.plan.strong_shares
        if allocated and config.allocator is None:
            gains, weights = config.gains_from_observations(observations), self.user_weights(observations)
            power_w = dinkelbach(gains, None, config, weights if len(weights) else None, members)
        return encode_plan(members, power_w, config, observations, shares if len(shares) else None)

    def encode(self, observations: np.ndarray, pairs: np.ndarray, power_w: Any) -> Any:
        """Where the split is part of the action, it is the weighted one."""
        config = self.config
        if config.controls.splits or config.controls.by_member or np.ndim(power_w) == 4:
            return encode_plan(config.pairs.members_of(pairs), power_w, config, self.seen(observations))
        return config.with_neutral_extras(config.controls.encode(pairs, power_w), len(pairs))

    def act(self, observations: np.ndarray) -> Any:
        config = self.config
        pairs = config.pairs.checked(self.choose_pairs(observations), len(observations))
        config.pairs.repair(pairs)
        power_w = self.choose_power(observations, pairs) if config.allocator is None else None
        return self.encode(observations, pairs, power_w)


class JointAgent(MultiCellAgent):
    """An agent that finds pairs and power together."""

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {"power": "agent"}

    @abstractmethod
    def decide(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Valid pairs and watts, each `[B, M, N]`."""

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        return self.decide(observations)[0]

    def act(self, observations: np.ndarray) -> Any:
        return self.encode(observations, *self.decide(observations))


class Translated(MultiCellAgent):
    """An agent that was built for another interface of the same problem."""

    def __init__(self, inner: Agent, config: MultiCellConfig) -> None:
        super().__init__(config)
        require(f"{type(inner).__name__}, in another action format than its own,", [NO_ADDED_ACTIONS], config)
        own, shown = inner.config, config.layout.entries
        if any(name not in shown or shown[name].axes != entry.axes for name, entry in own.layout.entries.items()):
            raise ValueError(
                f"{type(inner).__name__} reads what this task does not show: it needs observation="
                f"{own.observation!r} and neighbours={own.neighbours}"
            )
        self.inner, self.acts, self.sees = inner, inner.acts, inner.sees
        self.group, self.helped_by = inner.group, inner.helped_by
        if inner.config.allocator is not None:
            self.group, self.helped_by = "allocator dinkelbach", "an allocator"

    def choice(self, observations: np.ndarray) -> Choice:
        own, entries = self.inner.config, self.config.layout.entries
        shown = np.concatenate([observations[:, entries[name].columns] for name in own.layout], axis=1)
        return own.central_controls.read(self.inner.act(shown), (len(observations),))

    def choose_pairs(self, observations: np.ndarray) -> np.ndarray:
        choice = self.choice(observations)
        return self.config.pairs.indices_of(choice.seats) if choice.pairs is None else choice.pairs

    def act(self, observations: np.ndarray) -> Any:
        return self.action_for(cast(MultiCellConfig, self.inner.config), observations, self.choice(observations))
