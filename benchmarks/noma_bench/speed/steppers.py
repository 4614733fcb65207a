"""Loops that play random actions through each face."""

from typing import Any

import gymnasium
import numpy as np

import noma_envs
from noma_bench.speed.timing import Stepper

_EPISODE, _ACTIONS = 50, 7


def of(task: str, face: str | int, **keywords: Any) -> Stepper:
    """`face` is "single", "parallel", "aec", or a vector environment's size."""
    if isinstance(face, int):
        return _vector(gymnasium.make_vec(task, face, **keywords))
    if face == "single":
        return single(gymnasium.make(task, **keywords))
    make = noma_envs.parallel_env if face == "parallel" else noma_envs.aec_env
    return _agents(make(task, **keywords), face == "aec")


def fading(task: str, batch: int) -> Stepper:
    """Only draws each slot's gains, which no simulator can skip."""
    env: Any = gymnasium.make_vec(task, batch)
    env.reset(seed=0)

    def play() -> int:
        for _ in range(_EPISODE):
            env.simulator.channel.advance(env.simulator.everyone)
        return _EPISODE * batch

    return play


def _script(space: gymnasium.Space, seed: int = 0) -> list[Any]:
    space.seed(seed)
    actions = [space.sample() for _ in range(_ACTIONS)]
    return [actions[slot % _ACTIONS] for slot in range(_EPISODE)]


def single(env: gymnasium.Env) -> Stepper:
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
            if not (env.env if in_turn else env).agents:
                env.reset()
        return len(actions)

    return play
