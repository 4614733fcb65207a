"""A BenchMARL task for any noma-envs id, on the native batch."""

from collections.abc import Callable
from typing import Any

from benchmarl.environments.common import TaskClass
from gymnasium import spaces
from torchrl.data import Composite

from noma_agents.interop.torchrl import GROUP, NomaTorchEnv
from noma_envs import make_config


class NomaTask(TaskClass):
    """`NomaTask("NOMA-MultiCell-v0", subchannels=8)`. Set the experiment's `gamma` to `task.task_config.discount`."""

    def __init__(self, task: str, **keywords: Any) -> None:
        self.task_config = make_config(task, **keywords)
        super().__init__(task, self.task_config.describe())

    def get_env_fun(self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any) -> Callable[[], Any]:
        def make() -> NomaTorchEnv:
            env = NomaTorchEnv(self.task_config, num_envs, device)
            env.episodes.seed(seed)
            return env

        return make

    def supports_continuous_actions(self) -> bool:
        return isinstance(self.task_config.team.action_space(), spaces.Box)

    def supports_discrete_actions(self) -> bool:
        return isinstance(self.task_config.team.action_space(), spaces.Discrete)

    def max_steps(self, env: Any) -> int:
        return self.task_config.episode_length

    def has_render(self, env: Any) -> bool:
        return False

    def group_map(self, env: Any) -> dict[str, list[str]]:
        return {GROUP: [f"agent_{index}" for index in range(self.task_config.team.size)]}

    def observation_spec(self, env: Any) -> Composite:
        return Composite({GROUP: env.full_observation_spec_unbatched[GROUP]})

    def state_spec(self, env: Any) -> Composite:
        return Composite(state=env.full_observation_spec_unbatched["state"])

    def action_spec(self, env: Any) -> Composite:
        return env.full_action_spec_unbatched

    def info_spec(self, env: Any) -> None:
        """Agents get no `info` here."""

    def action_mask_spec(self, env: Any) -> None:
        """Every padded index is a valid action."""

    @staticmethod
    def env_name() -> str:
        return "noma"
