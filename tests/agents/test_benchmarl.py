"""BenchMARL's pins conflict with the other tests', so `make interop` runs this in an environment of its own."""

import gymnasium as gym
import pytest

import noma_envs
from noma_agents.episodes import split_seed
from noma_agents.interop.torchrl import TorchPolicy
from support import MULTI

benchmarl = pytest.importorskip("benchmarl")
NomaTask = pytest.importorskip("noma_agents.interop.benchmarl").NomaTask


def test_benchmarl_evaluates_on_episodes_of_their_own(tmp_path):
    task, settings = (
        NomaTask(MULTI, users=(2, 3, 5), episode_length=2),
        benchmarl.experiment.ExperimentConfig.get_from_yaml(),
    )
    settings.on_policy_n_envs_per_worker = settings.evaluation_episodes = 4
    settings.max_n_frames = settings.on_policy_collected_frames_per_batch = settings.evaluation_interval = 8
    settings.on_policy_minibatch_size, settings.on_policy_n_minibatch_iters = 8, 1
    settings.loggers, settings.create_json, settings.save_folder = [], False, str(tmp_path)
    for _ in range(2):  # a benchmark uses one task for many experiments
        algorithm, network = (
            benchmarl.algorithms.MappoConfig.get_from_yaml(),
            benchmarl.models.MlpConfig.get_from_yaml(),
        )
        experiment = benchmarl.experiment.Experiment(task, algorithm, network, 3, settings)
        for env, split in ((experiment.env_func(), "training"), (experiment.test_env, "validation")):
            first = gym.make(MULTI, task=task.task_config).reset(seed=split_seed(split, 3))[0]
            assert (env.reset()["state"][0].numpy() == first).all()
        experiment.run()
    views = noma_envs.parallel_vec_env(task.task_config).reset(seed=0)[0][0]
    assert TorchPolicy(experiment.policy, task.task_config).predict(views)[0][:4].tolist() == [0] * 4
