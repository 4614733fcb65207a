"""BenchMARL's pins conflict with the other tests', so `make interop` runs this in an environment of its own."""

import gymnasium as gym
import pytest

import noma_envs
from noma_agents.adapters import adapted
from noma_agents.episodes import split_seed
from noma_agents.interop.torchrl import TorchPolicy
from noma_bench import protocol
from support import MULTI

benchmarl = pytest.importorskip("benchmarl")
NomaTask = pytest.importorskip("noma_agents.interop.benchmarl").NomaTask


def experiment_for(task, folder):
    settings = benchmarl.experiment.ExperimentConfig.get_from_yaml()
    settings.on_policy_n_envs_per_worker = settings.evaluation_episodes = 4
    settings.max_n_frames = settings.on_policy_collected_frames_per_batch = settings.evaluation_interval = 8
    settings.on_policy_minibatch_size, settings.on_policy_n_minibatch_iters = 8, 1
    settings.loggers, settings.create_json, settings.save_folder = [], False, str(folder)
    algorithm, network = benchmarl.algorithms.MappoConfig.get_from_yaml(), benchmarl.models.MlpConfig.get_from_yaml()
    return benchmarl.experiment.Experiment(task, algorithm, network, 3, settings)


def test_benchmarl_evaluates_on_episodes_of_their_own(tmp_path):
    task = NomaTask(MULTI, users=(2, 3, 5), episode_length=2)
    for _ in range(2):  # a benchmark uses one task for many experiments
        experiment = experiment_for(task, tmp_path)
        for env, split in ((experiment.env_func(), "training"), (experiment.test_env, "validation")):
            first = gym.make(MULTI, task=task.task_config).reset(seed=split_seed(split, 3))[0]
            assert (env.reset()["state"][0].numpy() == first).all()
        experiment.run()
    views = noma_envs.parallel_vec_env(task.task_config).reset(seed=0)[0][0]
    assert TorchPolicy(experiment.policy, task.task_config).predict(views)[0][:4].tolist() == [0] * 4


class Tilt(noma_envs.Part):
    def actions(self, config):
        return {"tilt": noma_envs.Per("cell", choices=3)}


@pytest.mark.parametrize(
    "keywords",
    [
        {"power": "agent", "action_format": "factored", "association": "strongest", "max_users": 7, "coverage": False},
        {"agents": "cell", "subchannels": 2, "parts": [Tilt()], "observation": "local"},
        {"agents": "cell", "power": "agent", "action_format": "box", "observation": "neighbours"},
    ],
    ids=",".join,
)
def test_benchmarl_trains_and_is_scored_on_other_interfaces(tmp_path, keywords):
    task = NomaTask(MULTI, episode_length=3, **keywords)
    experiment = experiment_for(task, tmp_path)
    experiment.run()
    policy = adapted(TorchPolicy(experiment.policy, task.task_config, numbered=True), task.task_config)
    result = protocol.score(policy, MULTI, task.task_config, "mappo", "validation", 2)
    assert result.sees == keywords.get("observation", "global") and (result.rewards > 0).all()
