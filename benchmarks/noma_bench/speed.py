"""Step rates, as multiples of `gym.make("CartPole-v1")`'s in the same run. Resets are included."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

import noma_envs

MULTICELL, CLUSTERING = "NOMA-MultiCell-v0", "NOMA-Clustering-v0"
_EPISODE, _ACTIONS, _ROUNDS = 50, 7, 7

Stepper = Callable[[], int]  # plays about an episode, and returns the number of slots


@dataclass(frozen=True)
class Case:
    task: str
    face: str | int  # "single", "parallel", "aec", or a vector environment's size
    keywords: dict[str, Any] = field(default_factory=dict)

    def stepper(self) -> Stepper:
        if isinstance(self.face, int):
            return _vector(gymnasium.make_vec(self.task, self.face, **self.keywords))
        if self.face == "single":
            return _single(gymnasium.make(self.task, **self.keywords))
        make = noma_envs.parallel_env if self.face == "parallel" else noma_envs.aec_env
        return _agents(make(self.task, **self.keywords), self.face == "aec")


def cases(everything: bool) -> Iterator[Case]:
    for task in noma_envs.TASKS:
        yield from (Case(task, face) for face in ("single", "parallel", 1024))
        if task == MULTICELL:
            yield Case(task, 1024, {"power": "equal"})
    if not everything:
        return
    for task in noma_envs.TASKS:
        yield from (Case(task, face) for face in ("aec", 1, 64, 4096))
    options: list[tuple[str, dict[str, Any]]] = [
        *((MULTICELL, {"power": power}) for power in ("equal", "ulnn")),
        *((MULTICELL, {"power": "agent", "action_format": one}) for one in ("dict", "box", "discrete")),
        (MULTICELL, {"objective": "sum_rate"}),
        (MULTICELL, {"fading_correlation": 0.9}),
        (MULTICELL, {"users": (2, 4, 6)}),
        (MULTICELL, {"cells": 1, "subchannels": 1, "users": 2}),
        (MULTICELL, {"cells": 19, "subchannels": 8, "users": 8}),
        (CLUSTERING, {"users": 32, "subcarriers": 128}),
    ]
    for task, keywords in options:
        yield from (Case(task, face, keywords) for face in ("single", "parallel", 64))


def measure(stepper: Stepper, seconds: float, yardstick: Stepper | None = None) -> tuple[float, float]:
    """Slots a second, and that over the yardstick's, by default CartPole's.

    The two take turns, and each figure is the median over the turns.
    """
    yardstick = yardstick or _single(gymnasium.make("CartPole-v1"))
    stepper()  # compiles, or loads from the cache
    turns = np.array([[_rate(one, seconds / _ROUNDS / 2) for one in (stepper, yardstick)] for _ in range(_ROUNDS)])
    return float(np.median(turns[:, 0])), float(np.median(turns[:, 0] / turns[:, 1]))


def _rate(stepper: Stepper, seconds: float) -> float:
    began, slots = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        slots += stepper()
    return slots / elapsed


def _script(space: gymnasium.Space, seed: int = 0) -> list[Any]:
    space.seed(seed)
    actions = [space.sample() for _ in range(_ACTIONS)]
    return [actions[slot % _ACTIONS] for slot in range(_EPISODE)]


def _single(env: gymnasium.Env) -> Stepper:
    env.reset(seed=0)
    actions = _script(env.action_space)

    def play() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return play


def _vector(env: gymnasium.vector.VectorEnv) -> Stepper:
    env.reset(seed=0)
    actions = _script(env.action_space)

    steps = int(np.clip(2**25 // np.prod(env.observation_space.shape or 1), 1, _EPISODE + 1))  # fewer, if they are long
    autoreset = False

    def play() -> int:
        nonlocal autoreset
        played = 0
        for step in range(steps):
            _, _, terminated, truncated, _ = env.step(actions[step % _EPISODE])
            played, autoreset = played + (not autoreset), terminated[0] or truncated[0]  # an autoreset plays no slot
        return played * env.num_envs

    return play


def _agents(env: Any, in_turn: bool) -> Stepper:
    env.reset(seed=0)
    scripts = {agent: _script(env.action_space(agent), seed) for seed, agent in enumerate(env.possible_agents)}
    actions = [{agent: script[slot] for agent, script in scripts.items()} for slot in range(_EPISODE)]

    def play() -> int:
        for joint in actions:
            if in_turn:
                for action in joint.values():
                    env.last()
                    env.step(action)
            else:
                env.step(joint)
            if not (env.unwrapped if in_turn else env).agents:
                env.reset()
        return len(actions)

    return play
