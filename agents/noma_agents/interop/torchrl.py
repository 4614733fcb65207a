"""TorchRL on the native batch."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase, ExplorationType, set_exploration_type

from noma_agents.episodes import TrainingBatch
from noma_envs.config import TaskConfig

GROUP = "agents"


class NomaTorchEnv(EnvBase):
    """`num_envs` environments with all agents in one group, in TorchRL's usual multi-agent layout.

    Each agent has ("agents", "observation"), ("agents", "action") and ("agents", "reward"). The root has the global
    "state", and the flags "done", "terminated" and "truncated". All episodes end together.

    Args:
        task: An id, or a config. `keywords` are the task's.
    """

    def __init__(self, task: str | TaskConfig, num_envs: int, device: str = "cpu", **keywords: Any) -> None:
        self.episodes = TrainingBatch(task, num_envs, **keywords)
        super().__init__(device=device, batch_size=[num_envs])
        self.config = self.episodes.config
        team = self.config.team
        one, every = (num_envs,), (num_envs, team.size)

        def grouped(**specs: Any) -> Composite:
            return Composite({GROUP: Composite(specs, shape=every)}, shape=one)

        self.observation_spec = grouped(observation=_spec(team.observation_space(), every))
        self.observation_spec["state"] = _spec(self.config.observation_space(), one)
        self.full_action_spec = grouped(action=_spec(team.action_space(), every))
        self.full_reward_spec = grouped(reward=Unbounded((*every, 1)))
        flags = {key: Categorical(2, (num_envs, 1), dtype=torch.bool) for key in ("done", "terminated", "truncated")}
        self.full_done_spec = Composite(flags, shape=one)

    def _set_seed(self, seed: int | None) -> None:
        self.episodes.seed(seed)

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDictBase:
        if tensordict is not None and "_reset" in tensordict and not tensordict["_reset"].all():
            raise ValueError("the environments of a NomaTorchEnv reset together")
        self.episodes.reset()
        return self._report(False)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        actions = tensordict[GROUP, "action"].detach().cpu().numpy()
        rewards, ended = self.episodes.step(self.config.team.join(actions, tuple(self.batch_size)), per_agent=True)
        return self._report(ended, reward=torch.from_numpy(rewards)[..., None])

    def _report(self, ended: bool, **own: torch.Tensor) -> TensorDictBase:
        state, batch, terminates = self.episodes.simulator.observe(), self.batch_size[0], self.config.terminates
        views = torch.from_numpy(self.config.team.views(state))
        flags = {"done": ended, "terminated": ended and terminates, "truncated": ended and not terminates}
        content = {key: torch.full((batch, 1), value) for key, value in flags.items()}
        agents = TensorDict({"observation": views, **own}, views.shape[:2])
        return TensorDict({"state": torch.from_numpy(state), GROUP: agents, **content}, self.batch_size, self.device)


class TorchPolicy:
    """A TorchRL actor as a policy that `noma_bench.evaluate` can score."""

    per_agent = True

    def __init__(self, actor: Any, config: TaskConfig) -> None:
        self.actor, self.agents = actor, config.team.size

    @torch.no_grad()
    def predict(self, views: np.ndarray, state: Any = None, deterministic: bool = True) -> tuple[np.ndarray, Any]:
        observation = torch.as_tensor(views, device=next(self.actor.parameters()).device).unflatten(
            0, (-1, self.agents)
        )
        data = TensorDict(
            {GROUP: TensorDict({"observation": observation}, observation.shape[:2])}, observation.shape[:1]
        )
        with set_exploration_type(ExplorationType.DETERMINISTIC if deterministic else ExplorationType.RANDOM):
            return self.actor(data)[GROUP, "action"].flatten(0, 1).cpu().numpy(), state


def _spec(space: spaces.Space, lead: tuple[int, ...]) -> Any:
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n), lead)
    if isinstance(space, spaces.Box):
        return Bounded(float(space.low.min()), float(space.high.max()), (*lead, *space.shape), dtype=torch.float32)
    raise ValueError("TorchRL's policies take no Dict actions: use action_format='box' or 'discrete'")
