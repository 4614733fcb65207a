"""A score is sound or there is none, and a stored result serves only the same problem and the same policy."""

import dataclasses
import functools
import json
import sys

import numpy as np
import pytest

import noma_agents
from noma_agents import draws
from noma_agents.scheduling.classical import MaxWeight
from noma_bench import Board, Result, Run, evaluate, evaluation, jobs, leaderboard, protocol, publish, runs, statistics
from noma_bench.jobs import Job
from noma_bench.results import COMMITTED, load_all
from noma_envs import make_config
from support import FAIR, FLAT, MULTI, TRAFFIC

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")

SHORT = {"episodes": 4, "episode_length": 20}
TINY = {"slots": 128, "rounds": 1}


def poisson(rng, slots, config, rate):
    return rng.poisson(rate, (slots, config.total_users))


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        (FAIR, {"csi_delay": 1}),
        (FAIR, {"cells": 1, "users": 2}),
        (FAIR, {"csi_error_db": 10}),
    ],
)
def test_without_a_clear_reference_entries_are_ranked_by_reward(task, keywords):
    results = [evaluate(name, task, episodes=12, **keywords) for name in ("greedy", "random")]
    board, means = Board(results), {one.name: one.rewards.mean() for one in results}
    assert "no score" in board.measure and "not clearly above" in str(board) and "nan" not in str(board)
    assert [row.name for row in board.rows] == sorted(means, key=means.get, reverse=True)
    assert board.row("greedy").measured.value == pytest.approx(means["greedy"])
    assert board.difference("greedy", "random").value == pytest.approx(means["greedy"] - means["random"])
    assert json.loads(json.dumps(board.summary("random"), allow_nan=False))["rows"][0]["score"] is None


def test_under_a_penalty_scores_run_from_random_to_a_reference_that_aims_at_it():
    keywords = {"min_rate_bps": 1e6, "min_rate_penalty": 1, "episode_length": 2}
    board = Board([evaluate("greedy", MULTI, episodes=12, **keywords)])
    assert board.measure == "score: random 0, optimum 100" and -100 < board.row("greedy").score.value < 100


def test_a_lead_must_be_steady_and_wide_whatever_the_offset():
    floor = np.random.default_rng(0).normal(size=50)
    for offset in (-100, 0, 100):
        assert statistics.clearly_above(floor + offset + 1, floor + offset)
        assert not statistics.clearly_above(floor + offset + 0.01, floor + offset)
    assert not statistics.clearly_above(floor + np.resize([3, 3, 3, -0.1], 50), floor)
    assert statistics.interquartile_mean(np.array([[1, 1, 5.0]]), np.array([2, 2, 0.0])) == 50


def test_each_interval_says_what_it_is_over():
    mine = evaluate("ippo", name="mine", episodes=3)
    over = {cells["entry"]: cells["over"] for _, cells in leaderboard(None, mine).table(wide=False).rows}
    assert (over["mine"], over["ippo"], over["greedy"]) == ("3 episodes", "5 seeds", "3 episodes")
    assert Board([mine.first(1)]).table().rows[0][1]["95% interval"] == ""


class Sampler:
    per_agent = True

    def __init__(self, batched=True):
        self.batched, self.draws = batched, draws.Draws(3)

    def predict(self, views, state=None, deterministic=True):
        actions = self.draws.integers(6, len(views) if self.batched else 1)
        return actions if self.batched else actions[0], state


@pytest.mark.parametrize(
    ("source", "task"), [("random", MULTI), ("random", FLAT), ("random", FAIR), (Sampler(), MULTI)]
)
def test_a_sampled_policy_depends_on_its_episode_alone(source, task):
    few, many = (evaluate(source, task, episodes=count, episode_length=5) for count in (2, 5))
    assert few.episodes == many.first(2).episodes


