"""The decentralised track: what rows say of themselves, the check of isolation, and seeded sampling."""

import json
import random
import zlib
from itertools import permutations

import numpy as np
import pytest
import torch

from noma_agents import Agent, draws
from noma_agents.adapters import adapted
from noma_agents.decentralised import Decentralised
from noma_bench import Result, Validation, evaluate, isolation, leaderboard, protocol
from noma_bench.entries import resolve
from noma_bench.results import COMMITTED
from noma_envs import TASKS, make_config
from support import FAIR, FLAT, LARGE, MULTI

LOCAL = {"observation": "local", "episode_length": 20}
SHORT = LOCAL | {"episodes": 3}
NEIGHBOURS = SHORT | {"observation": "neighbours"}


def pick(values):
    """One of six pairs, from gains in a view."""
    return values[..., 8:14].argmax(axis=-1)


class Rows:
    """A user's policy that gets a row for each agent."""

    per_agent = True

    def __init__(self, step):
        self.step = step

    def predict(self, views, state=None, deterministic=True):
        return self.step(views, state)


def by_environment(views):
    return views.reshape(-1, 12, views.shape[-1])


def honest_memory(views, state):
    state = views if state is None else 0.8 * state + views
    return pick(state), state


def batch_mean(views, state):
    return pick(views - views.mean(axis=0)), None


def one_peek(views, state):
    """Only agent 7 cheats, and only from agent 2."""
    actions = pick(by_environment(views))
    actions[:, 7] = actions[:, 2]
    return actions.ravel(), None


def pooled_state(views, state):
    pooled = by_environment(views).mean(axis=1).repeat(12, axis=0)
    return pick(views if state is None else views + state), pooled


def late_leak(views, state):
    """The first slot's views reach the next agent in the last slot."""
    slot, first = state or (0, np.roll(by_environment(views), 1, axis=1).reshape(views.shape))
    return pick(first if slot == 19 else views), (slot + 1, first)


def undeclared_messages(views, state):
    return pick(views) if state is None else state, np.roll(pick(by_environment(views)), 4, axis=1).ravel()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (batch_mean, "slot 0 .* in that same slot"),
        (one_peek, "agent 7's action .* in that same slot"),
        (pooled_state, "in earlier slots"),
        (late_leak, "slot 19 .* in earlier slots"),
        (undeclared_messages, "slot 1 .* declare `messages`"),
    ],
)
def test_a_cheat_is_refused_with_its_cause(step, cause):
    with pytest.raises(ValueError, match=f"Rows is not decentralised: .*{cause}"):
        evaluate(Rows(step), **SHORT)


def test_a_faint_leak_into_a_continuous_action_is_found_and_validation_refuses_at_once():
    def faint(views, state):
        return np.tanh(views[:, :5] + 0.02 * views[:, :5].mean(axis=0)), None

    config = make_config(MULTI, power="agent", action_format="box", **LOCAL)
    with pytest.raises(ValueError, match="not decentralised"):
        Validation(config, 2)(Rows(faint), 0)


@pytest.mark.parametrize("agents", [2, 12, 71, 300])
def test_every_agent_is_tried_against_every_other(agents):
    kept = isolation._kept(agents)
    assert all((kept[:, one] & ~kept[:, other]).any() for one, other in permutations(range(agents), 2))


def test_rounding_that_follows_the_batch_raises_no_alarm(monkeypatch):
    def rounded(views, state):
        """Near ties, and an error in the last bits that depends on the other rows."""
        scores = views.astype(float)
        tied = np.arange(len(views)) % 61 == 0
        scores[tied] = 1
        error = np.random.default_rng(zlib.crc32(views.tobytes())).standard_normal(scores.shape)
        return pick(scores * (1 + 1e-7 * error)), None

    assert evaluate(Rows(rounded), **SHORT).sees == "local"
    monkeypatch.setattr(isolation, "MOST_TIES", 0.0)
    with pytest.raises(ValueError, match="not decentralised"):
        evaluate(Rows(rounded), **SHORT)


