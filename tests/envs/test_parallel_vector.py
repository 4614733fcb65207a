import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import noma_envs
from support import FAIR, FLAT, MULTI, TRAFFIC, row

UNEQUAL = {"users": (2, 3, 5)}


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        (MULTI, UNEQUAL),
        (MULTI, {"power": "agent", "action_format": "dict", "reward": "difference"}),
        (MULTI, {"power": "agent", "action_format": "box"} | UNEQUAL),
        (FAIR, {"reward": "cell"}),
        (TRAFFIC, {"max_episode_steps": 2}),
        (FLAT, {}),
    ],
    ids=str,
)
def test_each_environment_plays_the_pettingzoo_episode_even_out_of_step(task, keywords):
    envs = noma_envs.parallel_vec_env(task, 3, episode_length=3, **keywords)
    singles = [noma_envs.parallel_env(task, episode_length=3, **keywords) for _ in range(3)]
    views, first_info = envs.reset(seed=4)
    shown = [one.reset(seed=4 + b)[0] for b, one in enumerate(singles)]
    ends = set()
    for slot in range(8):
        if slot == 1:
            views, shown[1] = envs.reset(options={"reset_mask": [False, True, False]})[0], singles[1].reset()[0]
            envs = pickle.loads(pickle.dumps(envs))
        assert views in envs.observation_space and np.array_equal(views, [list(one.values()) for one in shown])
        assert np.array_equal(envs.state(), [one.state() for one in singles])
        actions = envs.action_space.sample()
        views, rewards, terminated, truncated, info = envs.step(actions)
        ends.add(tuple(ended := terminated | truncated))
        assert info.keys() - first_info.keys() == ({"final_obs", "final_state"} if ended.any() else set())
        for b, one in enumerate(singles):
            shown[b], earned, *flags, _ = one.step({name: row(row(actions, b), i) for i, name in enumerate(one.agents)})
            assert rewards[b].tolist() == list(earned.values())
            assert [terminated[b], truncated[b]] == [flag["agent_0"] for flag in flags]
            assert info["sum_rate_bps"][b] == one.simulator.last_info["sum_rate_bps"][0]
            if ended.any():
                assert np.array_equal(info["final_obs"][b], list(shown[b].values()))
                assert np.array_equal(info["final_state"][b], one.state())
            if ended[b]:
                shown[b] = one.reset()[0]
    assert {(True, False, True), (False, True, False)} <= ends


def test_masks_mark_the_padding():
    envs = noma_envs.parallel_vec_env(MULTI, 2, users=(2, 3, 4), subchannels=2)
    mask = envs.reset(seed=0)[1]["action_mask"]
    assert mask.dtype == np.int8 and mask.sum(axis=2).tolist() == [[1, 1, 3, 3, 6, 6]] * 2
    assert np.array_equal(envs.action_masks(), mask)
    equal = noma_envs.parallel_vec_env(MULTI, 2)
    assert equal.action_masks().sum() == 2 * 12 * 6 and "action_mask" not in equal.reset()[1]


def test_bad_input_is_named_and_loses_nothing():
    envs, twin = noma_envs.parallel_vec_env(MULTI, 2), noma_envs.parallel_vec_env(MULTI, 2)
    actions = np.zeros((2, 12), int)
    for call in (envs.state, envs.observe, lambda: envs.step(actions)):
        with pytest.raises(gym.error.ResetNeeded):
            call()
    envs.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match=r"shape \(2, 12\)"):
        envs.step(actions.ravel())
    assert data_equivalence(envs.step(actions), twin.step(actions), exact=True)
    with pytest.raises(ValueError, match="too large"):
        noma_envs.parallel_vec_env(MULTI, 300_000)


def test_every_face_takes_a_config():
    config = noma_envs.make_config(FAIR, subchannels=2)
    for make in (
        lambda task, **keywords: gym.make(FAIR, task=task, **keywords),
        lambda task, **keywords: gym.make_vec(FAIR, 2, task=task, **keywords),
        noma_envs.parallel_env,
        noma_envs.aec_env,
        noma_envs.parallel_vec_env,
    ):
        assert noma_envs.config_of(make(config)).describe() == config.describe()
        assert noma_envs.config_of(make(config, cells=2)).describe() == config.replace(cells=2).describe()
