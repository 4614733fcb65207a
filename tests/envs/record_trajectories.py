"""Rewrite tests/data/trajectories.json. After the first release, an id's entry must never change."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np

import noma_envs

PATH = Path(__file__).parents[1] / "data" / "trajectories.json"


def trajectory(task):
    env, rewards, checksums = gym.make(task), [], []
    for episode in range(2):
        env.reset(seed=None if episode else 2027)
        box = isinstance(env.action_space, gym.spaces.Box)
        limits = np.full(env.action_space.shape, 21) if box else env.action_space.nvec
        for slot in range(12):
            action = (7 * slot + 13 * np.arange(len(limits)) ** 2) % limits
            observation, reward, *_ = env.step(action / 10 - 1 if box else action)
            rewards.append(round(reward, 6))
            checksums.append(round(float(observation.mean(dtype=float)), 6))
    return {"rewards": rewards, "observation_means": checksums}


if __name__ == "__main__":
    PATH.write_text(
        "{\n" + ",\n".join(f'"{task}": {json.dumps(trajectory(task))}' for task in noma_envs.TASKS) + "\n}\n"
    )
