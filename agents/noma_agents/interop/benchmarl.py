"""A BenchMARL task for any noma-envs id, on the native batch."""

from collections.abc import Callable
from typing import Any

from benchmarl.environments.common import TaskClass
from gymnasium import spaces
from torchrl.data import Composite

from noma_agents.interop.torchrl import GROUP, NomaTorchEnv
from noma_envs.config import TaskConfig
from noma_envs.faces.face import config_from


class NomaTask(TaskClass):
    """`NomaTask("NOMA-MultiCell-v0", subchannels=8)`. Set the experiment's `gamma` to `task.task_config.discount`.

    BenchMARL has one categorical action for an agent, so the combinations of a MultiDiscrete one are numbered.
    """

    def __init__(self, task: str | TaskConfig, **keywords: Any) -> None:
        self.task_config = config_from(task, keywords)
        if isinstance(self.task_config.team.action_space(), spaces.Dict):
            raise ValueError("BenchMARL takes no Dict actions: use action_format='box' or 'discrete'")
        self._evaluation_is_next = True
        super().__init__(task if isinstance(task, str) else type(task).__name__, self.task_config.describe())

    def get_env_fun(self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any) -> Callable[[], Any]:
        """An experiment asks twice with one seed, and does not say what for: first to evaluate, then to train."""
        episodes = "validation" if self._evaluation_is_next else "training"
        self._evaluation_is_next = not self._evaluation_is_next

        def make() -> NomaTorchEnv:
            env = NomaTorchEnv(self.task_config, num_envs, device, numbered=True, episodes=episodes)
            env.episodes.seed(seed)
            return env

        return make

    def supports_continuous_actions(self) -> bool:
        return isinstance(self.task_config.team.action_space(), spaces.Box)

    def supports_discrete_actions(self) -> bool:
        return isinstance(self.task_config.team.action_space(), spaces.Discrete | spaces.MultiDiscrete)

    def max_steps(self, env: Any) -> int:
        return self.task_config.episode_length

    def has_render(self, env: Any) -> bool:
        return False

    def group_map(self, env: Any) -> dict[str, list[str]]:
        return {GROUP: [f"agent_{index}" for index in range(self.task_config.team.size)]}

    def observation_spec(self, env: Any) -> Composite:
        return _agents_own(env, "observation")

    def state_spec(self, env: Any) -> Composite:
        return Composite(state=env.full_observation_spec_unbatched["state"])

    def action_spec(self, env: Any) -> Composite:
        return env.full_action_spec_unbatched

    def info_spec(self, env: Any) -> None:
        """Agents get no `info` here."""

    def action_mask_spec(self, env: Any) -> Composite | None:
        return _agents_own(env, "action_mask") if self.task_config.team.masked else None

    @staticmethod
    def env_name() -> str:
        return "noma"


def _agents_own(env: Any, key: str) -> Composite:
    group = env.full_observation_spec_unbatched[GROUP]
    return Composite({GROUP: Composite({key: group[key]}, shape=group.shape)})
