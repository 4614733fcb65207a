"""TorchRL on the batched multi-agent face."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict, TensorDictBase
from torch.nn.functional import pad
from torchrl.data import Bounded, Categorical, Composite, MultiCategorical, Unbounded
from torchrl.envs import EnvBase, ExplorationType, set_exploration_type

from noma_agents.decentralised import masks_from_views
from noma_agents.interop.seeds import EpisodeSeeds
from noma_envs import parallel_vec_env
from noma_envs.config import TaskConfig

GROUP = "agents"
MAX_NUMBERED_ACTIONS = 2**16


class NomaTorchEnv(EnvBase):
    """`num_envs` environments with all agents in one group, in TorchRL's usual multi-agent layout.

    Each agent has ("agents", "observation"), ("agents", "action") and ("agents", "reward"). Where discrete actions have
    padding or empty seats it has ("agents", "action_mask"), with a MultiDiscrete's choices side by side unless they are
    numbered. The parts of a Dict action lie under ("agents", "action"). The root has the
    global "state", and the flags "done", "terminated" and "truncated".

    Args:
        task: An id, or a config. `keywords` are the task's and `parallel_vec_env`'s.
        infos: Give each step's `info`, under "info".
        numbered: Offer the combinations of a MultiDiscrete action as one categorical action.
        episodes: "training", or "validation" for episodes that training never meets, whatever the seeds.
    """

    def __init__(
        self,
        task: str | TaskConfig,
        num_envs: int,
        device: str = "cpu",
        infos: bool = False,
        numbered: bool = False,
        episodes: str = "training",
        **keywords: Any,
    ) -> None:
        env = parallel_vec_env(task, num_envs, **keywords)
        super().__init__(device=device, batch_size=[num_envs])
        self.env, self.config, self.episodes, self.infos = env, env.config, EpisodeSeeds(env, episodes), infos
        one, every = (num_envs,), (num_envs, env.num_agents)
        action_space = _numbered(env.single_action_space) if numbered else env.single_action_space
        self.numbered = numbered

        def grouped(**specs: Any) -> Composite:
            return Composite({GROUP: Composite(specs, shape=every)}, shape=one)

        observed = grouped(observation=_spec(env.single_observation_space, every))
        observed["state"] = _spec(env.state_space, one)
        if self.config.team.masked:
            observed[GROUP, "action_mask"] = Categorical(2, (*every, spaces.flatdim(action_space)), dtype=torch.bool)
        if infos:
            blank = {key: torch.from_numpy(value) for key, value in env.simulator.blank_info().items()}
            observed["info"] = Composite({key: _info_spec(value) for key, value in blank.items()}, shape=one)
        self.observation_spec = observed
        self.full_action_spec = grouped(action=_spec(action_space, every))
        self.full_reward_spec = grouped(reward=Unbounded((*every, 1)))
        flags = {key: Categorical(2, (num_envs, 1), dtype=torch.bool) for key in ("done", "terminated", "truncated")}
        self.full_done_spec = Composite(flags, shape=one)

    def _set_seed(self, seed: int | None) -> None:
        self.episodes.seed(seed)

    def _reset(
        self, tensordict: TensorDictBase | None = None, options: dict[str, Any] | None = None, **kwargs: Any
    ) -> TensorDictBase:
        mask = _flag(tensordict, "_reset")
        if mask is None or mask.all():
            views = self.episodes.reset(options)
        else:
            views, _ = self.env.reset(options=(options or {}) | {"reset_mask": mask})
        never = np.zeros(self.env.num_envs, bool)
        return self._report(views, never, never)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        env, playing = self.env, _flag(tensordict, "_step")
        actions = _actions(tensordict[GROUP, "action"], env.single_action_space)
        rewards, terminated, truncated, _ = env.play(actions, None if playing is None else ~playing)
        return self._report(env.observe(), terminated, truncated, reward=rewards.astype(np.float32)[..., None])

    def _report(self, views: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, **own: Any) -> TensorDictBase:
        flags = {"done": terminated | truncated, "terminated": terminated.copy(), "truncated": truncated.copy()}
        content = _tensors({"state": self.env.state()} | {key: value[:, None] for key, value in flags.items()})
        if self.config.team.masked:
            masks = self.env.action_masks()
            own["action_mask"] = _numbered_masks(masks, self.env.single_action_space) if self.numbered else masks
        content[GROUP] = TensorDict(_tensors({"observation": views, **own}), views.shape[:2])
        if self.infos:
            content["info"] = TensorDict(_tensors(self.env.simulator.last_info), self.batch_size).clone()
        return TensorDict(content, self.batch_size, self.device)


class Choices(torch.distributions.Independent):
    """A distribution for a Discrete or a MultiDiscrete action, whose entries are independent.

    Args:
        logits: `[..., choices]`, with the entries' choices side by side, as in `mask`.
    """

    def __init__(self, logits: torch.Tensor, space: spaces.Space, mask: torch.Tensor | None = None) -> None:
        never = torch.finfo(logits.dtype).min
        logits = logits if mask is None else logits.masked_fill(~mask, never)
        if isinstance(space, spaces.MultiDiscrete):
            entries, most = logits.split(space.nvec.tolist(), -1), int(space.nvec.max())
            logits = torch.stack([pad(one, (0, most - one.shape[-1]), value=never) for one in entries], -2)
        super().__init__(torch.distributions.Categorical(logits=logits), len(space.shape or ()))

    @property
    def deterministic_sample(self) -> torch.Tensor:
        return self.mode


class TorchPolicy:
    """A TorchRL actor as a policy that `noma_bench.evaluate` can score. It gets the masks that it was trained with.

    What the actor writes under "next", as TorchRL's recurrent modules do, is its memory for the following slot.

    Args:
        numbered: As its environment had it, which is True under BenchMARL.
    """

    per_agent = True

    def __init__(self, actor: Any, config: TaskConfig, numbered: bool = False) -> None:
        self.actor, self.task_config, self.numbered = actor, config, numbered
        self.agent_space = config.team.action_space()

    @torch.no_grad()
    def predict(self, views: np.ndarray, state: Any = None, deterministic: bool = True) -> tuple[Any, Any]:
        views = views.reshape(-1, self.task_config.team.size, views.shape[-1])
        own = {"observation": views}
        if (masks := masks_from_views(self.task_config, views)) is not None:
            own["action_mask"] = _numbered_masks(masks, self.agent_space) if self.numbered else masks
        content = {
            GROUP: TensorDict(_tensors(own), views.shape[:2]),
            "is_init": torch.full((len(views), 1), state is None),
        }
        data = TensorDict(content, views.shape[:1], next(self.actor.parameters()).device)
        with set_exploration_type(ExplorationType.DETERMINISTIC if deterministic else ExplorationType.RANDOM):
            data = self.actor(data if state is None else data.update(state))
        memory = data.get("next", TensorDict({}, views.shape[:1]))
        return _actions(data[GROUP, "action"].flatten(0, 1), self.agent_space, 1), memory


def _numbered_masks(masks: np.ndarray, space: spaces.Space) -> np.ndarray:
    """From the entries' choices side by side `[B, agents, choices]`, the combinations in which all are allowed."""
    if not isinstance(space, spaces.MultiDiscrete):
        return masks
    numbered = np.ones((*masks.shape[:2], 1), bool)
    for entry in np.split(masks, np.cumsum(space.nvec)[:-1], axis=2):
        numbered = (numbered[..., None] & entry[:, :, None]).reshape(*masks.shape[:2], -1)
    return numbered


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {key: torch.from_numpy(value) for key, value in arrays.items()}


