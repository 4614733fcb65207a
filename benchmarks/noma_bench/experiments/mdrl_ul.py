"""Figs. 6 to 15 and Table 1 of Sun et al., and what we add. Every learner here is one seed."""

from functools import partial
from typing import Any

import numpy as np

from noma_agents.catalogue import find, is_learner, lineups
from noma_bench.board import Board
from noma_bench.evaluation import evaluate
from noma_bench.experiments.lab import Lab, Point, Study
from noma_envs import make_config
from noma_envs.config import TaskConfig

TASK = "NOMA-MultiCell-v0"
RIVALS = ("mdrl-ul", "dqn-ddpg", "ddpg-ul", "drla", "mdrla")
EIGHT = {"subchannels": 8}
OTHER_NETWORKS: tuple[dict[str, Any], ...] = (
    *({"subchannels": count} for count in (2, 8, 16, 32, 64)),
    {"users": (2, 4, 6)},
    {"cells": 7},
    {"circuit_power_w": 0.01},
    {"circuit_power_w": 100},
    {"cell_radius_m": 20},
    {"cell_radius_m": 2000},
)
BOTH = ("mbit_per_j", "sum_rate_mbps")


def subchannels(lab: Lab) -> None:
    def points(agents: tuple[str, ...]) -> list[Point]:
        return [lab.point(agent, n, agent, TASK, {"subchannels": n}) for agent in agents for n in lab.some((2, 4, 8))]

    lab.finish(points((*RIVALS, "sdrl-ul")))
    lab.compare("fig-6-7", "Figs. 6 and 7: against subchannels", "subchannels", points((*RIVALS, "optimum")), BOTH)
    lab.compare(
        "fig-11", "Fig. 11: one agent or many", "subchannels", points(("mdrl-ul", "sdrl-ul")), ("score", "mbit_per_j")
    )


def budget(lab: Lab) -> None:
    points = [
        lab.point(agent, watts, agent, TASK, {"max_power_w": watts})
        for agent in (*RIVALS, "optimum")
        for watts in lab.some((2, 6, 12))
    ]
    lab.compare("fig-8", "Fig. 8: against the budget", "max_power_w", points, BOTH)


def over_time(lab: Lab) -> None:
    points = [lab.point(agent, 8, agent, TASK, EIGHT) for agent in (*RIVALS[:3], "optimum")]
    own = lab.point("mdrl-ul", 4, "mdrl-ul", TASK)
    lab.finish([*points, own])
    logs = {point.series: lab.replay(point.jobs[0], lab.episodes) for point in points}
    slots = list(range(1, logs["optimum"]["reward"].shape[1] + 1))
    panels = {
        label: {agent: (slots, log[key][0] * scale) for agent, log in logs.items()}
        for label, key, scale in (("Mbit/J", "reward", 1), ("Mbit/s", "sum_rate_bps", 1e-6))
    }
    lab.series("fig-9-10", "Figs. 9 and 10: the first test episode, 8 subchannels", "slot", panels)
    rows = [
        {
            "entry": agent,
            "Mbit/J": f"{log['reward'].mean():.3f}",
            "deviation in an episode, %": f"{100 * (log['reward'].std(1) / log['reward'].mean(1)).mean():.1f}",
        }
        for agent, log in logs.items()
    ]
    lab.table("stability", "Figs. 9 and 10 over all test episodes", rows)
    power_mw = 1e3 * lab.replay(own.jobs[0], 1)["power_w"][0]
    cells = {
        f"cell {m}: mW": {f"subchannel {n}": (slots, power_mw[:, m, n]) for n in range(power_mw.shape[2])}
        for m in range(power_mw.shape[1])
    }
    lab.series("fig-12", "Fig. 12: MDRL-UL's link powers in the first test episode", "slot", cells)


def _hyper_parameter(lab: Lab, name: str, title: str, variants: dict[str, dict[str, Any]]) -> None:
    points = [
        lab.point(label, 8, "mdrl-ul", TASK, EIGHT, {"slots": 32_000, "rounds": 8} | variants[label])
        for label in lab.some(list(variants))
    ]
    title += ", 32,000 slots"
    lab.compare(name, title, "subchannels", points, BOTH, plot=False)
    curves = {point.series: tuple(zip(*point.training["curve"], strict=True)) for point in points}
    lab.series(f"{name}-curves", title, "training slots", {"validation Mbit/J": curves})


def hyper_parameters(lab: Lab) -> None:
    sizes = {f"batch {size}": {"batch_size": size} for size in (10, 50, 128)}
    _hyper_parameter(lab, "fig-13", "Fig. 13: batch size", sizes)
    rates = ((0.1, 0.1), (0.01, 0.01), (1e-3, 1e-3), (1e-4, 1e-4), (8e-4, 1e-4))
    variants = {
        f"{a:g} and {b:g}": {"pair_learning_rate": a, "power_learning_rate": b, "batch_size": 50} for a, b in rates
    }
    _hyper_parameter(lab, "fig-14", "Fig. 14: learning rates of the MDRLNN and the ULNN", variants)
    searches = {f"B = {count}": {"random_actions": count, "batch_size": 50} for count in (0, 5, 10, 15)}
    _hyper_parameter(lab, "fig-15", "Fig. 15: random search", searches)