class Counter:
    per_agent, turn = True, 0

    def predict(self, views, state=None, deterministic=True):
        self.turn += 1
        return (pick(views) + self.turn) % 6, None


def test_honest_memories_pass_in_the_state_or_in_attributes():
    assert [evaluate(one, **SHORT).sees for one in (Rows(honest_memory), Counter())] == ["local"] * 2


class Gossip(Decentralised):
    messages = "its best user"

    def decide(self, views, state):
        heard = np.zeros(views.shape[:2], int) if state is None else state
        return (pick(views) + heard) % 6, pick(views)

    def say(self, state):
        return state

    def hear(self, heard, present, state):
        return heard.sum(axis=2).astype(int)


class Broadcast(Gossip):
    def say(self, state):
        return np.broadcast_to(state[:, :1], state.shape)


def test_declared_messages_reach_neighbours_a_slot_later_and_are_named():
    config = make_config(MULTI, observation="neighbours")
    policy, simulator = Gossip(config), protocol.start(config, "test", 2)
    first = simulator.observe()
    action, state = policy.predict(first)
    assert (action == pick(config.team.views(first))).all()
    simulator.step(action, (2,), simulator.everyone)
    second = simulator.observe()
    neighbours = config.team.neighbours(second)
    heard = [[sum(action[b, n] for n in own if n >= 0) for own in neighbours[b]] for b in range(2)]
    assert (policy.predict(second, state)[0] == (pick(config.team.views(second)) + heard) % 6).all()

    result = evaluate(Gossip, **NEIGHBOURS)
    assert (result.sees, result.messages) == ("neighbours", "its best user")
    with pytest.raises(ValueError, match="action or message"):
        evaluate(Broadcast, **NEIGHBOURS)
    with pytest.raises(ValueError, match="no neighbours"):
        evaluate(Gossip, **SHORT)
    with pytest.raises(TypeError, match="must not override predict"):
        type("Central", (Gossip,), {"predict": lambda *_: None})


class Boaster(Agent):
    acts, sees = "per agent", "local"

    def act(self, observations):
        return np.zeros((len(observations), 12), int)


def test_a_row_says_what_its_policy_was_given_whatever_it_claims():
    def said(result):
        return result.acts, result.sees, result.helped_by

    alone = Rows(lambda views, state: (10 * pick(views) + 5, None))
    assert said(evaluate(Boaster, **SHORT)) == ("central", "global", "an allocator")
    assert said(evaluate("optimum", **SHORT)) == ("central", "global", "a solver")
    assert said(evaluate(alone, power="agent", action_format="discrete", **SHORT)) == ("per agent", "local", "nothing")
    alone.group = "model"
    assert evaluate(alone, power="agent", action_format="discrete", **SHORT).helped_by == "a solver"
    everything = {"observation": lambda observations, config: observations[:, None].repeat(12, axis=1)}
    assert evaluate(Rows(honest_memory), **SHORT | everything).sees == "global"
    assert said(evaluate("ippo", FAIR, episodes=2, episode_length=5)) == ("per agent", "local", "an allocator")
    assert evaluate("ippo", **SHORT).sees == "global"  # its shipped weights bring their own views


@pytest.mark.parametrize(
    ("task", "name", "expected"),
    [
        (FAIR, "ippo", ("per agent", "local", "an allocator")),
        (MULTI, "torchrl-mappo", ("per agent", "global", "an allocator")),
        (MULTI, "mdrl-ul-plus", ("central", "global", "nothing")),
        (LARGE, "greedy", ("central", "global", "an allocator")),
        (LARGE, "optimum", ("central", "global", "a solver")),
    ],
)
def test_an_old_result_gets_what_follows_from_its_fields(tmp_path, task, name, expected):
    stored = next(one for path in (COMMITTED / task).iterdir() if (one := json.loads(path.read_text()))["name"] == name)
    newer = ("sees", "helped_by", "messages", "sampled", "user_rates", "beside")
    old = {key: value for key, value in stored.items() if key not in newer} | {"format_version": 2}
    (tmp_path / "old.json").write_text(json.dumps(old | ({} if name == "optimum" else {"acts": "per agent"})))
    result = Result.load(tmp_path / "old.json")
    assert (result.acts, result.sees, result.helped_by) == expected and result.episodes == stored["episodes"]
    with pytest.raises(ValueError, match="score it again"):
        _ = result.throughputs_bps


