"""How a policy is played and measured. Every entry meets the same episodes, and sees observations only."""

import math
import time
from collections import defaultdict
from typing import Any

import numpy as np

from noma_agents.adapters import ask
from noma_agents.episodes import split_seed
from noma_agents.storage import versions
from noma_bench.results import INTERFACE, Result, problem_of
from noma_envs import checks

EPISODES = {"test": 100, "validation": 32}
LARGE_GAINS, LARGE_EPISODES = 10_000, {"test": 10, "validation": 1}  # one of these averages over many users
STARVED_BPS = 1e3


def episode_count(config: Any, split: str, episodes: int | None = None) -> int:
    """By default the protocol's number. A replayed trace is cut into consecutive episodes, so it may have fewer."""
    checks.choice("set of episodes", split, EPISODES)
    if episodes is None:
        episodes = (LARGE_EPISODES if math.prod(config.gain_shape) > LARGE_GAINS else EPISODES)[split]
    checks.integer("episodes", episodes, 1)
    return (
        episodes if config.channels is None else min(episodes, math.ceil(len(config.channels) / config.episode_length))
    )


def start(config: Any, split: str, episodes: int | None) -> Any:
    """A simulator at the first slot of the split's first episodes."""
    simulator = config.simulator(episode_count(config, split, episodes))
    first, starts = split_seed(split), np.arange(simulator.batch) * config.episode_length
    simulator.reset(range(first, first + simulator.batch), simulator.everyone, {"start_slot": starts})
    return simulator


def play(policy: Any, config: Any, split: str, episodes: int | None) -> dict[str, np.ndarray]:
    """The team's reward and each entry of `info`, as `[episodes, slots, ...]`."""
    simulator, state, log = start(config, split, episodes), None, defaultdict(list)
    for _ in range(config.episode_length):
        action, state = ask(policy, simulator.observe(), state)
        rewards, info, _ = simulator.step(action, (simulator.batch,), simulator.everyone)
        for key, values in (info | {"reward": info.get("team_reward", rewards)}).items():
            log[key].append(values)
    return {key: np.stack(values, axis=1) for key, values in log.items()}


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
        arrived, delivered, dropped, delay = (log[key].sum(axis=(1, 2)) for key in config.user_counts)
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


def decision_seconds(policy: Any, config: Any) -> float:
    """The median time of `predict` on one observation, over 30 of them or about a second."""
    times: list[float] = []
    for observation in start(config, "validation", 30).observe():
        began = time.perf_counter()
        ask(policy, observation[None], None)
        times.append(time.perf_counter() - began)
        if sum(times) > 1 and len(times) >= 3:
            break
    return float(np.median(times))


def score(policy: Any, task: str, config: Any, name: str, split: str, episodes: int | None, **record: Any) -> Result:
    """Play a central, batched policy. `record` holds the fields of `Result` that describe its training."""
    log = play(policy, config, split, episodes)
    interface = {key: value for key, value in config.describe().items() if key in INTERFACE}
    group = record.pop("group", None) or getattr(policy, "group", "learned")
    if interface.get("power", "agent") != "agent" and group != "model":
        group = f"allocator {interface['power']}"
    return Result(
        name=name,
        task=task,
        problem=problem_of(config),
        interface=interface,
        split=split,
        group=group,
        acts=getattr(policy, "acts", "central"),
        episodes={key: _rounded(values, 7 if key == "reward" else 4) for key, values in measure(log, config).items()},
        slot_rewards=_rounded(log["reward"].mean(axis=0), 5),
        exact=getattr(policy, "exact", None),
        decision_s=decision_seconds(policy, config),
        versions=versions(),
        **record,
    )


def _rounded(values: np.ndarray, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
