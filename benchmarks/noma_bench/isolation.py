"""The check that a decentralised policy is one.

A few episodes are recorded and then shown to the policy twice, with the same draws and the same incoming messages. The
second time, about half of each episode's agents get their views from another episode. The other agents must not notice.
"""

import copy
import math
from collections.abc import Callable
from itertools import combinations, count
from typing import Any, NamedTuple

import numpy as np

from noma_agents import draws, generators
from noma_agents.decentralised import Decentralised, deliver
from noma_agents.episodes import split_seed, training_starts

LEAST_EPISODES, LEAST_SLOTS, MOST_SLOTS = 8, 12, 256
MOST_VALUES = 2**24  # in the recorded views, unless that leaves fewer than the least slots
TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}  # of a continuous action or a message
MOST_TIES, TIE_TRIALS, ROUNDING = 0.02, 24, 1e-6  # the share of decisions that rounding may explain, and its size


class _Recorded(NamedTuple):
    views: np.ndarray  # [slots, episodes, agents, size]
    mail: list[Any]  # each slot's arguments for `hear`, or None
    seeds: range


def check_isolation(policy: Decentralised, name: str) -> None:
    """Refuse a policy in which an agent's action or message depends on another agent's view."""
    if policy.config.team.size == 1:
        return
    kept = _kept(policy.config.team.size)
    recorded = _record(policy, len(kept))
    views = recorded.views
    swapped = np.where(kept[..., None], views, views[:, -1:])

    def replay(shown: np.ndarray) -> np.ndarray:
        return _replay(policy, shown, recorded)

    def replay_a_copy(shown: np.ndarray) -> np.ndarray:
        return _replay(copy.deepcopy(policy, {id(policy.config): policy.config}), shown, recorded)

    play, before = replay, replay(views)
    moved = _moved(before, replay(swapped)) & kept
    if moved.any() and _moved(before, replay(views)).mean() > MOST_TIES / 2:  # it may keep a memory in its attributes
        play, before = replay_a_copy, replay_a_copy(views)
        if _moved(before, play(views)).any():
            raise ValueError(
                f"{name} cannot be checked or recomputed, because the same views and seeds gave other actions. Take "
                "random numbers from a noma_agents.draws.Draws, and keep any memory in the state that is returned"
            )
        moved = _moved(before, play(swapped)) & kept
    if 0 < moved.mean() <= MOST_TIES:
        moved = _beyond_rounding(moved, play, views, before)
    if moved.any():
        slot, episode, agent = np.argwhere(moved)[0]
        earlier = _moved(before, play(np.concatenate([swapped[:slot], views[slot:]])))[slot, episode, agent]
        raise ValueError(_refusal(name, agent, slot, earlier, bool(policy.messages)))


def _refusal(name: str, agent: int, slot: int, earlier: bool, with_messages: bool) -> str:
    cause = (
        "in earlier slots. Its memory passes between agents: keep each agent's apart, or declare `messages`, as "
        "noma_agents.decentralised.Decentralised describes"
        if earlier
        else "in that same slot. Look for a mean, a normalisation or an attention over the batch, or for a number of "
        "random draws that depends on the views"
    )
    return (
        f"{name} is not decentralised: agent {agent}'s action{' or message' * with_messages} in slot {slot} changed "
        f"when only other agents' views did, {cause}. A policy that needs them is central, and takes the central "
        "observation"
    )


def _kept(agents: int) -> np.ndarray:
    """`[episodes, agents]`: who keeps its own views. The last episode lends its views to the others.

    Each agent is kept in another half of the episodes. No half lies within another (Sperner, 1928), so for any two
    agents there is an episode in which the first is kept and the second is not.
    """
    episodes = next(n for n in count(LEAST_EPISODES) if math.comb(n, n // 2) >= agents)
    halves = np.array(list(combinations(range(episodes), episodes // 2)))
    kept = np.zeros((episodes + 1, agents), bool)
    kept[np.random.default_rng(0).permutation(halves)[:agents].T, np.arange(agents)] = kept[-1] = True
    return kept


def _record(policy: Decentralised, episodes: int) -> _Recorded:
    config, first = policy.config, split_seed("validation", 1)
    team, seeds, simulator = config.team, range(first, first + episodes), config.simulator(episodes)
    simulator.reset(seeds, simulator.everyone, training_starts(config, first, episodes))
    affordable = max(MOST_VALUES // (episodes * team.size * team.view_size), LEAST_SLOTS)
    views, mail, state, running = [], [], None, simulator.everyone
    with generators.borrowed(policy) as reseed:
        for slot in range(min(config.episode_length, affordable, MOST_SLOTS)):
            observations = simulator.observe()
            with draws.playing(seeds, slot, reseed):
                views.append(team.views(observations))
                mail.append(deliver(policy, observations, state))
                actions, state = _decide(policy, views[-1], mail[-1], state)
            running = running & ~simulator.step(team.join(actions, (episodes,)), (episodes,), running)[2]
            if not running.any():
                break
    return _Recorded(np.array(views), mail, seeds)


def _decide(policy: Decentralised, views: np.ndarray, mail: Any, state: Any) -> tuple[Any, Any]:
    if mail:
        state = policy.hear(mail[0].copy(), mail[1].copy(), state)
    return policy.decide(views.copy(), state)


def _replay(policy: Decentralised, views: np.ndarray, recorded: _Recorded) -> np.ndarray:
    """`[slots, episodes, agents, values]`: each agent's action, and any message."""
    outputs, state = [], None
    with generators.borrowed(policy) as reseed:
        for slot, (shown, mail) in enumerate(zip(views, recorded.mail, strict=True)):
            with draws.playing(recorded.seeds, slot, reseed):
                actions, state = _decide(policy, shown, mail, state)
                parts = [*actions.values()] if isinstance(actions, dict) else [actions]
                parts += [policy.say(state)] if any(recorded.mail) else []
            outputs.append(np.concatenate([np.asarray(part, float).reshape(*shown.shape[:2], -1) for part in parts], 2))
    return np.array(outputs)


def _moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`[slots, episodes, agents]`. Whole numbers are choices, and must be equal however large they are."""
    other_choice = (before != after) & (before == before.round()) & (after == after.round())
    return (other_choice | ~np.isclose(before, after, equal_nan=True, **TOLERANCE)).any(axis=3)  # type: ignore[arg-type]


def _beyond_rounding(
    moved: np.ndarray, play: Callable[[np.ndarray], np.ndarray], views: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """`moved`, without the decisions that an error in the views' last bits can turn, and those that follow them.

    A product of matrices may round a row differently when other rows change. Flags and counts are left exact.
    """
    rng, measured = np.random.default_rng(0), (64 * views) % 1 != 0
    for _ in range(TIE_TRIALS):
        error = ROUNDING * measured * views * rng.standard_normal(views.shape, np.float32)
        moved = moved & ~np.logical_or.accumulate(_moved(before, play((views + error).astype(np.float32))))
        if not moved.any():
            break
    return moved
