import json
import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pettingzoo
import psutil
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test, state_test
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import noma_envs
from envs.record_trajectories import trajectory
from noma_envs.multicell import equal
from noma_envs.wrappers import PowerAllocation
from support import DATA, FAIR, FLAT, LARGE, MULTI, SELECTIVE, TRAFFIC, per_agent, row

SMALLER = {LARGE: {"cells": 4}, "NOMA-Urban-v0": {"cells": 3, "wrap_around": False, "subchannels": 2}}
VARIANTS = [(task, SMALLER.get(task, {})) for task in noma_envs.TASKS] + [
    (MULTI, {"users": (2, 3, 5)}),
    *((MULTI, {"power": "agent", "action_format": one, "users": (2, 3, 5)}) for one in ("dict", "box", "discrete")),
]


@pytest.mark.parametrize(("task", "keywords"), VARIANTS, ids=str)
def test_library_checkers_pass_without_warnings(task, keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(task, **keywords).unwrapped, skip_render_check=bool(keywords))
        action_format = noma_envs.make_config(task, **keywords).keywords.get("action_format")
        if action_format == "factored" or keywords.get("action_format") == "dict":
            warnings.filterwarnings("ignore", "Action space for each agent probably")  # box and discrete follow it
        if keywords.get("action_format") != "dict":
            sb3_check_env(gym.make(task, **keywords))
        parallel_api_test(noma_envs.parallel_env(task, **keywords), num_cycles=25)
        parallel_seed_test(lambda: noma_envs.parallel_env(task, **keywords), num_cycles=5)
        api_test(noma_envs.aec_env(task, **keywords, max_cycles=6), num_cycles=8)
        seed_test(lambda: noma_envs.aec_env(task, **keywords), num_cycles=5)
        state_test(noma_envs.aec_env(task, **keywords), noma_envs.parallel_env(task, **keywords), num_cycles=3)