def test_draws_are_uniform_and_independent_and_the_same_one_at_a_time():
    assert evaluate(Sampler(), **SHORT).episodes == evaluate(Sampler(batched=False), **SHORT).episodes
    numbers = np.empty((2, 16, 2, 16, 16))
    for seed, slot in np.ndindex(2, 16):
        with draws.playing(range(16), slot):
            numbers[seed, slot] = [draws.Draws(seed).uniform(16, 16) for _ in range(2)]
    assert len(np.unique(numbers)) == numbers.size
    assert np.histogram(numbers, 4, (0, 1))[0] / numbers.size == pytest.approx(0.25, abs=0.015)
    for axis in range(numbers.ndim):
        assert abs(np.corrcoef(numbers.ravel(), np.roll(numbers, 1, axis).ravel())[0, 1]) < 0.04


def test_outside_the_protocol_random_draws_anew_at_each_call():
    config = make_config(MULTI)
    agent, twin = (noma_agents.load("Random", config) for _ in range(2))
    observation = np.zeros(config.observation_size)
    (first, state), (second, _) = agent.predict(observation), agent.predict(observation)
    assert state is None and (first != second).any() and (twin.predict(observation)[0] == first).all()


def test_rows_say_what_was_tuned_or_trained_for_other_keywords():
    def note(result):
        return Board([result]).table(wide=False).rows[0][1].get("note")

    off = evaluate("max-weight", TRAFFIC, **SHORT)
    assert note(off) == "tuned for the default keywords" and "anchor delay-aware is tuned" in str(Board([off]))
    assert note(evaluate("max-weight", TRAFFIC, episodes=2, reward="cell")) is None
    assert not MaxWeight(make_config(TRAFFIC, users=3), [-2.0]).caveat
    config = make_config(MULTI, cell_radius_m=2000)
    assert "cell_radius_m=200.0" in evaluate(noma_agents.load("drla", config), episodes=1, cell_radius_m=2000).caveat
    assert note(evaluate("drla", episodes=1, cell_radius_m=2000)) == "trained for cell_radius_m=200.0"
    assert not evaluate("drla", episodes=1).caveat and not evaluate("ippo", FAIR, episodes=1).caveat


@pytest.mark.parametrize(
    "arrivals", [lambda x: functools.partial(poisson, rate=x), lambda x: lambda *given: poisson(*given, x)]
)
def test_two_functions_never_share_anchors_or_a_board(arrivals, tmp_path, monkeypatch):
    busy = evaluate("max-weight", TRAFFIC, traffic=arrivals(0.5), **SHORT)
    before = Board([busy]).rows[0].score
    calm = evaluate("max-weight", TRAFFIC, traffic=arrivals(0.1), name="calm", **SHORT)
    assert Board([busy]).rows[0].score == before != Board([calm]).rows[0].score
    with pytest.raises(ValueError, match="differ in traffic"):
        Board([busy, calm])
    busy.save(tmp_path / "busy.json")
    monkeypatch.setenv("NOMA_CACHE", str(tmp_path / "another machine"))
    assert Board([Result.load(tmp_path / "busy.json")]).rows[0].score == before


def test_runs_know_their_functions_and_can_be_scored(tmp_path):
    def plan(**keywords):
        return Run.plan("mdrla", MULTI, {"episode_length": 2} | keywords, TINY)

    def scaled(factor):
        return lambda info, config: factor * info["team_reward"]

    plan(reward=scaled(2)).train(tmp_path / "run")
    assert plan(reward=scaled(2)).name == plan(reward=scaled(2)).name != plan(reward=scaled(3)).name
    with pytest.raises(FileExistsError, match=r"another config \(reward\)"):
        plan(reward=scaled(3)).train(tmp_path / "run")
    result = evaluate(tmp_path / "run", episodes=2)
    assert result.episodes == evaluate(tmp_path / "run", episodes=2, reward=scaled(2)).episodes and not result.caveat


def test_a_run_refuses_a_keyword_that_its_learner_would_ignore():
    with pytest.raises(ValueError, match="cannot train with reward"):
        Run.plan("mdrl-ul", MULTI, {"reward": lambda info, config: info["team_reward"]})


