"""Training, validation and test on one trace never share a slot."""

import pickle
from functools import partial

import numpy as np
import pytest
from loky.backend.reduction import dumps

from noma_agents import load
from noma_agents.episodes import replaying
from noma_agents.sb3 import CentralVecEnv
from noma_bench import Run, Validation, evaluate, protocol, traces
from noma_bench.jobs import Job
from noma_envs import make_config
from noma_envs.channel.replay import ReplayedChannel
from noma_envs.channel.traces import Trace
from support import FAIR, FLAT, MULTI

TINY = {"slots": 256, "rounds": 1}


def gains_for(task, slots=100):
    return np.random.default_rng(0).uniform(1e-12, 1e-10, (slots, *make_config(task).gain_shape))


@pytest.fixture
def observed(monkeypatch):
    """The slots of the whole trace that environments have stepped from."""
    slots, advance = set(), ReplayedChannel.advance

    def recorded(channel, mask):
        slots.update(channel.cursors[mask, 0].tolist())
        advance(channel, mask)

    monkeypatch.setattr(ReplayedChannel, "advance", recorded)
    return slots


@pytest.mark.parametrize(
    ("agent", "task", "keywords"), [("drla", MULTI, {}), ("graph", MULTI, {"csi_delay": 2}), ("graph", FAIR, {})]
)
def test_learners_keep_off_the_last_tenth(agent, task, keywords, monkeypatch):
    keywords |= {"channels": gains_for(task), "channels_part": (0.2, 0.7), "episode_length": 8}
    run, slots, read = Run.plan(agent, task, keywords, TINY), set(), ReplayedChannel._read
    learner = run.kind(run.config, run.settings, 0, "cpu")
    monkeypatch.setattr(ReplayedChannel, "_read", lambda one: (slots.update(one.cursors[:, 0].tolist()), read(one)))
    learner.train_round(0)
    assert slots <= set(range(20, 65)) and len(slots) > 30


def test_adapters_keep_off_the_last_tenth(observed):
    env = CentralVecEnv(MULTI, 2, channels=gains_for(MULTI, 20), episode_length=4)
    env.reset()
    for _ in range(25):
        env.step(np.zeros((2, *env.action_space.shape), int))
    assert observed == set(range(18))


@pytest.mark.parametrize("task", [MULTI, FLAT])
@pytest.mark.parametrize(("split", "wanted"), [("validation", range(65, 70)), ("test", range(20, 70))])
def test_each_split_plays_its_slots(task, split, wanted, observed):
    config = make_config(task, channels=gains_for(task), channels_part=(0.2, 0.7), episode_length=4)
    simulator = protocol.start(config, split, None)
    for _ in range(4):
        simulator.channel.advance(simulator.everyone)
    assert observed == set(wanted)


def test_a_run_is_refused_on_slots_that_it_saw_in_any_form(tmp_path):
    gains = gains_for(MULTI, 20).astype(np.float32)
    Run.plan("drla", MULTI, {"episode_length": 2, "channels": gains, "channels_part": (0, 0.8)}, TINY).train(tmp_path)
    in_db = {"channels": 10 * np.log10(gains.T.astype(float)), "channels_axes": "KNMT", "channels_unit": "db"}
    with pytest.raises(ValueError, match="slots 0 to 15"):
        evaluate(tmp_path, channels=gains)
    with pytest.raises(ValueError, match="slots 15 to 15"):
        evaluate(tmp_path, channels_part=(0.75, 1), **in_db)
    with pytest.raises(ValueError, match="another trace"):
        evaluate(tmp_path)
    held_out = evaluate(tmp_path, channels_part=(0.8, 1), **in_db)
    assert len(held_out.rewards) == 2
    assert held_out.same_problem(evaluate("greedy", episode_length=2, channels=gains, channels_part=(0.8, 1)))
    assert len(evaluate(tmp_path, channels=2 * gains).rewards) == 10


def test_own_loops_and_jobs_are_refused_on_their_slots(tmp_path):
    keywords = {"channels": gains_for(MULTI, 20), "channels_part": (0, 0.8), "episode_length": 2}
    validation = Validation(config := make_config(MULTI, **keywords))
    reward = validation(load("greedy", config), 0, keep=True)
    assert reward == pytest.approx(evaluate("greedy", **keywords).rewards[-1])
    with pytest.raises(ValueError, match="slots 0 to 15"):
        validation.result(MULTI, "mine", 0)
    assert len(validation.result(MULTI, "mine", 0, channels_part=(0.8, 1)).rewards) == 2
    with pytest.raises(ValueError, match="slots 0 to 15"):
        Job.plan(tmp_path, "drla", MULTI, keywords, TINY)


def test_a_trace_replaces_the_model_that_an_agent_knew(tmp_path):
    keywords = {"episode_length": 2, "rician_k_db": 3.0}
    Run.plan("drla", MULTI, keywords, TINY).train(tmp_path)
    assert len(evaluate(tmp_path, channels=gains_for(MULTI, 4)).rewards) == 2
    odd = np.where(np.arange(12) // 4 == np.arange(3)[:, None, None], 0, np.ones((1, 3, 4, 12)))
    assert (replaying(make_config(MULTI, **keywords), odd).channels == odd).all()


def test_local_workers_get_a_large_trace_through_one_file(tmp_path, monkeypatch):
    config = make_config(MULTI, channels=gains_for(MULTI, 2000), channels_part=(0.5, 1))
    reducers = {Trace: partial(traces.pickled_by_file, tmp_path)}
    for least_bytes, files in ((2**24, 0), (1000, 1), (1000, 1)):
        monkeypatch.setattr(traces, "_LEAST_MAPPED_BYTES", least_bytes)
        arrived = pickle.loads(sent := dumps(config, reducers))
        assert (arrived.channels == config.channels).all() and arrived.describe() == config.describe()
        assert len(list(tmp_path.iterdir())) == files and (len(sent) < config.channels.nbytes) == files