LOOSE = np.random.default_rng()


class Sampler:
    per_agent = True

    def __init__(self, source):
        self.source, self.rng, self.space = source, np.random.default_rng(), make_config(MULTI).team.action_space()

    def predict(self, views, state=None, deterministic=True):
        count = len(views)
        sources = {
            "numpy": lambda: np.random.randint(6, size=count),  # noqa: NPY002
            "torch": lambda: torch.randint(6, (count,)).numpy(),
            "python": lambda: np.array(random.choices(range(6), k=count)),
            "attribute": lambda: self.rng.integers(6, size=count),
            "global": lambda: LOOSE.integers(6, size=count),
            "space": lambda: np.array([self.space.sample() for _ in views]),
            "entropy": lambda: np.random.default_rng().integers(6, size=count),
            "asked": lambda: torch.randint(1 if deterministic else 6, (count,)).numpy(),
        }
        return sources[self.source](), state


@pytest.mark.parametrize("source", ["numpy", "torch", "python", "attribute", "global", "space"])
def test_a_sampled_policy_recomputes_and_its_generators_are_given_back(source):
    policy, keywords = Sampler(source), SHORT | {"episode_length": 4}
    assert evaluate(policy, **keywords).episodes == evaluate(Sampler(source), **keywords).episodes
    config = make_config(MULTI, episode_length=4)
    before = policy.rng.bit_generator.state, torch.get_rng_state().tolist(), random.getstate()
    pairs = protocol.play(adapted(policy, config), config, "test", 3)["pairs"]
    assert before == (policy.rng.bit_generator.state, torch.get_rng_state().tolist(), random.getstate())
    assert (pairs[:, 0] != pairs[:, 1]).mean() > 0.5


def test_draws_that_no_seed_reaches_are_refused_and_sampling_can_be_asked_for():
    with pytest.raises(ValueError, match="cannot be checked or recomputed"):
        evaluate(Sampler("entropy"), **SHORT)
    plain, sampled = (evaluate(Sampler("asked"), sampled=asked, **SHORT) for asked in (None, True))
    assert (plain.sampled, sampled.sampled) == (False, True) and plain.episodes != sampled.episodes


def test_one_agent_at_a_time_may_draw_as_often_as_its_view_says():
    class Explorer:
        per_agent, batched = True, False

        def predict(self, view, state=None, deterministic=True):
            return random.randrange(6) if view[0] > view[1] else 0, state

    few, many = (evaluate(Explorer(), **SHORT | {"episodes": count, "episode_length": 3}) for count in (1, 3))
    assert few.episodes == many.first(1).episodes


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        (MULTI, {"users": (3, 4, 6), "action_format": "discrete"}),
        (MULTI, {"users": (3, 4, 6), "action_format": "factored", "agents": "cell"}),
        (FLAT, {}),
    ],
)
def test_uniform_is_even_over_the_central_action(task, keywords):
    entry = resolve("uniform", task, keywords)
    with draws.playing(range(4000), 0):
        actions, _ = entry.policy.predict(np.zeros((4000, entry.config.observation_size)))
    counts = entry.config.action_space().nvec
    assert (actions.min(axis=0) == 0).all() and (actions.max(axis=0) == counts - 1).all()
    assert (actions.mean(axis=0) + 0.5) / counts == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("task", [task for task in TASKS if (COMMITTED / task).is_dir()])
def test_uniform_is_on_every_board_and_random_is_said_to_have_help(task):
    board = leaderboard(task)
    rows = {row["name"]: row for row in board.summary()["rows"]}
    assert rows["uniform"]["helped_by"] == "nothing"
    helped = rows.get("random", {}).get("helped_by") == "an allocator"
    assert helped == ("a central controller sets its power" in str(board))
    assert helped or task not in (MULTI, FAIR)
