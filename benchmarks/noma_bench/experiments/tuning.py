"""What is behind the defaults, all on validation episodes: six runs for MDRL-UL and each rival, and the schedulers."""

from typing import Any

import numpy as np

from noma_agents.catalogue import agents_for, find
from noma_bench import protocol
from noma_bench.experiments.grant_free import grant_free_rules
from noma_bench.experiments.lab import Lab, Study
from noma_envs import make_config
from noma_envs.config import TaskConfig

_HIGH, _LOW = (1e-3, 3e-3, 1e-2), (3e-4, 1e-3, 3e-3)
GRID = {
    "mdrl-ul": ("pair_width", (32, 64), _HIGH),
    "sdrl-ul": ("pair_width", (64, 128), _HIGH),
    "dqn-ddpg": ("width", (64, 128), _LOW),
    "ddpg-ul": ("width", (64, 128), _LOW),
    "drla": ("width", (128, 256), _HIGH),
    "mdrla": ("width", (32, 64), _HIGH),
    "ppo": ("width", (64, 128), _LOW),
    "ippo": ("width", (64, 128), _LOW),
}


def grid(lab: Lab) -> None:
    points = []
    for agent, (width_key, widths, rates) in GRID.items():
        rate_keys = ("learning_rate",) if "ppo" in agent else ("pair_learning_rate", "power_learning_rate")
        for width, rate in lab.some([(width, rate) for width in widths for rate in rates]):
            settings = {"slots": 128_000, width_key: width} | dict.fromkeys(rate_keys, rate)
            label = f"width {width}, rate {rate:g}"
            points.append(lab.point(agent, label, agent, "NOMA-MultiCell-v0", None, settings, split="validation"))
    lab.compare("tuning", "Validation scores of seed 0 after 128,000 slots", "setting", points, plot=False)


def tune(kind: Any, config: TaskConfig, quick: bool = False) -> tuple[list[float], float]:
    """A classical scheduler's best parameters on validation, by Nelder and Mead's method, and its reward."""
    from scipy.optimize import minimize

    def loss(parameters: np.ndarray) -> float:
        return -protocol.play(kind(config, parameters.tolist()), config, "validation", 2 if quick else 64)[
            "reward"
        ].mean()

    start = np.array(kind.shipped_parameters(config))
    simplex = start + 0.6 * np.eye(len(start) + 1, len(start), -1)
    options = {"initial_simplex": simplex, "maxfev": 3 if quick else 8 * len(start), "xatol": 0.03, "fatol": 1.0}
    found = minimize(loss, start, method="Nelder-Mead", options=options)
    return found.x.round(2).tolist(), -found.fun


def schedulers(lab: Lab) -> None:
    """Each search starts from the shipped parameters, so it shows how much more there is to gain."""
    rows = []
    for task in ("NOMA-MultiCellFair-v0", "NOMA-MultiCellTraffic-v0"):
        config = make_config(task, **{"episode_length": 12} if lab.quick else {})
        for name in lab.some([name for name in agents_for(config) if hasattr(find(name, config), "tuned")]):
            kind = find(name, config)
            log = protocol.play(kind(config), config, "validation", 2 if lab.quick else 64)
            parameters, reward = tune(kind, config, lab.quick)
            shipped = {
                "shipped parameters": str(list(kind.shipped_parameters(config))),
                "reward": f"{log['reward'].mean():.4f}",
            }
            rows.append(
                {"task": task, "entry": name, **shipped, "best found": str(parameters), "its reward": f"{reward:.4f}"}
            )
    lab.table("schedulers", "The classical schedulers on 64 validation episodes", rows)


STUDIES: dict[str, Study] = {"grid": grid, "schedulers": schedulers, "grant-free": grant_free_rules}
