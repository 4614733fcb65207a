"""The multi-agent learners: how soon they reach a score, and which of `mappo`'s parts count on GrantFree."""

from typing import Any

import numpy as np

from noma_agents import load
from noma_bench import protocol
from noma_bench.experiments.lab import Lab, Study
from noma_bench.results import committed
from noma_envs import make_config

MULTI_CELL, GRANT_FREE = "NOMA-MultiCell-v0", "NOMA-GrantFree-v0"

GOALS = {MULTI_CELL: ("optimum", 0.91), GRANT_FREE: ("reservation", 1.0)}  # an agent, and a share of its reward
TIMED = ("mappo", "qmix", "ippo", "benchmarl-mappo", "torchrl-mappo")

ABLATION_BUDGET = {"slots": 256_000, "rounds": 4}
ABLATIONS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {  # the task's keywords, and the learner's settings
    "the defaults": ({}, {}),
    "reactive (memory=0)": ({}, {"memory": 0}),
    "independent critic": ({}, {"central_critic": False}),
    "team reward": ({"reward": "team"}, {}),
    "no first preference (stay=0)": ({}, {"stay": 0.0}),
    "flat network, which has no stay either": ({}, {"flat": True}),
}


def _crossing(training: dict[str, Any], goal: float) -> tuple[float, float] | None:
    """The slots and CPU seconds at a run's first validation that reached `goal`."""
    for slots, reward in training["curve"]:
        if reward >= goal:
            return slots, training["seconds"] * slots / training["slots"]
    return None


def time_to_score(lab: Lab) -> None:
    """From the validation curves of the committed leaderboards."""
    rows = []
    for task, (reference, share) in GOALS.items():
        agent = load(reference, make_config(task))
        goal = share * protocol.tally(agent, agent.config, "validation", 1 if lab.quick else None).rewards.mean()
        results = committed(task)
        for name in TIMED:
            if runs := [result.training for result in results if result.name == name and result.training]:
                reached = [found for run in runs if (found := _crossing(run, goal))]
                row = {"task": task, "goal": f"{share:.0%} of {reference}", "learner": name}
                row["seeds that reach it"] = f"{len(reached)} of {len(runs)}"
                if reached:
                    slots, seconds = np.array(reached).T
                    row |= {"median slots": f"{np.median(slots):.0f}", "median CPU s": f"{np.median(seconds):.1f}"}
                    row["slowest CPU s"] = f"{seconds.max():.1f}"
                rows.append(row)
    note = "The time is a run's training time, shared out by slots, at the first validation that reached the goal."
    lab.table("time-to-score", "Training time to a score on the validation episodes", rows, [note])


def ablation(lab: Lab) -> None:
    points = [
        lab.point(name, "", "mappo", GRANT_FREE, keywords, ABLATION_BUDGET | settings)
        for name, (keywords, settings) in ABLATIONS.items()
    ]
    lab.finish(points)
    rows = []
    for point in points:
        found = point.summary()
        score = {"delivered %": f"{found['score']:.1f}", "95% interval": f"{found['low']:.1f} to {found['high']:.1f}"}
        rows.append({"mappo with": point.series, **score, "training s": f"{point.training['seconds']:.0f}"})
    title = f"mappo on GrantFree after {points[0].training['slots']:,} slots, with one thing changed"
    lab.table("ablation", title, rows, ["Each row is one seed. Its interval is over the test episodes alone."])


STUDIES: dict[str, Study] = {"time-to-score": time_to_score, "ablation": ablation}
