"""What `VecNormalize` did to a model's observations, and telling that it did when its statistics are lost."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from noma_envs.config import TaskConfig
from noma_envs.faces.parallel_vector import NomaParallelVectorEnv
from noma_envs.faces.vector import NomaVectorEnv

_DECISIVE_NATS = 10.0
_LEAST_DEVIATION, _MOST_DEVIATIONS = 0.1, 3.0  # no single value decides: a trained policy's queues are not random's


@dataclass(frozen=True)
class Scaling:
    """`VecNormalize`'s map of observations at one moment. `mean` and `deviation` are `[size]`."""

    mean: Any
    deviation: Any
    clip: float

    @classmethod
    def of(cls, env: Any) -> Self | None:
        """That of a `VecNormalize`, or None if it scales only rewards."""
        if not env.norm_obs:
            return None
        return cls(env.obs_rms.mean.copy(), np.sqrt(env.obs_rms.var + env.epsilon), env.clip_obs)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.clip((observations - self.mean) / self.deviation, -self.clip, self.clip).astype(np.float32)


def check_unscaled(
    name: str, seen: np.ndarray | None, raw: np.ndarray | None, on_policy: bool, config: TaskConfig, per_agent: bool
) -> None:
    """Refuse a model that was trained on normalised observations, and has come without its `VecNormalize`.

    SB3 stores no flag for this, but a model keeps the last observations that it has `seen`, and some `raw` ones, each
    `[environments, size]`. An on-policy model has raw ones only under `VecNormalize`, which may have scaled just the
    rewards, so it passes only if `seen` is clearly raw. An off-policy one always has them, and passes unless `seen` is
    clearly normalised.
    """
    if raw is None:
        return
    nats = 0.0 if seen is None else _evidence_of_raw(seen, raw, _sample(config, per_agent))
    if nats < (_DECISIVE_NATS if on_policy else -_DECISIVE_NATS):
        raise ValueError(
            f"{name} appears to have been trained under VecNormalize, and its statistics are missing. Load both, as in "
            "PPO.load(path, env=VecNormalize.load(statistics, env)), then pass that model, or save it with "
            "noma_agents.sb3.save. If it saw raw observations, pass its `policy`"
        )


def _evidence_of_raw(seen: np.ndarray, raw: np.ndarray, sample: np.ndarray) -> float:
    """The log-likelihood ratio that `seen` follows the task's own Gaussian fit, and not the standard normal."""
    mean, deviation = sample.mean(axis=0), np.maximum(sample.std(axis=0), _LEAST_DEVIATION)
    mean += np.median(raw - mean)  # the model may have been trained at other powers or distances

    def surprise(deviations: np.ndarray) -> np.ndarray:
        return np.minimum(np.abs(deviations), _MOST_DEVIATIONS) ** 2 / 2

    return float((surprise(seen) - surprise((seen - mean) / deviation) - np.log(deviation)).sum())


def _sample(config: TaskConfig, per_agent: bool) -> np.ndarray:
    """Raw observations `[count, size]` from short episodes of random actions."""
    env = (NomaParallelVectorEnv if per_agent else NomaVectorEnv)(config, 8, episode_length=4)
    env.action_space.seed(0)
    shown = [env.reset(seed=0)[0], *(env.step(env.action_space.sample())[0] for _ in range(24))]
    return np.concatenate(shown).reshape(-1, shown[0].shape[-1])
