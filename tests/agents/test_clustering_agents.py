import gymnasium as gym
import numpy as np
import pytest

from noma_agents import load
from noma_agents.clustering import labels
from noma_agents.clustering.optimum import upper_bound
from noma_agents.clustering.ranks import canonical
from noma_envs import clustering, make_config
from support import FLAT, SELECTIVE, cases, loop_cluster, snapshots


def partitions(users):
    if not users:
        yield []
        return
    for rest in partitions(users[1:]):
        yield [(users[0],), *rest]
        yield from ([*rest[:i], (users[0], *rest[i]), *rest[i + 1 :]] for i in range(len(rest)))


def played(agent, config, observations):
    return clustering.evaluate(
        *clustering.read_observations(observations, config), load(agent, config).predict(observations)[0], config
    ).reward


@pytest.mark.parametrize("case", cases("clustering"), ids=lambda case: case["note"])
def test_worked_optima(case):
    env = gym.make(FLAT, channels=[case["gains"]], owners=case["owners"], **case["config"])
    action, _ = load("optimum", env).predict(env.reset(seed=0)[0])
    assert env.step(action)[1] == pytest.approx(case["optimal_reward"], rel=1e-4)


@pytest.mark.parametrize("task", [FLAT, SELECTIVE])
@pytest.mark.parametrize(("users", "rate"), [(2, 1e5), (5, 1e5), (6, 3e6), (8, 1e5)])
def test_optimum_equals_enumeration(task, users, rate):
    config = make_config(task, users=users, subcarriers=16, min_rate_bps=rate)
    observations = snapshots(config, 3)[0]
    gains, owners = clustering.read_observations(observations, config)
    every = list(partitions(tuple(range(users))))
    for b, (found, bound) in enumerate(
        zip(played("optimum", config, observations), upper_bound(gains, owners, config))
    ):
        rates = {
            one: loop_cluster(config, gains[b], owners[b], one) for one in {c for partition in every for c in partition}
        }
        best = max(
            sum(sum(rates[c].values()) for c in partition) for partition in every if all(rates[c] for c in partition)
        )
        assert found == pytest.approx(best / (16 * 180e3), rel=1e-6) and found <= bound * (1 + 1e-9)


@pytest.mark.parametrize(("task", "users"), [(FLAT, 12), (SELECTIVE, 12), (FLAT, 32)])
def test_the_rules_and_solvers_rank_as_expected(task, users):
    config = make_config(task, users=users)
    observations = snapshots(config, 30 if users == 12 else 4)[0]
    oma, random, duc, local, best = (
        played(agent, config, observations).mean() for agent in ("oma", "random", "duc", "local-search", "optimum")
    )
    assert oma < random < duc < 0.98 * best < local <= best and load("optimum", config).exact == (users == 12)


def test_labels_are_canonical_cached_and_apart():
    assert canonical(np.array([[7, 2, 7, 5]]), np.array([[1, 3, 0, 2]])).tolist() == [[0, 1, 2, 2]]
    config = make_config(FLAT, users=4)
    (training, _), (validation, _) = (labels.data_set(config, split, 50) for split in ("training", "validation"))
    assert not np.isin(training[..., 0], validation[..., 0]).mean() > 0.01
    assert all(shard.path.exists() for shard in labels.shards(config, "training", 50))
    assert labels.labeller(make_config(FLAT, users=24)) == "local-search"


def test_the_lstm_remembers_its_window_until_an_episode_starts():
    config = make_config(FLAT)
    agent, (first, second) = load("s-lstm-uc", config), snapshots(config, 4)[0].reshape(2, 2, -1)
    _, before = agent.predict(first)
    _, after = agent.predict(second, before, episode_start=np.array([False, True]))
    assert (after[0, -2] == before[0, -1]).all() and (after[1] == after[1, -1]).all()


def test_graph_is_equivariant_and_takes_any_size():
    config = make_config(SELECTIVE, users=9, subcarriers=20)
    observations, rng = snapshots(config, 8)[0], np.random.default_rng(0)
    shuffled = observations.reshape(8, 2, 20, 9)[:, :, rng.permutation(20)][..., rng.permutation(9)].reshape(8, -1)
    np.testing.assert_allclose(played("graph", config, shuffled), played("graph", config, observations), rtol=1e-6)


@pytest.mark.parametrize("users", [6, 24])
def test_the_shipped_graph_serves_other_sizes(users):
    config = make_config(FLAT, users=users)
    observations = snapshots(config, 40)[0]
    assert played("graph", config, observations).mean() > 0.98 * played("local-search", config, observations).mean()
