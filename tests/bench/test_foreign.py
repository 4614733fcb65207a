"""Other libraries' models are scored as they played in training, or are refused."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

import noma_agents
from noma_agents.sb3 import CentralVecEnv, SharedVecEnv, save
from noma_bench import Validation, evaluate, report
from noma_envs import make_config
from support import MULTI, TRAFFIC

BOX = {"power": "agent", "action_format": "box"}


def ppo(env, **settings):
    return PPO(
        "MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, policy_kwargs={"net_arch": [8]}, seed=0, **settings
    )


def score(source, **keywords):
    return evaluate(source, episodes=2, **keywords).rewards.tolist()


class ByHand:
    def __init__(self, model, env):
        self.model, self.env = model, env

    def predict(self, observations, state=None, deterministic=True):
        return self.model.predict(self.env.normalize_obs(observations), deterministic=True)


def test_a_model_under_vecnormalize_is_scored_on_what_it_saw(tmp_path):
    env = VecNormalize(CentralVecEnv(MULTI, 4))
    model = ppo(env).learn(64)
    save(model, tmp_path / "whole"), model.save(tmp_path / "bare.zip")
    expected = score(ByHand(model, env))
    assert score(model) == score(tmp_path / "whole.zip") == expected != score(model.policy)
    assert score(PPO.load(tmp_path / "whole.zip", env=env)) == expected
    for lost in (tmp_path / "bare.zip", PPO.load(tmp_path / "bare.zip")):
        with pytest.raises(ValueError, match="VecNormalize, and its statistics are missing"):
            score(lost)


@pytest.mark.parametrize(
    ("algorithm", "adapter", "task", "keywords"),
    [(PPO, CentralVecEnv, MULTI, {}), (SAC, CentralVecEnv, MULTI, BOX), (DQN, SharedVecEnv, TRAFFIC, {})],
)
def test_lost_statistics_are_told_from_none_needed(tmp_path, algorithm, adapter, task, keywords):
    settings = {"n_steps": 128, "n_epochs": 1} if algorithm is PPO else {"buffer_size": 99, "learning_starts": 10**6}
    for scaled in (None, "rewards", "both"):
        env = adapter(task, 1, **keywords)
        env = VecNormalize(env, norm_obs=scaled == "both") if scaled else env
        model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, **settings).learn(
            128 * env.num_envs
        )
        model.save(tmp_path / "model.zip")
        if scaled == "both":
            with pytest.raises(ValueError, match="VecNormalize"):
                score(tmp_path / "model.zip", task=task)
        else:
            assert score(tmp_path / "model.zip", task=task) == score(model, task=task)


@pytest.mark.parametrize(
    ("wrap", "shown"),
    [
        (lambda env: wrappers.RescaleAction(env, np.float32(0), np.float32(1)), r"actions Box\(0"),
        (wrappers.NormalizeObservation, r"observations Box\(-inf"),
    ],
)
def test_bounds_are_compared(tmp_path, wrap, shown):
    model = ppo(wrap(gym.make(MULTI, **BOX)))
    model.save(tmp_path / "model.zip")
    for source in (model, tmp_path / "model.zip"):
        with pytest.raises(ValueError, match=f"fit no face.*{shown}"):
            score(source)
    with pytest.raises(ValueError, match=shown):
        model.learn(8, callback=Validation(make_config(MULTI, **BOX)).sb3_callback(10**6))


def test_a_zip_for_cells_in_another_order_is_refused(tmp_path):
    ppo(CentralVecEnv(MULTI, 1, users=(3, 4, 5))).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="fit no face"):
        score(tmp_path / "model.zip", users=(5, 4, 3))


def test_a_wrapper_that_keeps_the_spaces_is_found_too():
    env = gym.make(MULTI)
    with pytest.raises(ValueError, match="trained under TransformObservation"):
        score(ppo(wrappers.TransformObservation(env, np.negative, env.observation_space)))


@pytest.mark.parametrize("anew", [True, False])
def test_the_callback_goes_on_through_a_second_learn(anew):
    validation, model = Validation(make_config(MULTI), episodes=1), ppo(CentralVecEnv(MULTI, 2))
    model.learn(32, callback=validation.sb3_callback(16))
    model.learn(48, callback=validation.sb3_callback(32), reset_num_timesteps=anew)
    assert [slots for slots, _ in validation.curve] == [16, 32, 64, 80]


def test_the_callback_keeps_a_model_with_sde_and_the_statistics_of_its_moment(tmp_path):
    env = VecNormalize(CentralVecEnv(MULTI, 2, **BOX))
    validation, model = Validation(env.config, episodes=2), ppo(env, use_sde=True)
    model.learn(48, callback=validation.sb3_callback(16, tmp_path / "best.zip"))
    best = max(reward for _, reward in validation.curve)
    env.obs_rms.mean += 5
    assert np.mean(score(tmp_path / "best.zip", on="validation")) == pytest.approx(best)
    assert validation(validation.best_policy, 48) == best


def test_a_result_needs_a_kept_checkpoint_and_takes_the_best_of_those():
    config = make_config(MULTI, episode_length=2)
    validation = Validation(config, episodes=8)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"no checkpoint was kept.*keep=True"):
            validation.result(MULTI, "mine", 0)
        validation(noma_agents.load("greedy", config), 10)
    validation(noma_agents.load("random", config), 20, keep=True)
    assert not validation.improved and validation.result(MULTI, "mine", 0).training["slots"] == 20


def test_a_result_on_ones_own_channels_can_be_reported(capsys):
    trace = np.random.default_rng(0).exponential(1e-11, (40, 3, 4, 12))
    config = make_config(MULTI, episode_length=2, channels=trace, channels_part=(0, 0.8))
    validation = Validation(config)
    validation(noma_agents.load("greedy", config), 10, keep=True)
    report(validation.result(MULTI, "mine", 0, channels_part=(0.8, 1)))
    assert "mine" in capsys.readouterr().out
