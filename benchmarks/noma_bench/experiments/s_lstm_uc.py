"""Figs. 4 to 10 of Kumaresan et al., and their claim of transfer. Every learner here is one seed."""

from typing import Any

import numpy as np

from noma_agents.clustering.labels import labeller
from noma_agents.clustering.ranks import by_gain, canonical
from noma_bench import protocol
from noma_bench.board import Board
from noma_bench.evaluation import evaluate
from noma_bench.experiments.lab import Lab, Lines, Point, Study
from noma_envs import make_config

TASK, LSTM = "NOMA-Clustering-v0", "s-lstm-uc"
USERS = (12, 24)
SHORT = {"slots": 8400}  # a quarter of the paper's samples, for the sweeps with many runs
BOTH = ("score", "sum_rate_mbps")


def _at(lab: Lab, series: str, users: int, agent: str = LSTM, settings: Any = None) -> Point:
    episodes = protocol.EPISODES["test"] if users <= 12 else 20  # the reference is slow for many users
    return lab.point(series, users, agent, TASK, {"users": users}, settings, episodes=episodes)


def _by_epoch(lab: Lab, name: str, title: str, points: list[Point]) -> None:
    lab.compare(name, f"{title}: the best epoch", "users", points, BOTH, plot=False)
    rewards: Lines = {}
    errors: Lines = {}
    for point in points:
        mse = point.training["losses"]["validation_mse"]
        epochs = range(1, len(mse) + 1)
        rewards[point.series], errors[point.series] = (
            (epochs, [r for _, r in point.training["curve"][1:]]),
            (epochs, mse),
        )
    lab.series(f"{name}-curves", title, "epoch", {"validation bit/s/Hz": rewards, "validation MSE": errors})


def samples(lab: Lab) -> None:
    points = [
        _at(lab, f"{n:,} samples", users, settings={"slots": n})
        for n in lab.some((8400, 16_800, 33_600))
        for users in lab.some(USERS)
    ]
    lab.compare("fig-4", "Fig. 4: training size", "users", points, BOTH)


def learning_rate(lab: Lab) -> None:
    points = [
        _at(lab, f"rate {rate:g}", 12, settings=SHORT | {"learning_rate": rate, "rounds": 50})
        for rate in lab.some((1e-3, 1e-2, 0.1))
    ]
    _by_epoch(lab, "fig-5", "Fig. 5: learning rate and epochs, 8,400 samples", points)


def depth(lab: Lab) -> None:
    _by_epoch(
        lab,
        "fig-6",
        "Fig. 6: depth and epochs, 8,400 samples",
        [_at(lab, f"{n} layers", 12, settings=SHORT | {"layers": n}) for n in lab.some(range(2, 7))],
    )


def width(lab: Lab) -> None:
    points = [
        lab.point(f"{layers} layers", nodes, LSTM, TASK, None, SHORT | {"layers": layers, "width": nodes})
        for layers in lab.some((2, 4, 6))
        for nodes in lab.some((32, 40, 56))
    ]
    lab.compare("fig-7", "Fig. 7: depth and width, 12 users, 8,400 samples", "hidden nodes", points, BOTH)


def activation(lab: Lab) -> None:
    points = [
        _at(lab, name, users, settings=SHORT | {"activation": name})
        for name in ("relu", "sigmoid", "tanh", "sine")
        for users in lab.some(USERS)
    ]
    lab.compare("fig-8", "Fig. 8: output activation, 8,400 samples", "users", points, BOTH)


def over_time(lab: Lab) -> None:
    """The error is that of the clusters played, against the labels' solver on the same slots."""
    users = 6 if lab.quick else 24
    solver = labeller(make_config(TASK, users=users))
    points = [_at(lab, agent, users, agent) for agent in (LSTM, "ann-uc", solver)]
    lab.finish(points)
    job = points[0].jobs[0]
    logs = {point.series: lab.replay(point.jobs[0], job.episodes) for point in points}
    simulator, slots = protocol.start(job.config, "test", job.episodes), range(1, job.config.episode_length + 1)
    orders = []
    for _ in slots:
        orders.append(by_gain(simulator.gains()))
        simulator.channel.advance(simulator.everyone)
    labels = {
        name: np.array([canonical(log["clusters"][:, t], order) for t, order in enumerate(orders)])
        for name, log in logs.items()
    }
    panels: dict[str, Lines] = {
        f"% of {solver}": {
            n: (slots, 100 * logs[n]["reward"].mean(0) / logs[solver]["reward"].mean(0)) for n in (LSTM, "ann-uc")
        },
        "MSE of cluster numbers": {
            n: (slots, ((labels[n] - labels[solver]) ** 2).mean((1, 2))) for n in (LSTM, "ann-uc")
        },
    }
    lab.series("fig-9", f"Fig. 9: slot by slot, {users} users", "slot", panels)


def schemes(lab: Lab) -> None:
    agents = ("optimum", LSTM, "ann-uc", "duc", "oma")
    points = [_at(lab, agent, users, agent) for agent in agents for users in lab.some((6, 12, 24))]
    points += [
        lab.point("graph, shipped", p.x, "graph", TASK, {"users": p.x}, shipped=True, episodes=p.jobs[0].episodes)
        for p in points
        if p.series == "optimum"
    ]
    lab.compare("fig-10", "Fig. 10: all schemes", "users", points, BOTH)


def transfer(lab: Lab) -> None:
    changes: tuple[dict[str, Any], ...] = (
        {},
        {"subcarriers": 24},
        {"cell_radius_m": 250.0},
        {"shadowing_db": 4.0},
        {"fading_correlation": 0.0},
        {"max_power_w": 10.0},
        {"delay_spread_s": 100e-9},
    )
    rows = []
    for change in lab.some(changes):
        agents = (LSTM, "ann-uc", "graph", "interleave")
        board = Board([evaluate(agent, TASK, episodes=lab.episodes, **change) for agent in agents])
        label = ", ".join(f"{key}={value:g}" for key, value in change.items()) or "as trained"
        lead = {f"{LSTM} less interleave": str(board.difference(LSTM, "interleave"))}
        rows.append({"setting": label} | {agent: f"{board.row(agent).score.value:.2f}" for agent in agents} | lead)
    lab.table(
        "transfer", "Shipped weights with no retraining, as % of optimum; interleave is chosen anew for each", rows
    )


STUDIES: dict[str, Study] = {
    "schemes": schemes,
    "samples": samples,
    "learning-rate": learning_rate,
    "depth": depth,
    "width": width,
    "activation": activation,
    "over-time": over_time,
    "transfer": transfer,
}
