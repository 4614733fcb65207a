import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from torchrl.envs import check_env_specs

import noma_envs
from noma_agents.episodes import split_seed
from noma_agents.interop.torchrl import NomaTorchEnv
from noma_agents.sb3 import CentralVecEnv, SharedVecEnv
from support import LARGE, MULTI

SETUPS = [(task, {}) for task in noma_envs.TASKS] + [
    (MULTI, {"users": (2, 3, 5)}),
    (MULTI, {"users": (2, 3, 5), "power": "agent", "action_format": "box"}),
]


@pytest.mark.parametrize(("task", "keywords"), SETUPS, ids=str)
def test_sb3_trains_on_every_task(task, keywords):
    for adapter in (SharedVecEnv,) if task == LARGE else (CentralVecEnv, SharedVecEnv):
        env = adapter(task, 2, episode_length=3, **keywords)
        model = PPO(
            "MlpPolicy", env, n_steps=4, batch_size=4 * env.num_envs, n_epochs=1, gamma=env.config.discount, seed=0
        )
        before = model.policy.parameters_to_vector()
        after = model.learn(1).policy.parameters_to_vector()
        assert np.isfinite(after).all() and (after != before).any()


@pytest.mark.parametrize(("task", "keywords"), SETUPS, ids=str)
def test_torchrl_plays_the_pettingzoo_episode(task, keywords):
    env, agents = (
        NomaTorchEnv(task, 2, episode_length=3, **keywords),
        noma_envs.parallel_env(task, episode_length=3, **keywords),
    )
    check_env_specs(env)
    env.set_seed(1), agents.reset(seed=split_seed("training", 1))
    steps = env.rollout(4, break_when_any_done=False)[0]
    for step in steps[:3]:
        views, rewards, terminated, truncated, _ = agents.step(
            dict(zip(agents.agents, step["agents", "action"].numpy()))
        )
        assert torch.equal(step["next", "agents", "observation"][5], torch.as_tensor(views["agent_5"]))
        assert step["next", "agents", "reward"][5].item() == pytest.approx(rewards["agent_5"])
        assert (step["next", "terminated"].item(), step["next", "truncated"].item()) == (
            terminated["agent_5"],
            truncated["agent_5"],
        )
    assert (steps[3]["agents", "observation"][5].numpy() == agents.reset()[0]["agent_5"]).all()