def test_a_run_asks_for_what_its_file_cannot_hold(tmp_path):
    busy, calm = (functools.partial(poisson, rate=rate) for rate in (0.5, 0.1))
    Run.plan("ippo", TRAFFIC, {"episode_length": 4, "traffic": busy}, TINY).train(tmp_path)
    with pytest.raises(ValueError, match="pass traffic= again"):
        evaluate(tmp_path)
    caveats = [evaluate(tmp_path, episodes=1, traffic=traffic).caveat for traffic in (busy, calm, None)]
    assert caveats == ["", "trained for other traffic", "trained for other traffic"]


def test_an_unfinished_run_of_format_1_resumes_with_its_named_function(tmp_path):
    def halved(info, config):
        return info["team_reward"] / 2

    def stop(rounds, reward):
        raise InterruptedError

    run = Run.plan("mdrla", MULTI, {"episode_length": 2, "reward": halved}, TINY | {"rounds": 2})
    with pytest.raises(InterruptedError):
        run.train(tmp_path, report=stop)
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["code_version"]
    stored["config"]["reward"] = f"{__name__}:{halved.__qualname__}"
    (tmp_path / "run.json").write_text(json.dumps(stored))
    with pytest.warns(UserWarning, match="another version"):
        assert run.train(tmp_path)["slots"] == 128
    with pytest.raises(FileExistsError, match="reward"):  # a name does not show that the finished run is this one
        run.train(tmp_path)


