"""SB3 `VecEnv`s over one batched simulator. Unlike SuperSuit's, they tell SB3 that an episode was truncated."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from noma_agents.episodes import TrainingBatch
from noma_envs.config import TaskConfig


class CentralVecEnv(VecEnv):
    """`num_envs` environments, each with one central agent. All episodes end together.

    Args:
        task: An id, or a config. `keywords` are the task's.
        bootstrap: Give `terminal_observation` and `TimeLimit.truncated`. SB3 then values each final observation in a
            call of its own, which is wasted at a discount of 0.
    """

    render_mode = None
    per_agent = False

    def __init__(self, task: str | TaskConfig, num_envs: int, bootstrap: bool = True, **keywords: Any) -> None:
        self.episodes = TrainingBatch(task, num_envs, **keywords)
        self.config, self.simulator, self.bootstrap = self.episodes.config, self.episodes.simulator, bootstrap
        self.rows, observation_space, action_space = self.layout()
        if isinstance(action_space, spaces.Dict):
            raise ValueError("Stable-Baselines3 takes no Dict actions: use action_format='box' or 'discrete'")
        super().__init__(num_envs * self.rows, observation_space, action_space)

    def layout(self) -> tuple[int, spaces.Space, spaces.Space]:
        """How many of SB3's environments one of ours stands for, and their spaces."""
        return 1, self.config.observation_space(), self.config.action_space()

    def observe(self) -> np.ndarray:
        return self.simulator.observe()

    def join(self, actions: np.ndarray) -> Any:
        return actions

    def seed(self, seed: int | None = None) -> list[int | None]:
        self.episodes.seed(seed)
        return [seed] * self.num_envs

    def reset(self) -> np.ndarray:
        self.episodes.reset()
        return self.observe()

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        rewards, ended = self.episodes.step(self.join(self.actions), self.per_agent)
        infos: list[dict] = [{} for _ in range(self.num_envs)]
        if ended:
            if self.bootstrap:
                truncated = not self.config.terminates
                infos = [{"terminal_observation": last, "TimeLimit.truncated": truncated} for last in self.observe()]
            self.episodes.reset()
        return self.observe(), rewards.ravel(), np.full(self.num_envs, ended), infos

    def close(self) -> None:
        """The simulator holds nothing but arrays."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise AttributeError(f"cannot call {method_name!r}: a native batch has no separate environments")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class SharedVecEnv(CentralVecEnv):
    """Every PettingZoo agent of every environment is one of SB3's environments, so all share one policy."""

    per_agent = True

    def layout(self) -> tuple[int, spaces.Space, spaces.Space]:
        team = self.config.team
        return team.size, team.observation_space(), team.action_space()

    def observe(self) -> np.ndarray:
        return self.config.team.views(self.simulator.observe()).reshape(self.num_envs, -1)

    def join(self, actions: np.ndarray) -> Any:
        batch = self.simulator.batch
        return self.config.team.join(np.reshape(actions, (batch, self.rows, *np.shape(actions)[1:])), (batch,))