def costs(lab: Lab) -> None:
    points = [lab.point(agent, 4, agent, TASK) for agent in (*RIVALS, "sdrl-ul")]
    points.append(lab.point("mdrl-ul, paper preset", 4, "mdrl-ul", TASK, preset="paper"))
    lab.finish(points)
    rows = [
        {
            "entry": point.series,
            "% of optimum": f"{point.summary()['score']:.1f}",
            **{key: str(point.training[key]) for key in ("parameters", "slots", "device")},
            "training s": f"{point.training['seconds']:.0f}",
            "decision ms": f"{point.summary()['decision_ms']:.2f}",
        }
        for point in points
    ]
    lab.table("table-1", "Table 1, measured", rows)


def fixed_channel(lab: Lab) -> None:
    agents = ("drla-fixed", "mdrla-fixed", "drla", "mdrla", "mdrl-ul")
    points = [lab.point(agent, 1, agent, TASK, {"episode_length": 1}, shipped=True, episodes=30) for agent in agents]
    lab.finish(points)
    board = Board([point.jobs[0].result() for point in points], [points[0].anchors[0].result()])
    board.table(wide=False).save(lab.out / "fixed-channel")
    board.table(wide=False).show()


def ablation(lab: Lab) -> None:
    """Each row adds one option to the row above, at `mdrl-ul-plus`'s sizes and rates."""
    options = ("gains_in_attention", "centred", "own_view", "late_coverage")
    points = [
        lab.point(
            f"+ {options[count - 1]}" if count else "the paper's method",
            count,
            "mdrl-ul-plus",
            TASK,
            None,
            {"slots": 64_000, "rounds": 8} | {option: index < count for index, option in enumerate(options)},
        )
        for count in range(len(options) + 1)
    ]
    lab.compare(
        "ablation", "From MDRL-UL to mdrl-ul-plus, 64,000 slots", "options", points, ("mbit_per_j",), plot=False
    )


def _constant(gains: Any, pairs: Any, config: TaskConfig, weights: Any = None, *, cell_w: float) -> np.ndarray:
    return np.full(np.shape(pairs), cell_w / config.subchannels)


def halves(lab: Lab) -> None:
    """Has each half of the shipped MDRL-UL learned something?"""
    rows = []
    for count in (4, 8)[: 1 if lab.quick else 2]:
        play = partial(evaluate, subchannels=count, episodes=lab.episodes)
        cell_w = max(
            lab.some((0.04, 0.06, 0.08, 0.1, 0.13, 0.16, 0.2, 0.3)),
            key=lambda watts, play=play: play(
                "mdrl-ul", on="validation", power=partial(_constant, cell_w=watts)
            ).rewards.mean(),  # type: ignore[misc]
        )
        constant = play("mdrl-ul", name=f"its pairs at {cell_w:g} W a cell", power=partial(_constant, cell_w=cell_w))
        board = Board([play("mdrl-ul"), play("random", name="random pairs under its ULNN", power="ulnn"), constant])
        for row in board.rows:
            lead = "" if row.name == "mdrl-ul" else str(board.difference("mdrl-ul", row.name))
            figures = {"Mbit/J": f"{row.rewards.mean():.3f}", board.measure: f"{row.score.value:.1f}"}
            rows.append({"entry": row.name, "subchannels": str(count), **figures, "mdrl-ul's lead, in points": lead})
    lab.table("halves", "The two halves of the shipped MDRL-UL, with paired 95% intervals", rows)


def shipped(lab: Lab) -> None:
    """Each learner's shipped weights against its untrained self."""
    rows = []
    for agent in lab.some([name for name in lineups()[TASK] if is_learner(find(name, make_config(TASK)))]):
        kind = find(agent, make_config(TASK))
        untrained = kind(make_config(TASK, **kind.interface(make_config(TASK))))
        board = Board(
            [evaluate(agent, episodes=lab.episodes), evaluate(untrained, name="untrained", episodes=lab.episodes)]
        )
        scores = {
            label: f"{board.row(name).score.value:.1f}"
            for label, name in (("shipped", agent), ("untrained", "untrained"))
        }
        rows.append({"entry": agent, **scores, "paired difference": str(board.difference(agent, "untrained"))})
    lab.table("untrained", "Shipped weights against untrained ones, as % of optimum", rows)


def graph_transfer(lab: Lab) -> None:
    """The shipped `graph` under keywords that it was not trained for."""
    points = [
        lab.point("graph", ", ".join(f"{k}={v}" for k, v in size.items()), "graph", TASK, size, shipped=True)
        for size in lab.some(OTHER_NETWORKS)
    ]
    lab.compare("graph-transfer", "The shipped graph on other networks", "network", points, plot=False)


STUDIES: dict[str, Study] = {
    "subchannels": subchannels,
    "budget": budget,
    "over-time": over_time,
    "hyper-parameters": hyper_parameters,
    "costs": costs,
    "fixed-channel": fixed_channel,
    "ablation": ablation,
    "halves": halves,
    "shipped": shipped,
    "graph-transfer": graph_transfer,
}
