"""What the committed leaderboards hold, and the check that the shipped weights still earn it."""

from pathlib import Path
from typing import Any

import numpy as np

from noma_agents.catalogue import anchors, lineups
from noma_agents.storage import digest
from noma_bench.evaluation import anchor_names, evaluate, names_beside
from noma_bench.jobs import Job
from noma_bench.results import committed
from noma_envs import make_config

SEEDS = 5
TOLERANCE = 2e-3  # relative, on each episode: another processor's rounding can flip a close choice

ENTRIES = lineups()
_OTHER_SIZES = {"NOMA-MultiCell-v0": [("optimum", {"subchannels": 8}), ("mdrl-ul", {"subchannels": 8})]}


def lineup(task: str, folder: Path, agents: tuple[str, ...] = (), seeds: int = SEEDS, **options: Any) -> list[Job]:
    """A job for each agent and, if it learns, each seed. The anchors are always among them."""
    config = make_config(task)
    names = [*(agents or ENTRIES.get(task, ())), *anchors(config), *names_beside(task, config)]
    jobs = [Job.plan(folder, name, task, seed=seed, **options) for seed in range(seeds) for name in names]
    return list({job.path: job for job in jobs}.values())


def twins(task: str, folder: Path, agents: tuple[str, ...] = (), **options: Any) -> list[Job]:
    """A job for each row of another problem that the task's board shows."""
    config = make_config(task)
    shown = [twin for twin in config.scoring.twins if not agents or twin.agent in agents]
    return [Job.plan(folder, twin.agent, task, twin.keywords(config), **options) for twin in shown]


def other_sizes(task: str, folder: Path) -> list[Job]:
    """Shipped weights for other configs than the default, with their references. One seed each."""
    return [Job.plan(folder, name, task, keywords) for name, keywords in _OTHER_SIZES.get(task, [])]


def verify(episodes: int | None, task: str | None = None, agents: tuple[str, ...] = ()) -> dict[str, str]:
    """Re-score the shipped weights, the anchors and `uniform` on the first test episodes, to a verdict for each."""
    from noma_agents.weights import shipped

    verdicts = {}
    for weights in shipped():
        if task not in (None, weights.task) or (agents and weights.agent not in agents):
            continue
        name = f"{weights.task}/{weights.path.name}"
        stored = [one for one in committed(weights.task) if one.weights == digest(weights.path.read_bytes())]
        if not stored:
            verdicts[name] = "no committed result comes from these weights"
            continue
        verdicts[name] = _compare(evaluate(weights.path, episodes=episodes).rewards, stored[0].rewards)
    for folder in [task] if task else ENTRIES:
        for one in committed(folder):
            if (one.name == "uniform" or one.name in anchor_names(one)) and (not agents or one.name in agents):
                again = evaluate(one.name, folder, episodes=episodes, **one.problem)
                verdicts[f"{folder}/{one.name} {digest(one.problem)}"] = _compare(again.rewards, one.rewards)
    return verdicts


def _compare(now: np.ndarray, stored: np.ndarray) -> str:
    count = min(len(now), len(stored))
    worst = np.abs(now[:count] - stored[:count]).max() / np.abs(stored).mean()
    return "ok" if worst <= TOLERANCE else f"an episode's reward is off by {100 * worst:.2f}%"
