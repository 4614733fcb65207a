"""Gymnasium's and PettingZoo's own wrappers on our faces, and the conventions that libraries count on."""

import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from pettingzoo import utils
from pettingzoo.utils import wrappers as zoo
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import noma_agents
import noma_envs
from noma_agents.sb3 import CentralVecEnv, SharedVecEnv
from noma_envs.faces.layers import changing_wrappers
from noma_envs.wrappers import PowerAllocation
from support import FAIR, MULTI

BOX = {"power": "agent", "action_format": "box", "episode_length": 3}
ZERO, ONE = np.float32(0), np.float32(1)
FACES = {
    "single": gym.make,
    "vector": partial(gym.make_vec, num_envs=2),
    "parallel": noma_envs.parallel_env,
    "turns": noma_envs.aec_env,
    "arrays": partial(noma_envs.parallel_vec_env, num_envs=2),
}

# name -> (arguments, whether it changes what an agent sees or does). Those for pictures and Dict observations are out.
GYMNASIUM = {
    "Autoreset": ((), False),
    "ClipAction": ((), False),
    "ClipReward": ((0, 1), False),
    "DelayObservation": ((1,), True),
    "DictInfoToList": ((), False),
    "DiscretizeAction": ((2, True), True),
    "DiscretizeObservation": ((2, True), True),
    "DtypeObservation": ((np.float64,), True),
    "FlattenObservation": ((), False),
    "FrameStackObservation": ((2,), True),
    "MaxAndSkipObservation": ((2,), True),
    "NormalizeObservation": ((), True),
    "NormalizeReward": ((), False),
    "OrderEnforcing": ((), False),
    "PassiveEnvChecker": ((), False),
    "RecordEpisodeStatistics": ((), False),
    "RepeatAction": ((2,), True),
    "RescaleAction": ((ZERO, ONE), True),
    "RescaleObservation": ((ZERO, ONE), True),
    "ReshapeObservation": (((12, 12),), True),
    "StickyAction": ((0.5,), True),
    "TimeAwareObservation": ((), True),
    "TimeLimit": ((2,), False),
    "TransformAction": ((np.negative, None), True),
    "TransformObservation": ((np.negative, None), True),
    "TransformReward": ((np.negative,), False),
}
PETTINGZOO = {
    "AgentIndicator": ((), True),
    "AssertOutOfBoundsWrapper": ((), False),
    "BlackDeath": ((), False),
    "ClipOutOfBoundsWrapper": ((), False),
    "ClipReward": ((), False),
    "DelayObservation": ((1,), True),
    "DtypeObservation": ((np.float64,), True),
    "FlattenObservation": ((), False),
    "FrameSkip": ((2,), True),
    "FrameStack": ((), True),
    "MaxObservation": ((2,), True),
    "MultiEpisode": ((2,), False),
    "NanNoop": ((np.zeros(5, np.float32),), False),
    "NanRandom": ((), False),
    "NanZeros": ((), False),
    "OrderEnforcingWrapper": ((), False),
    "PadActionSpace": ((), False),
    "PadObservations": ((), False),
    "RescaleObservation": ((), True),
    "ReshapeObservation": (((12, 15),), True),
    "ScaleAction": ((0.5,), True),
    "StickyAction": ((0.5,), True),
}


