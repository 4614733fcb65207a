"""The power-control task's baselines. The solvers leave whatever parts add to the action at 0."""

from typing import Any

import numpy as np

from noma_agents.agent import Agent
from noma_agents.decentralised import Decentralised
from noma_agents.power_control.listing import NEEDS, OWN_ACTION_NEEDS
from noma_envs.config import TaskConfig
from noma_envs.interface.scaling import LIMIT
from noma_envs.power_control import PowerControlConfig, fp, wmmse


class FullPower(Decentralised):
    config: PowerControlConfig
    group, sees, needs = "rule", "local", OWN_ACTION_NEEDS

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {"observation": "local"}

    def decide(self, views: np.ndarray, state: Any) -> tuple[Any, Any]:
        config = self.config
        actions = config.controls.encode(np.full(views.shape[:2], config.most_power_w))
        return actions.reshape(*actions.shape, *config.controls.agent_space().shape or ()), None


class Wmmse(Agent):
    """A central solver that knows every gain of the slot."""

    config: PowerControlConfig
    group, helped_by, needs = "model", "a solver", NEEDS
    solve = staticmethod(wmmse)

    @classmethod
    def interface(cls, config: TaskConfig) -> dict[str, Any]:
        return {"action_format": "watts"}

    def gains(self, observations: np.ndarray) -> np.ndarray:
        """`[B, M, K]`, those that it plans on."""
        return self.config.gains_from_observations(observations)

    def act(self, observations: np.ndarray) -> Any:
        config = self.config
        power_w = self.solve(self.gains(observations), config.serving_from_observations(observations), config)
        return config.with_neutral_extras(config.controls.encode(power_w), len(power_w))


class Fp(Wmmse):
    solve = staticmethod(fp)


class DelayedWmmse(Wmmse):
    """It plans on the last slot's gains. In an episode's first slot it has the current ones, as under `csi_delay`."""

    def gains(self, observations: np.ndarray) -> np.ndarray:
        entries, shown = self.config.layout.entries, observations.copy()
        last = observations[:, entries["last_gains"].columns]
        begun = (last > -LIMIT).any(axis=1)
        shown[begun, entries["gains"].columns] = last[begun]
        return super().gains(shown)


class DelayedFp(DelayedWmmse):
    solve = staticmethod(fp)