POLICY = """
import numpy as np
from own_helper import pair

class Policy:
    def __init__(self, config):
        pass

    def predict(self, observations, state=None, deterministic=True):
        return np.full((len(observations), 12), pair()), state
"""
LEARNER = "from noma_agents.multicell.q_learning import Drla\nimport own_policy\n\nclass Mine(Drla):\n    pass\n"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    def write(pair):
        (tmp_path / "own_helper.py").write_text(f"def pair():\n    return {pair}\n")
        for name in ("own_helper", "own_policy", "own_mine"):
            sys.modules.pop(name, None)

    (tmp_path / "own_policy.py").write_text(POLICY)
    (tmp_path / "own_mine.py").write_text(LEARNER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(0)
    return write


def test_an_edited_policy_is_not_another_seed(edit):
    old = evaluate("own_policy:Policy", episodes=2)
    old_object = evaluate(sys.modules["own_policy"].Policy(None), name="mine", episodes=2)
    assert len(Board([old, evaluate("own_policy:Policy", episodes=2)]).rows[0].results) == 1
    edit(1)
    new = evaluate("own_policy:Policy", episodes=2)
    new_object = evaluate(sys.modules["own_policy"].Policy(None), name="mine", episodes=2)
    for pair in ([old, new], [old_object, new_object]):
        with pytest.raises(ValueError, match=r"own_policy:Policy.*changed between them"):
            Board(pair)
    with pytest.raises(ValueError, match="scored twice"):
        Board([dataclasses.replace(old, source=None, code=None), new])


@dataclasses.dataclass
class Fixed:
    pair: int

    def predict(self, observations, state=None, deterministic=True):
        return np.full((len(observations), 12), self.pair), state


def test_seeds_are_averaged_where_they_are_meant_to_be():
    seeds = [evaluate(Fixed(pair), name="mine", episodes=2) for pair in range(2)]
    assert Board(seeds).rows[0].interval_over == "2 seeds"
    with pytest.raises(ValueError, match="scored twice"):
        Board([evaluate(Fixed(pair), episodes=2) for pair in range(2)])
    assert len(Board([evaluate(Fixed(pair), seed=pair, episodes=2) for pair in range(2)]).rows[0].results) == 2

    def trained(seed, rate):
        settings = {"seed": seed, "rate": rate, "env": {"env_seed": 10 + seed}}
        return dataclasses.replace(seeds[seed], seed=seed, training={"settings": settings})

    assert len(Board([trained(0, 0.1), trained(1, 0.1)]).rows[0].results) == 2
    with pytest.raises(ValueError, match="differ in the setting rate"):
        Board([trained(0, 0.1), trained(1, 0.2)])


def test_a_policy_under_an_anchors_name_is_not_the_anchor():
    assert Board([evaluate(Fixed(0), name="optimum", power="dinkelbach", episodes=2)]).rows[0].score.value < 90


def test_jobs_go_stale_with_a_helper_and_with_our_own_code(edit, tmp_path, monkeypatch):
    def names():
        planned = [Job.plan(tmp_path, agent, MULTI) for agent in ("own_policy:Policy", "own_mine:Mine", "greedy")]
        return np.array([*(job.path.name for job in planned), planned[1].run.name])

    first = names()
    assert (names() == first).all()
    waiting = Job.plan(tmp_path, "own_policy:Policy", MULTI)
    assert not waiting.path.exists()
    edit(1)
    with pytest.raises(ValueError, match="edited meanwhile"):
        waiting(local=True)
    second = names()
    assert (second != first).tolist() == [True, True, False, True]
    for module in (jobs, runs):
        monkeypatch.setattr(module, "code_version", lambda: "edited")
    assert (names() != second).all()


def test_the_command_for_missing_weights_names_the_keywords():
    with pytest.raises(ValueError, match=f"`noma train drla --task {MULTI} --env subchannels=3`"):
        evaluate("drla", subchannels=3)


def test_cached_anchors_go_stale_with_our_own_code(tmp_path, monkeypatch):
    monkeypatch.setenv("NOMA_CACHE", str(tmp_path))
    result, counts = evaluate("greedy", episodes=1, episode_length=1), []
    for version in ("one", "one", "two"):
        monkeypatch.setattr(evaluation, "code_version", lambda version=version: version)
        Board([result])
        counts.append(len(list(tmp_path.rglob("*.json"))))
    assert counts == [1, 1, 2]


def test_publishing_loses_nothing_when_it_fails(tmp_path, monkeypatch):
    def full(path, content):
        raise OSError("No space left on device")

    old, target = evaluate("greedy", episodes=1), tmp_path / "committed"
    old.save(target / "old.json")
    evaluate("greedy", episodes=2).save(tmp_path / "new.json")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(publish, "write_atomically", full)
        publish._commit([tmp_path / "new.json"], target)
    assert load_all(target) == [old]
    publish._commit([tmp_path / "new.json"], target)
    assert [(len(one.rewards), one.decision_s) for one in load_all(target)] == [(2, old.decision_s)]


def test_rescoring_replays_rules_and_shipped_weights_and_keeps_the_rest(tmp_path, monkeypatch):
    right = {}
    for path in [*(COMMITTED / MULTI).glob("drla-*"), *(COMMITTED / MULTI).glob("greedy-*")]:
        right[path.name] = Result.load(path).first(2)
        dataclasses.replace(right[path.name], episodes={"reward": [0.0, 0.0]}).save(tmp_path / MULTI / path.name)
    monkeypatch.setattr(publish, "COMMITTED", tmp_path)
    publish.publish(tasks=(MULTI,), agents=("drla", "Greedy"), rescore=True)
    now = {name: Result.load(tmp_path / MULTI / name) for name in right}
    played = [name for name in now if now[name].rewards.any()]
    assert sorted(now[name].name for name in played) == ["drla", "greedy"]
    for name in played:
        np.testing.assert_allclose(now[name].rewards, right[name].rewards, rtol=2e-3)
        assert (now[name].training, now[name].decision_s) == (right[name].training, right[name].decision_s)
    assert len(Board(now.values()).row("drla").results) == 5


def test_a_decision_time_ignores_interruptions_and_fills_its_window(monkeypatch):
    class Clocked:
        now, rng = 0.0, np.random.default_rng(0)

        def predict(self, observations, state=None, deterministic=True):
            self.now += 1e-3 * self.rng.choice([1, 3, 5])
            return None, state

    policy = Clocked()
    monkeypatch.setattr(protocol, "time", type("Clock", (), {"perf_counter": lambda: policy.now}))
    assert protocol.decision_seconds(policy, make_config(MULTI)) == pytest.approx(1e-3)
    assert policy.now == pytest.approx(protocol.TIMING_S, rel=0.15)
