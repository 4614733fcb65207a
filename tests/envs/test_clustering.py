import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from noma_envs import clustering, make_config
from support import FLAT, SELECTIVE, cases, loop_cluster, loop_powers


@pytest.mark.parametrize("case", cases("clustering"), ids=lambda case: case["note"])
def test_worked_cases(case):
    env = gym.make(FLAT, channels=[case["gains"]], owners=case["owners"], **case["config"])
    env.reset(seed=0)
    _, reward, _, _, info = env.step(case["action"])
    assert reward == pytest.approx(case["reward"], rel=1e-4)
    np.testing.assert_allclose(info["user_rates_bps"], case["user_rates_bps"], rtol=1e-4)
    assert all((info["clusters"][members] == min(members)).all() for members in case["partition"])


@pytest.mark.parametrize("y", [(1e6, 1e3), (3e6, 1e5, 900), (1e7, 1e6, 3e4, 200), (1e5, 100)])
def test_the_recursion_agrees_with_a_general_optimiser(y):
    size, y = len(y), np.array(y)
    config = make_config(FLAT, users=size, subcarriers=size, max_power_w=size * 0.02, min_rate_bps=3e5)
    gains = np.tile(y * config.noise_w, (1, size, 1))
    ours = clustering.evaluate(gains, [range(size)], [[0] * size], config)
    assert not ours.clusters.any()

    def rates(p):
        return np.log2(1 + p * y / (1 + (np.cumsum(p) - p) * y))

    def slack(x):
        p = 0.02 * np.exp(x)
        sic = ((2 * p - np.cumsum(p))[1:] - 10 / y[:-1]) / p[1:]
        return np.concatenate([[1 - p.sum() / 0.02], rates(p) - 3e5 / (size * 180e3), sic])

    start = np.log(4.0) * np.arange(-size, 0)
    best = minimize(
        lambda x: -rates(0.02 * np.exp(x)).sum(), start, constraints={"type": "ineq", "fun": slack}, tol=1e-10
    )
    assert ours.reward[0] == pytest.approx(-best.fun, rel=1e-5)


@given(
    task=st.sampled_from([FLAT, SELECTIVE]),
    users=st.integers(2, 32),
    seed=st.integers(0, 999),
    labels=st.integers(1, 6),
    rate=st.sampled_from([0, 1e5, 2e6]),
)
def test_every_cluster_meets_the_constraints_and_evicts_its_weakest(task, users, seed, labels, rate):
    env = gym.make(task, users=users, min_rate_bps=rate)
    env.reset(seed=seed)
    config, gains, owners = env.unwrapped.config, env.unwrapped.gains, env.unwrapped.owners
    assert np.ptp(np.bincount(owners, minlength=users)) <= 1
    action = np.random.default_rng(seed).integers(min(labels, users), size=users)
    info = env.step(action)[4]
    for label in set(action):
        members = sorted(np.flatnonzero(action == label), key=lambda k: -gains[:, k].mean())
        while loop_cluster(config, gains, owners, members) is None:
            assert (info["clusters"] == members.pop()).sum() == 1
        assert (info["clusters"][members] == min(members)).all()
        rates = loop_cluster(config, gains, owners, members)
        np.testing.assert_allclose(info["user_rates_bps"][members], [rates[k] for k in members], rtol=1e-5)
        if len(members) == 1:
            continue
        assert info["user_rates_bps"][members].min() >= rate * (1 - 1e-6)
        band = np.flatnonzero(np.isin(owners, members))
        for j in band:
            y = np.sort(gains[j, members].astype(float))[::-1] / config.noise_w
            q = np.array(loop_powers(config, y, len(band) * 180e3))
            assert q[-1] <= 1 / 48 and ((np.diff(q) - q[:-1]) * y[:-1] >= 10 * (1 - 1e-6)).all()
    alone = np.bincount(info["clusters"])[info["clusters"]] == 1
    assert (info["outage"] == (alone & (info["user_rates_bps"] < rate))).all()


def test_observations_and_views_show_gains_and_owners():
    envs = gym.make_vec(SELECTIVE, 400, users=5, subcarriers=7)
    observations = envs.reset(seed=0)[0]
    gains, owners = clustering.read_observations(observations, envs.config)
    np.testing.assert_allclose(gains, envs.gains, rtol=1e-5)
    assert (owners == envs.owners).all()
    np.testing.assert_allclose((owners[..., None] == np.arange(5)).mean(0), 0.2, atol=0.07)
    view, table = envs.config.team.views(observations)[0, 3], observations[0].reshape(14, 5)
    rank = (table[:7].sum(0) > table[:7, 3].sum()).sum()
    assert (view == np.concatenate([table[:, 3], np.eye(5)[rank], np.eye(5)[3], observations[0]])).all()