@pytest.mark.parametrize("name", [name for name in GYMNASIUM if hasattr(gym.wrappers, name)])
def test_gymnasiums_wrappers(name):
    arguments, changes = GYMNASIUM[name]
    env = getattr(gym.wrappers, name)(gym.make(MULTI, max_episode_steps=3, **BOX), *arguments)
    observation, ends = env.reset(seed=0)[0], 0
    for _ in range(7):
        assert observation in env.observation_space
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        assert np.isfinite(reward)
        if terminated or truncated:
            observation, ends = env.reset()[0], ends + 1
    assert ends >= 2 and bool(changing_wrappers(env)) is changes


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", [name for name in GYMNASIUM if hasattr(gym.wrappers.vector, name)])
def test_gymnasiums_vector_wrappers_do_as_on_its_own_loop(name, mode):
    arguments, changes = GYMNASIUM[name]
    wrap = getattr(gym.wrappers.vector, name)
    native = gym.make_vec(MULTI, 2, autoreset_mode=mode, **BOX)
    try:
        theirs = wrap(gym.make_vec(MULTI, 2, "sync", vector_kwargs={"autoreset_mode": mode}, **BOX), *arguments)
    except (AssertionError, ValueError) as refusal:  # of this autoreset mode
        with pytest.raises(type(refusal)):
            wrap(native, *arguments)
        return
    ours = wrap(native, *arguments)
    assert data_equivalence(ours.reset(seed=0), theirs.reset(seed=0)) and bool(changing_wrappers(ours)) is changes
    for _ in range(3 if mode is AutoresetMode.DISABLED else 7):
        action = ours.action_space.sample()
        got, expected = ours.step(action), theirs.step(action)
        if name == "RecordEpisodeStatistics" and "episode" in expected[4]:
            del got[4]["episode"]["t"], expected[4]["episode"]["t"]
        assert data_equivalence(got, expected)


@pytest.mark.parametrize("name", [name for name in dir(zoo) if name.startswith(tuple(PETTINGZOO))])
def test_pettingzoos_wrappers(name):
    arguments, changes = next(value for start, value in PETTINGZOO.items() if name.startswith(start))
    parallel = "Parallel" in name
    env = getattr(zoo, name)(FACES["parallel" if parallel else "turns"](MULTI, **BOX), *arguments)
    for seed in (None, 0):
        env.reset(seed=seed)
        if parallel:
            while env.agents:
                views = env.step({agent: env.action_space(agent).sample() for agent in env.agents})[0]
                assert all(view in env.observation_space(agent) for agent, view in views.items())
        else:
            for agent in env.agent_iter():
                view, _, terminated, truncated, _ = env.last()
                assert view in env.observation_space(agent)
                env.step(None if terminated or truncated else env.action_space(agent).sample())
        assert env.unwrapped.episode_totals()["slots"] == 3
    assert bool(changing_wrappers(env)) is changes