def _flag(tensordict: TensorDictBase | None, key: str) -> np.ndarray | None:
    """`[B]`: TorchRL's choice of the environments that a call is for, if it made one."""
    return None if tensordict is None or key not in tensordict else tensordict[key].cpu().numpy().ravel()


def _actions(given: Any, space: Any, leading_axes: int = 2) -> Any:
    """TorchRL's actions as arrays, with numbered combinations taken apart."""
    if isinstance(space, spaces.Dict):
        return {key: _actions(given[key], part, leading_axes) for key, part in space.items()}
    values = given.detach().cpu().numpy()
    if isinstance(space, spaces.MultiDiscrete) and values.ndim == leading_axes:
        return np.stack(np.unravel_index(values, space.nvec), axis=-1)
    return values


def _numbered(space: spaces.Space) -> spaces.Space:
    if not isinstance(space, spaces.MultiDiscrete):
        return space
    if (count := math.prod(space.nvec.tolist())) > MAX_NUMBERED_ACTIONS:
        raise ValueError(
            f"an agent's action has {count:,} combinations, and one categorical action takes at most "
            f"{MAX_NUMBERED_ACTIONS:,}: use action_format='box'"
        )
    return spaces.Discrete(count)


def _spec(space: Any, lead: tuple[int, ...]) -> Any:
    if isinstance(space, spaces.Dict):
        return Composite({key: _spec(part, lead) for key, part in space.items()}, shape=lead)
    shape = (*lead, *space.shape)
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n), shape)
    if isinstance(space, spaces.MultiDiscrete):
        return MultiCategorical(space.nvec.tolist(), shape)
    return Bounded(torch.tensor(space.low), torch.tensor(space.high), dtype=torch.float32).expand(shape)


def _info_spec(blank: torch.Tensor) -> Any:
    if blank.dtype == torch.bool:
        return Categorical(2, blank.shape, dtype=torch.bool)
    return Unbounded(blank.shape, dtype=blank.dtype)
