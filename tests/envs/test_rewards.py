"""The rewards, the tasks with a memory, and the parts that users plug in."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_agents
import noma_envs
from noma_envs import multicell
from support import FAIR, MULTI, TRAFFIC

ACTION = np.arange(12) % 6


def first_step(task=MULTI, action=ACTION, **keywords):
    env = gym.make(task, **keywords)
    observation, _ = env.reset(seed=4)
    gains = env.unwrapped.gains[None]
    _, reward, _, _, info = env.step(action(env, observation) if callable(action) else action)
    return reward, info, gains, env.unwrapped.config


def episode(task, seed=0, **keywords):
    env, steps = gym.make(task, **keywords), []
    env.reset(seed=seed)
    env.action_space.seed(seed)
    while not steps or not steps[-1][2]:
        steps.append(env.step(env.action_space.sample()))
        assert not steps[-1][3] and steps[-1][0] in env.observation_space
    return steps, env.unwrapped.config


def test_difference_rewards_silence_one_link():
    reward, info, gains, config = first_step(reward="difference")
    assert reward == first_step()[0]
    for link in range(12):
        power_w = info["power_w"] * (np.arange(12) != link).reshape(3, 4)
        without = multicell.evaluate(gains, info["pairs"][None], power_w[None], config).reward[0]
        assert info["agent_rewards"][link] == pytest.approx(reward - without)


def test_cell_rewards_reach_the_agents():
    _, info, _, _ = first_step(reward="cell")
    expected = info["user_rates_bps"].reshape(3, 4).sum(1) / 1e6 / (1 + info["power_w"].sum(1))
    env = noma_envs.parallel_env(reward="cell")
    env.reset(seed=4)
    np.testing.assert_allclose(list(env.step(dict(zip(env.agents, ACTION)))[1].values()), expected.repeat(4), rtol=1e-6)


@pytest.mark.parametrize("task", [MULTI, FAIR])
def test_over_greedy_is_zero_for_greedy(task):
    def greedy(env, observation):
        return noma_agents.load("greedy", env).predict(observation)[0]

    assert first_step(task, greedy, reward="over_greedy", power="dinkelbach")[0] == 0
    reward, info, _, _ = first_step(task, reward="over_greedy", power="dinkelbach")
    assert reward == pytest.approx(info["team_reward"] - first_step(task, greedy, power="dinkelbach")[0])


def test_minimum_rate_violations_and_penalty():
    reward, info, _, _ = first_step(min_rate_bps=5e5, min_rate_penalty=0.1)
    assert (info["violations"] == (info["user_rates_bps"] < 5e5)).all() and 0 < info["violations"].sum() < 12
    efficiency = info["sum_rate_bps"] / 1e6 / (3 + info["power_w"].sum())
    assert (
        reward == pytest.approx(efficiency - 0.1 * info["violations"].sum())
        and info["cost"] == info["violations"].sum()
    )
    blind, blind_info, _, _ = first_step(min_rate_bps=5e5)
    assert blind == first_step()[0] and reward > blind - 0.1 * blind_info["cost"]


def test_a_users_own_reward_and_observation():
    reward, info, _, _ = first_step(reward=lambda info, config: info["user_rates_bps"].max(axis=1))
    assert reward == info["user_rates_bps"].max()
    env = noma_envs.parallel_env(observation=lambda observations, config: observations.reshape(-1, 12, 12))
    assert (env.reset(seed=0)[0]["agent_1"] == env.state()[12:24]).all() and env.observation_space("agent_1").shape == (
        12,
    )


def test_fair_rewards_add_up_to_the_log_utility():
    steps, config = episode(FAIR)
    throughput_mbps = np.mean([step[4]["user_rates_bps"] for step in steps], axis=0, dtype=float) / 1e6
    assert sum(step[1] for step in steps) == pytest.approx(np.log(0.01 + throughput_mbps).sum())
    np.testing.assert_allclose(
        0.01 * np.expm1(4 * config.read_features(steps[-1][0][None])[0, :, 0]), throughput_mbps, rtol=1e-4
    )
    np.testing.assert_allclose([step[0][-1] for step in steps], np.arange(49, -1, -1) / 50)


@given(
    seed=st.integers(0, 99),
    length=st.integers(1, 40),
    deadline=st.integers(1, 12),
    buffer=st.integers(1, 9),
    load=st.floats(0, 9),
)
def test_packets_follow_a_plain_queue_and_are_conserved(seed, length, deadline, buffer, load):
    steps, _ = episode(
        TRAFFIC,
        seed,
        episode_length=length,
        deadline_slots=deadline,
        buffer_packets=buffer,
        burst_packets=load,
        idle_slots=3,
    )
    totals = {key: sum(step[4][key] for step in steps) for key in ("arrived", "delivered", "dropped")}
    assert (totals["arrived"] == totals["delivered"] + totals["dropped"]).all()
    for user in range(0, 12, 5):
        queue = []  # [bits left, slots used], oldest first
        for slot, (_, _, _, _, info) in enumerate(steps):
            bits, delays = float(info["user_rates_bps"][user]) * 1e-3, []
            while queue and bits >= queue[0][0]:
                bits -= queue[0][0]
                delays.append(queue.pop(0)[1] + 1)
            queue = [[left - bits * (i == 0), used + 1] for i, (left, used) in enumerate(queue)]
            kept = [packet for packet in queue if packet[1] < deadline and slot < length - 1]
            admitted = min(info["arrived"][user], buffer - len(kept))
            dropped = len(queue) - len(kept) + info["arrived"][user] - admitted
            assert [info[key][user] for key in ("delivered", "delay_slots", "dropped")] == [
                len(delays),
                sum(delays),
                dropped,
            ]
            queue = kept + [[1000.0, 0] for _ in range(admitted)]
    for _, reward, _, _, info in steps:
        assert reward == pytest.approx(-info["dropped"].sum() - info["power_w"].sum(), rel=1e-5)


def test_bursts_have_the_stated_load_and_ignore_actions():
    envs, arrivals = gym.make_vec(TRAFFIC, 60), []
    for level in (0, 7):
        envs.reset(seed=0)
        arrivals.append(np.array([envs.step(np.full((60, 12), level))[4]["arrived"] for _ in range(200)]))
    assert (arrivals[0] == arrivals[1]).all() and not arrivals[0][190:].any()
    packets = arrivals[0][:190]
    assert packets.mean() == pytest.approx(0.5, abs=0.03)
    covariance = (packets[1:] * packets[:-1]).mean() - packets.mean() ** 2
    assert covariance == pytest.approx(4 * 0.25 * 0.75 * (1 - 1 / 10 - 1 / 30), rel=0.1)


def test_a_users_own_traffic():
    steps, _ = episode(TRAFFIC, episode_length=30, traffic=lambda rng, slots, config: np.ones((slots, 12), int))
    assert sum(step[4]["arrived"].sum() for step in steps) == 20 * 12
