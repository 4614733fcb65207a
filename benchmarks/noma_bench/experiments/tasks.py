"""The tasks beyond the papers: where NOMA beats its orthogonal twin, what learning saves, and how a step scales."""

import time
import tracemalloc
from typing import Any

import numpy as np

import noma_envs
from noma_agents import load
from noma_agents.scheduling.classical import DelayAware, ProportionalFair
from noma_bench import evaluate, leaderboard, protocol, statistics
from noma_bench.experiments.lab import Lab, Lines, Study
from noma_bench.experiments.tuning import tune
from noma_bench.metrics import jain
from noma_envs import make_config, multicell
from noma_envs.config import TaskConfig
from noma_envs.objectives.fair import Fairness

FAIR, TRAFFIC = "NOMA-MultiCellFair-v0", "NOMA-MultiCellTraffic-v0"


def _metrics(lab: Lab, policy: Any, config: TaskConfig) -> dict[str, np.ndarray]:
    return protocol.measure(protocol.play(policy, config, "test", lab.episodes), config)


def twins(lab: Lab) -> None:
    """The twin's scheduler is tuned anew, so that NOMA's parameters do not hold it back."""
    rows = []
    shown = {
        "sum_rate_mbps": "Mbit/s",
        "rate_p5_kbps": "5% rate kbit/s",
        "drop_percent": "drops %",
        "energy_mj": "mJ a slot",
    }
    for task, kind in ((FAIR, ProportionalFair), (TRAFFIC, DelayAware)):
        noma, oma = (
            make_config(task, access=access, **{"episode_length": 12} if lab.quick else {})
            for access in ("noma", "oma")
        )
        results = {
            "noma": _metrics(lab, kind(noma), noma),
            "oma": _metrics(lab, kind(oma, tune(kind, oma, lab.quick)[0]), oma),
        }
        lead = statistics.difference(
            results["noma"]["reward"][None], results["oma"]["reward"][None], np.abs(results["oma"]["reward"])
        )
        for access, metrics in results.items():
            cells = {"task": task, "access": access, "reward": f"{metrics['reward'].mean():.4f}"}
            cells["NOMA's lead, % of OMA's reward"] = str(lead) if access == "noma" else ""
            rows.append(cells | {label: f"{metrics[key].mean():.3f}" for key, label in shown.items() if key in metrics})
    lab.table("twins", "The best classical scheduler under NOMA and under its orthogonal twin", rows)


def frontier(lab: Lab) -> None:
    """Rate against fairness, in two ways.

    On Fair, the scheduler's weights go from throughput^0 to throughput^-3. On the default task, `greedy`'s pairs and
    powers stay fixed, and each link's two users share either its power, or its time at full power.
    """
    scheduled: Lines = {}
    for access in ("noma", "oma"):
        config = make_config(FAIR, access=access)
        scale, _, *rest = ProportionalFair.tuned[Fairness]
        runs = [
            _metrics(lab, ProportionalFair(config, (scale, power, *rest)), config)
            for power in lab.some((0, 0.25, 0.5, 1, 2, 3))
        ]
        scheduled[f"{access.upper()} on Fair"] = tuple(
            [run[key].mean() for run in runs] for key in ("jain", "sum_rate_mbps")
        )
    lab.series("frontier-fair", "Rate against fairness over an episode", "Jain's index", {"Mbit/s": scheduled})

    config = make_config("NOMA-MultiCell-v0")
    observations = protocol.start(config, "test", 10 * lab.episodes).observe()
    gains, pairs = (
        config.gains_from_observations(observations),
        load("greedy", config).predict(observations)[0].reshape(-1, 3, 4),
    )
    power_w = multicell.dinkelbach(gains, pairs, config)

    def rates(share: float) -> np.ndarray:
        return multicell.evaluate(gains, pairs, power_w, config, shares=np.full(pairs.shape, share)).user_rates_bps

    curves = {
        "NOMA: sharing the power": [rates(share) for share in (1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003)],
        "OMA: sharing the time": [share * rates(1) + (1 - share) * rates(0) for share in np.linspace(1, 0.2, 9)],
    }
    lines: Lines = {
        name: ([jain(r).mean() for r in curve], [r.sum(1).mean() / 1e6 for r in curve])
        for name, curve in curves.items()
    }
    lab.series(
        "frontier-link",
        "The same pairs and powers, from all to the strong user down",
        "Jain's index",
        {"Mbit/s": lines},
    )


def savings(lab: Lab) -> None:
    """From the committed Traffic leaderboard."""
    board, rows = leaderboard(TRAFFIC), []
    seeds = board.row("graph")
    shipped = evaluate("graph", TRAFFIC, episodes=lab.episodes)
    for rival in ("max-weight", "delay-aware"):
        for name, ours in (("all 5 seeds", seeds.rewards), ("shipped weights", shipped.rewards[None])):
            theirs = board.row(rival).rewards[:, : ours.shape[1]]
            costs = {"graph's cost": f"{-ours.mean():.4f}", "rival's cost": f"{-theirs.mean():.4f}"}
            saved = statistics.difference(ours, theirs, -theirs[0])
            rows.append({"graph": name, "rival": rival, **costs, "saving %": str(saved)})
    lab.table("savings", "What graph saves on Traffic, with paired 95% intervals", rows)


def scaling(lab: Lab) -> None:
    rows = []
    for cells in lab.some((7, 19, 37, 61)):
        env = noma_envs.parallel_env("NOMA-MultiCellLarge-v0", cells=cells)
        env.reset(seed=0)
        actions, times = {agent: env.action_space(agent).sample() for agent in env.agents}, []
        for _ in range(40):
            began = time.thread_time()
            env.step(actions)
            times.append(time.thread_time() - began)
        tracemalloc.start()
        env = noma_envs.parallel_env("NOMA-MultiCellLarge-v0", cells=cells)
        env.reset(seed=0)
        env.step(actions)
        peak, gains = tracemalloc.get_traced_memory()[1], env.config.observation_size
        tracemalloc.stop()
        figures = {"step CPU ms": f"{1e3 * np.median(times):.2f}", "ns a gain": f"{1e9 * np.median(times) / gains:.1f}"}
        rows.append(
            {
                "cells": str(cells),
                "gains": str(gains),
                **figures,
                "peak MB": f"{peak / 1e6:.1f}",
                "bytes a gain": f"{peak / gains:.0f}",
            }
        )
    lab.table("scaling", "A step of the Large task's parallel face, as cells are added", rows)


STUDIES: dict[str, Study] = {"twins": twins, "frontier": frontier, "savings": savings, "scaling": scaling}