@pytest.mark.parametrize("users", [4, (2, 3, 5)])
def test_pettingzoos_conversions_and_its_check_of_masks(users):
    direct, turns = (FACES[face](MULTI, users=users) for face in ("parallel", "turns"))
    actions = dict.fromkeys(direct.possible_agents, 0)
    for env in (
        utils.aec_to_parallel(turns),
        utils.aec_to_parallel(utils.parallel_to_aec(FACES["parallel"](MULTI, users=users))),
    ):
        env.reset(seed=0), direct.reset(seed=0)
        assert data_equivalence(env.step(actions)[0], direct.step(actions)[0], exact=True)
    if users != 4:
        strict = utils.TerminateIllegalWrapper(turns, -1)
        strict.reset(seed=0), strict.last(), strict.step(5)
        assert strict.last()[1:3] == (-1, True)
        for _ in strict.agent_iter():
            strict.step(None)
        assert not strict.agents


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("task", "limit"), [(MULTI, 2), (FAIR, 2), (FAIR, 4)])
def test_max_episode_steps_is_gymnasiums_time_limit(task, limit, mode):
    keywords = {"episode_length": 4, "max_episode_steps": limit}
    ours = gym.make_vec(task, 2, autoreset_mode=mode, **keywords)
    theirs = gym.make_vec(task, 2, "sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    ours.reset(seed=0), theirs.reset(seed=0)
    for _ in range(limit if mode is AutoresetMode.DISABLED else 11):
        action = ours.action_space.sample()
        assert data_equivalence(ours.step(action), theirs.step(action), exact=True)
    single, agents = gym.make(task, **keywords), noma_envs.parallel_env(task, **keywords)
    single.reset(seed=0), agents.reset(seed=0)
    for _ in range(limit):
        flags = agents.step(dict.fromkeys(agents.agents, 0))[2:4]
        assert tuple(flag["agent_0"] for flag in flags) == single.step(np.zeros(12, int))[2:4]
    assert not agents.agents


def test_a_time_limit_past_the_horizon_warns():
    with pytest.warns(UserWarning, match="set episode_length"):
        gym.make_vec(MULTI, max_episode_steps=200)


def first_state(env, **arguments):
    env.reset(**arguments)
    return getattr(env, "unwrapped", env).gains


@pytest.mark.parametrize("make", FACES.values(), ids=FACES)
def test_np_random_replays_and_decides_episodes_as_on_cartpole(make):
    env, other = make(MULTI), make(MULTI)
    unseeded = first_state(env)
    assert (first_state(env) != unseeded).all() and (first_state(other) != unseeded).all()
    assert (first_state(env, seed=env.np_random_seed) == unseeded).all()
    env.reset(seed=7)
    assert env.np_random_seed == 7 and env.np_random.random() == np.random.default_rng(7).random()
    env.np_random, other.np_random = np.random.default_rng(1), np.random.default_rng(1)
    assert (first_state(env) == first_state(other)).all()


def test_a_list_of_seeds_replays_too():
    env = gym.make_vec(MULTI, 2)
    assert (first_state(env, seed=[9, 3]) == first_state(env, seed=env.np_random_seed)).all()


@pytest.mark.parametrize("make", FACES.values(), ids=FACES)
def test_an_option_that_does_nothing_warns(make):
    env = make(MULTI, channels=np.full((2, 3, 4, 12), 1e-11))
    with pytest.warns(UserWarning, match="'start_slto'. Did you mean 'start_slot'"):
        env.reset(options={"start_slto": 1})
    with pytest.warns(UserWarning, match="without a trace"):
        make(MULTI).reset(options={"start_slot": 1})
    with warnings.catch_warnings(action="error"):
        env.reset(options={"start_slot": 1})


def test_load_refuses_wrappers_that_change_what_an_agent_sees_or_does():
    for env in (
        gym.wrappers.RecordEpisodeStatistics(gym.wrappers.NormalizeObservation(gym.make(MULTI))),
        PowerAllocation(gym.wrappers.NormalizeObservation(gym.make(MULTI, power="agent"))),
        DummyVecEnv([lambda: gym.wrappers.NormalizeObservation(gym.make(MULTI))]),
        VecMonitor(VecNormalize(CentralVecEnv(MULTI, 1))),
        VecFrameStack(SharedVecEnv(MULTI, 1), 2),
    ):
        with pytest.raises(ValueError, match=r"(Normalize|FrameStack)\w* changes the observations"):
            noma_agents.load("optimum", env)


def test_load_takes_our_adapters_and_harmless_wrappers():
    for env in (
        CentralVecEnv(MULTI, 1, subchannels=2),
        VecMonitor(VecNormalize(SharedVecEnv(MULTI, 1, subchannels=2), norm_obs=False)),
        DummyVecEnv([lambda: gym.wrappers.NormalizeReward(gym.make(MULTI, subchannels=2))]),
        PowerAllocation(noma_envs.parallel_env(MULTI, subchannels=2, power="agent")),
        *(make(MULTI, subchannels=2) for make in FACES.values()),
    ):
        assert noma_agents.load("greedy", env).config.subchannels == 2


def test_agents_in_turn_may_share_one_array():
    turns, agents = (FACES[face](MULTI, **BOX) for face in ("turns", "parallel"))
    turns.reset(seed=0), agents.reset(seed=0)
    actions, reused = {agent: agents.action_space(agent).sample() for agent in agents.agents}, np.empty(5, np.float32)
    for reused[:] in actions.values():
        turns.step(reused)
    assert turns.rewards == agents.step(actions)[1]
