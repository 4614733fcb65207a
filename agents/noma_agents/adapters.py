"""Other people's policies as central, batched ones."""

from typing import Any

import numpy as np

from noma_agents.draws import only_row


def ask(policy: Any, observations: np.ndarray, state: Any) -> tuple[Any, Any]:
    answer = policy.predict(observations, state=state, deterministic=True)
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise TypeError(f"predict must return (action, state), not {type(answer).__name__}")
    return answer


class PerAgent:
    """`policy.predict` takes agents' views `[B * agents, size]` in order, and gives an action for each."""

    acts = "per agent"

    def __init__(self, policy: Any, config: Any) -> None:
        self.policy, self.team, self.caveat = policy, config.team, getattr(policy, "caveat", "")

    def predict(self, observations: np.ndarray, state: Any = None, deterministic: bool = True) -> tuple[Any, Any]:
        team, batch = self.team, len(observations)
        actions, state = ask(self.policy, team.views(observations).reshape(-1, team.view_size), state)

        def by_environment(values: Any) -> np.ndarray:
            if np.shape(values)[:1] != (batch * team.size,):
                raise ValueError(f"predict got {batch * team.size} views, and gave actions of shape {np.shape(values)}")
            return np.reshape(values, (batch, team.size, *np.shape(values)[1:]))

        if isinstance(actions, dict):
            return team.join({key: by_environment(values) for key, values in actions.items()}, (batch,)), state
        return team.join(by_environment(actions), (batch,)), state


class OneAtATime:
    """`policy.predict` takes a single observation."""

    def __init__(self, policy: Any) -> None:
        self.policy, self.caveat = policy, getattr(policy, "caveat", "")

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


def adapted(policy: Any, config: Any, per_agent: bool = False) -> Any:
    """A policy may declare `per_agent = True`, to get agents' views, and `batched = False`, to get one at a time."""
    if not hasattr(policy, "predict"):
        raise TypeError(f"a policy needs a predict method, and {type(policy).__name__} has none")
    per_agent = per_agent or getattr(policy, "per_agent", False)
    if not getattr(policy, "batched", True):
        policy = OneAtATime(policy)
    return PerAgent(policy, config) if per_agent else policy
