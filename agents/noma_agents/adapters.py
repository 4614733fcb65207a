"""Other people's policies as central, batched ones."""

from typing import Any

import numpy as np

from noma_agents.agent import Agent
from noma_agents.decentralised import Decentralised
from noma_agents.draws import only_row
from noma_envs.config import TaskConfig

_DECLARED = ("caveat", "exact", "group", "helped_by", "sampled")  # what a policy may say of itself


def ask(policy: Any, observations: np.ndarray, state: Any, deterministic: bool = True) -> tuple[Any, Any]:
    answer = policy.predict(observations, state=state, deterministic=deterministic)
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise TypeError(f"predict must return (action, state), not {type(answer).__name__}")
    return answer


def _declared(policy: Any) -> dict[str, Any]:
    return {name: getattr(policy, name) for name in _DECLARED if hasattr(policy, name)}


class PerAgent(Decentralised):
    """`policy.predict` takes agents' views `[B * agents, size]` in order, and gives an action for each."""

    def __init__(self, policy: Any, config: TaskConfig) -> None:
        super().__init__(config)
        self.policy = policy
        vars(self).update(_declared(policy))

    def decide(self, views: np.ndarray, state: Any) -> tuple[Any, Any]:
        batch, agents, size = views.shape
        actions, state = ask(self.policy, views.reshape(-1, size), state)

        def by_environment(values: Any) -> np.ndarray:
            if np.shape(values)[:1] != (batch * agents,):
                raise ValueError(f"predict got {batch * agents} views, and gave actions of shape {np.shape(values)}")
            return np.reshape(values, (batch, agents, *np.shape(values)[1:]))

        if isinstance(actions, dict):
            return {key: by_environment(values) for key, values in actions.items()}, state
        return by_environment(actions), state


class OneAtATime:
    """`policy.predict` takes a single observation."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        vars(self).update(_declared(policy))

    def predict(self, observations: np.ndarray, state: Any = None, deterministic: bool = True) -> tuple[Any, Any]:
        before = state or [None] * len(observations)
        answers = []
        for row, one in enumerate(zip(observations, before, strict=True)):
            with only_row(row, len(observations)):
                answers.append(ask(self.policy, *one))
        actions, states = zip(*answers, strict=True)
        if isinstance(actions[0], dict):
            return {key: np.array([one[key] for one in actions]) for key in actions[0]}, states
        return np.array(actions), states


class Sampling:
    """`policy.predict` is asked to sample, with `deterministic=False`."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        vars(self).update(_declared(policy), sampled=True)

    def predict(self, observations: np.ndarray, state: Any = None, deterministic: bool = True) -> tuple[Any, Any]:
        return ask(self.policy, observations, state, deterministic=False)


def adapted(policy: Any, config: TaskConfig, per_agent: bool = False, sampled: bool | None = None) -> Any:
    """A policy may declare `per_agent = True`, to get agents' views, `batched = False`, to get one at a time, and
    `sampled`, which by default follows the task."""
    if not hasattr(policy, "predict"):
        raise TypeError(f"a policy needs a predict method, and {type(policy).__name__} has none")
    if isinstance(policy, Decentralised):
        return policy
    per_agent, batched = per_agent or getattr(policy, "per_agent", False), getattr(policy, "batched", True)
    if sampled is None:
        sampled = getattr(policy, "sampled", config.scoring.sampled)
    if sampled and not isinstance(policy, Agent):
        policy = Sampling(policy)
    if not batched:
        policy = OneAtATime(policy)
    return PerAgent(policy, config) if per_agent else policy
