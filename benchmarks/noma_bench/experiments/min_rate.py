"""The tasks with a minimum rate: what it costs under NOMA and OMA, how good the reference is, and their constants."""

import itertools
from typing import Any

import numpy as np

from noma_agents.agent import Agent
from noma_agents.min_rate.rules import FractionalPower
from noma_agents.min_rate.solvers import Optimum
from noma_agents.multicell.agent import IN_WATTS
from noma_bench import metrics, protocol
from noma_bench.experiments.grid_search import grid_search
from noma_bench.experiments.lab import Lab, Lines, Study
from noma_envs import make_config
from noma_envs.multicell import MultiCellConfig, evaluate_plan

TASKS = {"downlink": "NOMA-MultiCellQoS-v0", "uplink": "NOMA-Uplink-v0"}
SMALL_NETWORKS = (  # each with the number of levels in its grid
    ({"cells": 2, "users": 4, "subchannels": 2}, 7),
    ({"cells": 1, "users": 6, "subchannels": 2, "places": 3}, 12),
    ({"cells": 2, "users": 3, "subchannels": 1, "places": 3}, 5),
)
_SCHEMES: dict[str, dict[str, Any]] = {  # all in the same band, and with each user on one subchannel
    "OMA": {"access": "oma"},
    "NOMA, 2 places": {},
    "NOMA, 3 places": {"places": 3, "subchannels": 2, "subchannel_hz": 270e3},
}


def _one_slot(task: str, **keywords: Any) -> MultiCellConfig:
    """Episodes of one slot have the most variety for their cost."""
    return make_config(task, episode_length=1, **IN_WATTS, **keywords)


def _measured(lab: Lab, agent: Agent, split: str, slots: int) -> dict[str, np.ndarray]:
    return metrics.measure(protocol.tally(agent, agent.config, split, 2 if lab.quick else slots), agent.config)


def trade_off(lab: Lab) -> None:
    """The reference on the first slot of each test episode, under the task's own penalty."""
    rates_kbps, shown = lab.some((50, 100, 200, 300, 400, 600)), ("reward", "mbit_per_j", "outage_percent")
    for direction, task in TASKS.items():
        means: dict[str, dict[str, list[float]]] = {key: {scheme: [] for scheme in _SCHEMES} for key in shown}
        rows = []
        for rate_kbps, (scheme, keywords) in itertools.product(rates_kbps, _SCHEMES.items()):
            measured = _measured(lab, Optimum(_one_slot(task, min_rate_bps=1e3 * rate_kbps, **keywords)), "test", 100)
            rows.append({"minimum kbit/s": str(rate_kbps), "scheme": scheme})
            for key in shown:
                means[key][scheme].append(measured[key].mean())
                rows[-1][metrics.USUAL[key][0]] = f"{measured[key].mean():.3f}"
        labels = {"mbit_per_j": "energy efficiency (Mbit/J)", "outage_percent": "users in outage (%)"}
        panels: dict[str, Lines] = {
            label: {scheme: (rates_kbps, values) for scheme, values in means[key].items()}
            for key, label in labels.items()
        }
        lab.table(direction, f"The reference on {task}", rows)
        lab.plot(direction, f"The reference on {task}", "minimum rate (kbit/s)", panels)


def against_grid(config: MultiCellConfig, slots: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The rewards `[slots]` that the environment pays `optimum`, and those of the grid search's plans."""
    gains = config.gains_from_observations(protocol.start(config, "test", slots).observe())
    members, watts = map(np.stack, zip(*(grid_search(one, config, levels, zooms=10) for one in gains)))
    paid = protocol.tally(Optimum(config), config, "test", slots).rewards[:, 0]
    return paid, evaluate_plan(gains, members, watts, config).reward


def reference(lab: Lab) -> None:
    """`optimum` against a grid search on small networks, and against a longer search of its own on the tasks."""
    rows, slots = [], 2 if lab.quick else 50
    for task in TASKS.values():
        compared = {
            (", ".join(f"{key}={value}" for key, value in keywords.items()), "grid search"): against_grid(
                _one_slot(task, **keywords), slots, levels
            )
            for keywords, levels in SMALL_NETWORKS
        }
        config, effort = _one_slot(task), 2 if lab.quick else 20
        ours, longer = (_measured(lab, Optimum(config, *how), "test", slots)["reward"] for how in ((), (effort, 1)))
        compared["the default", f"the better of it and a search {effort} times as long"] = (
            ours,
            np.maximum(ours, longer),
        )
        for (network, rival), (ours, theirs) in compared.items():
            figures = {
                "optimum's reward": f"{ours.mean():.4f}",
                "their reward": f"{theirs.mean():.4f}",
                "%": f"{100 * ours.mean() / theirs.mean():.2f}",
                "worst slot's shortfall": f"{(theirs - ours).max():.4f}",
            }
            rows.append({"task": task, "network": network, "against": rival} | figures)
    lab.table("reference", f"The reference on {slots} slots of each network", rows)


def calibration(lab: Lab) -> None:
    """The tasks' constants are the pair that is nearest to the middle of 1 to 5% of users in outage, on both."""
    rows = []
    for rate_kbps, penalty in lab.some(list(itertools.product((100, 200, 300), (0.5, 1.0)))):
        rows.append({"minimum kbit/s": str(rate_kbps), "penalty": f"{penalty:g}"})
        for direction, task in TASKS.items():
            agent = Optimum(_one_slot(task, min_rate_bps=1e3 * rate_kbps, min_rate_penalty=penalty))
            rows[-1][f"{direction} outage %"] = (
                f"{_measured(lab, agent, 'validation', 100)['outage_percent'].mean():.2f}"
            )
    lab.table("calibration", "The reference's outage on validation slots", rows)


def power_control(lab: Lab) -> None:
    """The constants of `fractional-power` in the uplink."""
    agent, rows = FractionalPower(_one_slot(TASKS["uplink"])), []
    for agent.compensation in lab.some((0.2, 0.4, 0.6, 0.8, 1.0)):
        rows.append({"compensation": f"{agent.compensation:g}"})
        for agent.edge_snr_db in lab.some((-40, -20, -10, 0, 10, 20, 40)):
            rows[-1][f"{agent.edge_snr_db} dB"] = f"{_measured(lab, agent, 'validation', 1000)['reward'].mean():.3f}"
    lab.table("power-control", "The reward of fractional power control on validation slots, by the edge's SNR", rows)


STUDIES: dict[str, Study] = {
    "trade-off": trade_off,
    "reference": reference,
    "calibration": calibration,
    "power-control": power_control,
}
