"""How a policy is played and measured. Every entry meets the same episodes, and sees observations only."""

import math
import multiprocessing
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from noma_agents import draws, generators
from noma_agents.adapters import ask
from noma_agents.agent import INTERFACE
from noma_agents.decentralised import Decentralised
from noma_agents.episodes import split_seed
from noma_agents.storage import versions
from noma_bench import metrics, sight, traces
from noma_bench.isolation import check_isolation
from noma_bench.results import Result, packed_rates, problem_of
from noma_envs import checks
from noma_envs.config import TaskConfig
from noma_envs.part import Info
from noma_envs.scoring import Tally
from noma_envs.simulator import Simulator

EPISODES = {"test": 100, "validation": 32}
LARGE_GAINS, LARGE_EPISODES = 10_000, {"test": 10, "validation": 1}  # one of these averages over many users
TIMING_S, QUICK_TIMING_S = 1.0, 0.01  # the window of a decision time on the full test, and on anything less
TIMED_OBSERVATIONS = 30


def episode_count(config: TaskConfig, split: str, episodes: int | None = None) -> int:
    """By default the protocol's number. A replayed trace is cut into consecutive episodes, so it may have fewer."""
    checks.choice("set of episodes", split, EPISODES)
    if episodes is None:
        episodes = (LARGE_EPISODES if math.prod(config.gain_shape) > LARGE_GAINS else EPISODES)[split]
    checks.integer("episodes", episodes, 1)
    return traces.episodes_within(config, split, episodes)


def start(config: TaskConfig, split: str, episodes: int | None) -> Simulator:
    """A simulator at the first slot of the split's first episodes."""
    simulator = config.simulator(episode_count(config, split, episodes))
    options = traces.reset_options(config, split, simulator.batch)
    simulator.reset(_seeds(split, simulator.batch), simulator.everyone, options)
    return simulator


def _seeds(split: str, count: int) -> range:
    return range(split_seed(split), split_seed(split) + count)


def _slots(policy: Any, config: TaskConfig, split: str, episodes: int | None, label: str = "") -> Iterator[Info]:
    """Each slot's `info`, with the team's "reward" and who has "played". An episode that has ended holds zeros."""
    simulator, state = start(config, split, episodes), None
    seeds, running = _seeds(split, simulator.batch), simulator.everyone
    with generators.borrowed(policy) as reseed:
        for slot in _with_progress(range(config.episode_length), label):
            with draws.playing(seeds, slot, reseed):
                action, state = ask(policy, simulator.observe(), state)
            rewards, info, ended = simulator.step(action, (simulator.batch,), running)
            info = info | {"reward": info.get("team_reward", rewards), "played": running}
            if not running.all():
                info = {key: np.where(running, values.T, values.dtype.type(0)).T for key, values in info.items()}
            yield info
            if not (running := running & ~ended).any():
                return


def tally(policy: Any, config: TaskConfig, split: str, episodes: int | None, label: str = "") -> Tally:
    """Play a central, batched policy, and keep what the metrics need. With a `label`, progress shows."""
    return metrics.tally(_slots(policy, config, split, episodes, label), config.episode_length)


def play(policy: Any, config: TaskConfig, split: str, episodes: int | None) -> Info:
    """The same, but keep all: the team's reward and each entry of `info`, as `[episodes, slots, ...]`."""
    slots = list(_slots(policy, config, split, episodes))
    slots += [{key: np.zeros_like(values) for key, values in slots[0].items()}] * (config.episode_length - len(slots))
    return {key: np.stack([info[key] for info in slots], axis=1) for key in slots[0]}


def measure(log: Info, config: TaskConfig) -> dict[str, np.ndarray]:
    """Each episode's metrics, from what `play` returns."""
    slots = ({key: values[:, slot] for key, values in log.items()} for slot in range(config.episode_length))
    return metrics.measure(metrics.tally(slots, config.episode_length), config)


def _with_progress(slots: range, label: str) -> Iterable[int]:
    if not label or multiprocessing.parent_process() or not (console := Console(stderr=True)).is_terminal:
        return slots
    return track(slots, escape(label), console=console, transient=True)


def decision_seconds(policy: Any, config: TaskConfig, window_s: float = TIMING_S) -> float:
    """The time of `predict` on one observation: the median over up to 30 of them.

    They are timed in turn, again and again, for about `window_s`. Each counts with its fastest time, because whatever
    else the machine does can only add to it.
    """

    def timed(observation: np.ndarray) -> float:
        began = time.perf_counter()
        ask(policy, observation, None)
        return time.perf_counter() - began

    observations, times = [], []
    for observation in _timed_observations(policy, config):
        observations.append(observation)
        times.append(timed(observation))
        if len(times) >= 3 and sum(times[1:]) > window_s / 3:  # the first may have loaded kernels
            break
    end = time.perf_counter() + window_s - sum(times[1:])
    while time.perf_counter() < end:
        times = [min(best, timed(observation)) for best, observation in zip(times, observations, strict=True)]
    return float(np.median(times))


def _timed_observations(policy: Any, config: TaskConfig) -> Iterator[np.ndarray]:
    """Batches of one. Where a task has a memory they follow an episode, since a first slot's empty queues are easy."""
    if not config.terminates:
        yield from start(config, "validation", TIMED_OBSERVATIONS).observe()[:, None]
        return
    simulator, state = start(config, "validation", 1), None
    for _ in range(min(TIMED_OBSERVATIONS, config.episode_length)):
        action, state = ask(policy, simulator.observe(), state)
        yield simulator.observe()
        if simulator.step(action, (1,), simulator.everyone)[2].all():
            return


def score(
    policy: Any, task: str, config: TaskConfig, name: str, split: str, episodes: int | None, **record: Any
) -> Result:
    """Play a central, batched policy. `record` holds the fields of `Result` that describe its training."""
    problem = problem_of(config)  # before playing changes the state of a user's object
    interface = {key: value for key, value in config.describe().items() if key in INTERFACE}
    interface |= record.pop("interface", {})
    group = record.pop("group", None) or getattr(policy, "group", "learned")
    if interface.get("power", "agent") != "agent" and group != "model":
        group = f"allocator {interface['power']}"
    helped_by = sight.help_of(group, getattr(policy, "helped_by", "nothing"))
    if group == "learned" and helped_by != "nothing":
        group = "model"
    kept = tally(policy, config, split, episodes, name)
    if not np.isfinite(kept.rewards).all():
        raise ValueError(f"{name} has no score: some of its rewards are not finite")
    if isinstance(policy, Decentralised):
        check_isolation(policy, name)
    full = split == "test" and len(kept.slots) >= episode_count(config, split)
    measured = metrics.measure(kept, config)
    return Result(
        name=name,
        task=str(task),
        problem=problem,
        interface=interface,
        split=split,
        group=group,
        **sight.sight_of(policy),  # type: ignore[arg-type]
        helped_by=helped_by,
        leaves_places=sight.leaves_places(policy, config),
        sampled=getattr(policy, "sampled", False),
        episodes={
            key: _rounded(values, 7 if key in ("reward", config.scoring.score) else 4)
            for key, values in measured.items()
        },
        slot_rewards=_rounded(kept.rewards.mean(axis=0), 5),
        user_rates=packed_rates(kept.throughputs_bps),
        exact=getattr(policy, "exact", None),
        decision_s=decision_seconds(policy, config, TIMING_S if full else QUICK_TIMING_S),
        caveat=getattr(policy, "caveat", ""),
        versions=versions(),
        **record,
    )


def _rounded(values: np.ndarray, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
