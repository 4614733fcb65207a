"""How a policy is played and measured. Every entry meets the same episodes, and sees observations only."""

import math
import multiprocessing
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from noma_agents import draws
from noma_agents.adapters import ask
from noma_agents.agent import INTERFACE
from noma_agents.episodes import split_seed
from noma_agents.storage import versions
from noma_bench import traces
from noma_bench.results import Result, problem_of
from noma_envs import checks
from noma_envs.objectives.traffic import COUNTS

EPISODES = {"test": 100, "validation": 32}
LARGE_GAINS, LARGE_EPISODES = 10_000, {"test": 10, "validation": 1}  # one of these averages over many users
STARVED_BPS = 1e3
TIMING_S, QUICK_TIMING_S = 1.0, 0.01  # the window of a decision time on the full test, and on anything less
TIMED_OBSERVATIONS = 30


def episode_count(config: Any, split: str, episodes: int | None = None) -> int:
    """By default the protocol's number. A replayed trace is cut into consecutive episodes, so it may have fewer."""
    checks.choice("set of episodes", split, EPISODES)
    if episodes is None:
        episodes = (LARGE_EPISODES if math.prod(config.gain_shape) > LARGE_GAINS else EPISODES)[split]
    checks.integer("episodes", episodes, 1)
    return traces.episodes_within(config, split, episodes)


def start(config: Any, split: str, episodes: int | None) -> Any:
    """A simulator at the first slot of the split's first episodes."""
    simulator = config.simulator(episode_count(config, split, episodes))
    options = traces.reset_options(config, split, simulator.batch)
    simulator.reset(_seeds(split, simulator.batch), simulator.everyone, options)
    return simulator


def _seeds(split: str, count: int) -> range:
    return range(split_seed(split), split_seed(split) + count)


def play(policy: Any, config: Any, split: str, episodes: int | None, label: str = "") -> dict[str, np.ndarray]:
    """The team's reward and each entry of `info`, as `[episodes, slots, ...]`. With a `label`, progress shows."""
    simulator, state, log = start(config, split, episodes), None, defaultdict(list)
    seeds = _seeds(split, simulator.batch)
    for slot in _with_progress(range(config.episode_length), label):
        with draws.playing(seeds, slot):
            action, state = ask(policy, simulator.observe(), state)
        rewards, info, _ = simulator.step(action, (simulator.batch,), simulator.everyone)
        for key, values in (info | {"reward": info.get("team_reward", rewards)}).items():
            log[key].append(values)
    return {key: np.stack(values, axis=1) for key, values in log.items()}


def _with_progress(slots: range, label: str) -> Iterable[int]:
    if not label or multiprocessing.parent_process() or not (console := Console(stderr=True)).is_terminal:
        return slots
    return track(slots, escape(label), console=console, transient=True)


def measure(log: dict[str, np.ndarray], config: Any) -> dict[str, np.ndarray]:
    """Each episode's metrics.

    Fairness is over single slots' user rates, or where the task has a memory over users' means for the episode. Under
    traffic an idle user is not a starved one, so delay and drops stand in its place.
    """
    rates = log["user_rates_bps"].astype(np.float64)
    sum_rates = rates.sum(axis=2)
    power_w = log["power_w"].sum(axis=(2, 3), dtype=np.float64) if "power_w" in log else config.max_power_w
    metrics = {"reward": log["reward"].mean(axis=1), "power_w": np.broadcast_to(power_w, sum_rates.shape).mean(axis=1)}
    if "arrived" in log:
        arrived, delivered, dropped, delay = (log[key].sum(axis=(1, 2)) for key in COUNTS)
        return metrics | {
            "drop_percent": 100 * dropped / np.maximum(arrived, 1),
            "delay_ms": 1e3 * config.slot_s * delay / np.maximum(delivered, 1),
            "energy_mj": 1e3 * config.slot_s * metrics["power_w"],
        }
    if config.terminates:
        rates = rates.mean(axis=1, keepdims=True)
    return metrics | {
        "mbit_per_j": (sum_rates / 1e6 / config.consumed_w(power_w)).mean(axis=1),
        "sum_rate_mbps": sum_rates.mean(axis=1) / 1e6,
        "rate_p5_kbps": np.percentile(rates, 5, axis=(1, 2)) / 1e3,
        "jain": jain(rates).mean(axis=1),
        "starved_percent": 100 * (rates < STARVED_BPS).mean(axis=(1, 2)),
    }


def jain(rates: np.ndarray) -> np.ndarray:
    """Jain's index over the last axis: 1 for equal rates, and 1 / K when one user has all."""
    return rates.sum(axis=-1) ** 2 / np.maximum(rates.shape[-1] * (rates**2).sum(axis=-1), 1e-30)


def decision_seconds(policy: Any, config: Any, window_s: float = TIMING_S) -> float:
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


def _timed_observations(policy: Any, config: Any) -> Iterator[np.ndarray]:
    """Batches of one. Where a task has a memory they follow an episode, since a first slot's empty queues are easy."""
    if not config.terminates:
        yield from start(config, "validation", TIMED_OBSERVATIONS).observe()[:, None]
        return
    simulator, state = start(config, "validation", 1), None
    for _ in range(min(TIMED_OBSERVATIONS, config.episode_length)):
        action, state = ask(policy, simulator.observe(), state)
        yield simulator.observe()
        simulator.step(action, (1,), simulator.everyone)


def score(policy: Any, task: str, config: Any, name: str, split: str, episodes: int | None, **record: Any) -> Result:
    """Play a central, batched policy. `record` holds the fields of `Result` that describe its training."""
    problem = problem_of(config)  # before playing changes the state of a user's object
    interface = {key: value for key, value in config.describe().items() if key in INTERFACE}
    interface |= record.pop("interface", {})
    log = play(policy, config, split, episodes, name)
    if not np.isfinite(log["reward"]).all():
        raise ValueError(f"{name} has no score: some of its rewards are not finite")
    full = split == "test" and len(log["reward"]) >= episode_count(config, split)
    group = record.pop("group", None) or getattr(policy, "group", "learned")
    if interface.get("power", "agent") != "agent" and group != "model":
        group = f"allocator {interface['power']}"
    return Result(
        name=name,
        task=task,
        problem=problem,
        interface=interface,
        split=split,
        group=group,
        acts=getattr(policy, "acts", "central"),
        episodes={key: _rounded(values, 7 if key == "reward" else 4) for key, values in measure(log, config).items()},
        slot_rewards=_rounded(log["reward"].mean(axis=0), 5),
        exact=getattr(policy, "exact", None),
        decision_s=decision_seconds(policy, config, TIMING_S if full else QUICK_TIMING_S),
        caveat=getattr(policy, "caveat", ""),
        versions=versions(),
        **record,
    )


def _rounded(values: np.ndarray, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
