"""The Gymnasium vector face: a native batch."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from noma_envs import checks
from noma_envs.simulator import Info
from noma_envs.tasks import make_config
from noma_envs.threads import MAX_THREADS
from noma_envs.faces.face import METADATA, Face


class NomaVectorEnv(Face, VectorEnv):
    """What `gymnasium.make_vec` returns. After `reset(seed=s)`, sub-environment i replays a single one seeded s + i.

    `threads` cores share a step. Episodes do not depend on their number.
    """

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        threads: int = 1,
        **keywords: Any,
    ) -> None:
        config = make_config(task, **keywords)
        self.num_envs = checks.integer("num_envs", num_envs, 1)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self._open(task, config, self.num_envs, render_mode, checks.integer("threads", threads, 1, MAX_THREADS))
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self.single_observation_space = config.observation_space()
        self.single_action_space = config.action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def gains(self) -> np.ndarray:
        """The true linear gains of the slot about to be played, with a leading batch axis."""
        return self.simulator.gains()

    @property
    def owners(self) -> np.ndarray:
        """In the clustering tasks, the user that each subcarrier was dealt to, with a leading batch axis."""
        return self.simulator.owners.copy()  # type: ignore[attr-defined]

    def episode_totals(self) -> Info:
        """`slots`, `reward` and `mean_sum_rate_bps` of each running episode or, until its first step, the last one."""
        return self.simulator.episode_totals()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        simulator, count = self.simulator, self.num_envs
        mask = np.array((options or {}).get("reset_mask", simulator.everyone))
        if mask.dtype != bool or mask.shape != (count,):
            raise ValueError(f"reset_mask must be {count} booleans, not {mask.dtype} with shape {mask.shape}")
        if isinstance(seed, list | tuple | np.ndarray):
            seeds, seed = list(seed), None
            if len(seeds) != count:
                raise ValueError(f"a list of seeds must have {count} entries, not {len(seeds)}")
        elif seed is None:
            seeds = [None] * count
        else:
            seed = checks.integer("seed", seed, 0)
            seeds = list(range(seed, seed + count))
        if not simulator.started:
            seeds = [int(self.np_random.integers(2**63)) if one is None else one for one in seeds]
        simulator.reset(seeds, mask, options)
        super().reset(seed=seed)
        if self.render_mode == "human":
            self.render()
        return simulator.observe(), _flagged(simulator.blank_info(), mask)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        simulator, mode = self.simulator, self.autoreset_mode
        playing = simulator.slots >= 0 if mode is AutoresetMode.NEXT_STEP else simulator.everyone
        rewards, info, ended = simulator.step(actions, (self.num_envs,), playing)
        final: dict[str, Any] = {}
        if mode is AutoresetMode.SAME_STEP and ended.any():
            last = np.full(self.num_envs, None)
            observations = simulator.observe()
            for b in np.flatnonzero(ended):
                last[b] = observations[b]
            final = _flagged({"final_obs": last, "final_info": _flagged(simulator.blanked(info, ~ended), ended)}, ended)
            simulator.restart(ended)
            simulator.last_info = simulator.blanked(info, ended)
        elif not playing.all():
            rewards[~playing] = 0
            simulator.restart(~playing)
            simulator.last_info = simulator.blanked(info, ~playing)
        if self.render_mode == "human":
            self.render()
        info = _flagged(simulator.last_info, simulator.everyone) | final
        never = np.zeros(self.num_envs, bool)
        terminated, truncated = (ended, never) if simulator.config.terminates else (never, ended)
        return simulator.observe(), rewards, terminated, truncated, info

    def render(self) -> Any:
        """A picture for each sub-environment. The window shows the first."""
        if self.render_mode == "human":
            return self._frame(0)
        return tuple(self._frame(index) for index in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self._close_screen()


def _flagged(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium's convention: `info["_key"]` marks the sub-environments that `info["key"]` is about."""
    return info | {f"_{key}": mask.copy() for key in info}