@pytest.mark.parametrize("task", noma_envs.TASKS)
def test_stored_trajectories(task):
    stored, now = json.loads((DATA / "trajectories.json").read_text())[task], trajectory(task)
    for key in stored:
        np.testing.assert_allclose(now[key], stored[key], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("task", "keywords"), [(MULTI, {"fading_correlation": 0.5}), (TRAFFIC, {}), (FLAT, {})], ids=str
)
def test_the_native_batch_is_gymnasiums_own_loop(mode, task, keywords):
    keywords = keywords | {"episode_length": 4}
    ours = gym.make_vec(task, 3, autoreset_mode=mode, **keywords)
    theirs = gym.make_vec(task, 3, "sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    assert ours.metadata["autoreset_mode"] is ours.autoreset_mode is mode
    assert data_equivalence(ours.reset(seed=5), theirs.reset(seed=5), exact=True)
    for slot in range(14):
        action = ours.action_space.sample()
        got, expected = ours.step(action), theirs.step(action)
        assert data_equivalence(got, expected, exact=True)
        mask = (got[2] | got[3]) & (mode is AutoresetMode.DISABLED) | np.array([slot == 1, False, False])
        if mask.any():
            assert (ours.reset(options={"reset_mask": mask})[0] == theirs.reset(options={"reset_mask": mask})[0]).all()


def test_episodes_do_not_depend_on_batch_size_actions_or_early_resets():
    single, batch = gym.make(MULTI, power="equal"), gym.make_vec(MULTI, 131)
    single.reset(seed=130), batch.reset(seed=0)
    for _ in range(7):
        single.step(single.action_space.sample())
    assert (single.reset()[0] == batch.reset()[0][130]).all()
    single, action = gym.make(MULTI), batch.action_space.sample()
    single.reset(seed=130), batch.reset(seed=0)
    assert single.step(action[130])[1] == batch.step(action)[1][130]


@pytest.mark.parametrize(
    ("task", "keywords"),
    [(MULTI, {}), (MULTI, {"power": "agent", "split": "agent"}), (FAIR, {}), (TRAFFIC, {}), (SELECTIVE, {})],
    ids=str,
)
def test_episodes_do_not_depend_on_threads(task, keywords):
    one, many = (gym.make_vec(task, 7, threads=threads, episode_length=3, **keywords) for threads in (1, 3))
    assert data_equivalence(one.reset(seed=1), many.reset(seed=1), exact=True)
    for _ in range(9):
        action = one.action_space.sample()
        assert data_equivalence(one.step(action), many.step(action), exact=True)


def total_reward(threads):
    env = gym.make_vec(MULTI, 64, threads=threads)
    env.reset(seed=0), env.action_space.seed(0)
    return sum(env.step(env.action_space.sample())[1].sum() for _ in range(120))


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_threads_are_safe_in_forked_workers_and_beside_other_threads():
    expected, matrix = total_reward(1), torch.ones(256, 256)
    with ThreadPoolExecutor(4) as pool:
        products = pool.submit(lambda: [(matrix @ matrix)[0, 0].item() for _ in range(100)])
        assert list(pool.map(total_reward, (2, 2, 3))) == [expected] * 3 and products.result() == [256] * 100
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map_async(total_reward, (2, 3)).get(120) == [expected] * 2


@pytest.mark.parametrize(("batch", "steps"), [(1000, 10_000), (1, 50_000)])
def test_memory_stays_flat(batch, steps):
    env, process = gym.make_vec(MULTI, batch, power="equal"), psutil.Process()
    env.reset(seed=0)
    action, sizes = env.action_space.sample(), []
    for count in (200, steps):
        for _ in range(count):
            env.step(action)
        sizes.append(process.memory_info().rss)
    assert sizes[1] - sizes[0] < 2**21


def halved(gains, pairs, config, weights=None):
    return equal(gains, pairs, config) / 2


@pytest.mark.parametrize("allocator", ["dinkelbach", "equal", "ulnn", halved])
def test_the_wrapper_is_the_keyword_on_every_face(allocator):
    for make in (gym.make, lambda task, **k: gym.make_vec(task, 2, **k), noma_envs.parallel_env):
        joint, direct = make(MULTI, power="agent"), make(MULTI, power=allocator)
        wrapped = pickle.loads(pickle.dumps(PowerAllocation(joint, allocator)))
        assert noma_envs.config_of(wrapped).describe() == noma_envs.config_of(direct).describe()
        assert data_equivalence(wrapped.reset(seed=1), direct.reset(seed=1), exact=True)
        if isinstance(direct, pettingzoo.ParallelEnv):
            action = {agent: wrapped.action_space(agent).sample() for agent in wrapped.agents}
        else:
            action = wrapped.action_space.sample()
        assert data_equivalence(wrapped.step(action), direct.step(action), exact=True)
        assert wrapped.env.config.power == "agent"


def test_the_turn_based_face_plays_the_same_episode():
    turns, central = noma_envs.aec_env(MULTI, max_cycles=3), gym.make(MULTI, episode_length=3)
    turns.reset(seed=2), central.reset(seed=2)
    for _ in range(3):
        for one in (action := central.action_space.sample()):
            turns.step(one)
        observation, reward, *_ = central.step(action)
        assert turns.last()[1] == reward and (turns.state() == observation).all()
    assert turns.last()[3] and turns.unwrapped.episode_totals() == central.unwrapped.episode_totals()


def test_padding_masks_and_groups():
    env = noma_envs.parallel_env(users=(2, 3, 4), subchannels=2, coverage=False)
    infos = env.reset(seed=0)[1]
    assert [infos[f"agent_{i}"]["action_mask"].sum() for i in (0, 2, 4)] == [1, 3, 6]
    assert [info["pair"] for info in env.step(dict.fromkeys(reversed(env.agents), 5))[4].values()] == [0, 0, 2, 2, 5, 5]
    assert env.agent_places()["agent_3"] == (1, 1) and env.agents_by_cell()["cell_2"] == ["agent_4", "agent_5"]
    assert "action_mask" not in noma_envs.parallel_env().reset(seed=0)[1]["agent_0"]


def test_totals_outlive_the_reset():
    env = noma_envs.parallel_env(max_cycles=9)
    env.max_cycles = 2
    env.reset(seed=0)
    rewards = [env.step(per_agent(env, row(np.zeros((1, 12), int), 0)))[1]["agent_0"] for _ in range(2)]
    assert env.agents == []
    env.reset()
    assert (env.episode_totals()["slots"], env.episode_totals()["reward"]) == (2, sum(rewards))


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo has a registry from 1.27")
def test_pettingzoos_registry():
    assert pettingzoo.make("parallel", MULTI, max_cycles=7, subchannels=2).max_cycles == 7
    assert len(pettingzoo.make("aec", FLAT).possible_agents) == 12


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize(
    ("task", "keywords"), [(MULTI, {}), (MULTI, {"channels": np.full((1, 3, 4, 12), 1e-11)}), (FLAT, {})]
)
def test_pictures_show_the_slot(task, keywords):
    env = gym.make(task, render_mode="rgb_array", **keywords)
    env.reset(seed=0)
    before = env.render()
    env.step(np.arange(12) % 3)
    assert before.shape == (480, 960, 3) and (before != env.render()).mean() > 0.02
    assert (pickle.loads(pickle.dumps(env)).render() == env.render()).all()
    window = gym.make(task, render_mode="human", **keywords)
    window.reset(seed=0)
    assert window.unwrapped._screen.figure.axes
    window.close()
