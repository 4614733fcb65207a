"""How good, and how fast, the references are. Each slot of a task is the first of a test episode."""

import time
from typing import Any

import numpy as np

from noma_agents import load
from noma_agents.clustering import optimum as clustering_optimum
from noma_agents.multicell.agent import IN_WATTS
from noma_agents.multicell.solvers import Optimum, upper_bound
from noma_agents.multicell.solvers.alternating import Search
from noma_bench import protocol
from noma_bench.experiments.lab import Lab, Study
from noma_envs import clustering, make_config, multicell
from noma_envs.config import TaskConfig
from noma_envs.multicell import MultiCellConfig


def _played(agent: str, config: TaskConfig, observations: np.ndarray) -> tuple[Any, str]:
    """An agent's actions, one `predict` a slot, and the mean milliseconds of CPU time."""
    policy = load(agent, config)
    policy.predict(observations[0])
    began = time.process_time()
    actions = [policy.predict(observation)[0] for observation in observations]
    return actions, f"{1e3 * (time.process_time() - began) / len(observations):.3f}"


def _percent(part: np.ndarray, whole: np.ndarray) -> str:
    return f"{100 * part.mean() / whole.mean():.2f}"


def multi_cell(lab: Lab) -> None:
    rows = []
    networks: tuple[dict[str, Any], ...] = ({}, {"users": (2, 3, 5)}, {"max_power_w": 0.05}, {"objective": "sum_rate"})
    for keywords in networks[: 1 if lab.quick else None]:
        config = make_config("NOMA-MultiCell-v0", **IN_WATTS, **keywords)
        observations = protocol.start(config, "test", lab.episodes).observe()
        gains, solver = config.gains_from_observations(observations), Optimum(config)
        pairs, _, rewards = solver.solve(gains)
        allocated = multicell.evaluate(gains, pairs, multicell.dinkelbach(gains, pairs, config), config).reward
        actions, alternating_ms = _played("alternating", config, observations)
        joint = {key: [action[key] for action in actions] for key in actions[0]}
        pairs, power_w = config.controls.decode(joint, (len(gains),))
        alternating = multicell.evaluate(gains, pairs, power_w, config).reward
        rows.append(
            {
                "network": ", ".join(f"{key}={value}" for key, value in keywords.items()) or "default",
                "reference": "optimum" if solver.exact else "best known",
                "its ms": _played("optimum", config, observations)[1],
                "upper bound %": _percent(upper_bound(gains, config), rewards),
                "its pairs under the default allocator %": _percent(allocated, rewards),
                "alternating %": _percent(alternating, rewards),
                "alternating ms": alternating_ms,
            }
        )
    lab.table("multicell", f"Multi-cell solvers on {lab.episodes} slots, as % of the reference's mean", rows)


def rayleigh_links(links: int, networks: int, seed: int) -> tuple[MultiCellConfig, np.ndarray]:
    """A config and gains with one user a link, unit-mean Rayleigh gains between all, and 20 dB of budget over noise."""
    keywords = {"users": 1, "subchannels": 1, "access": "oma", "objective": "sum_rate", "max_power_w": 1.0}
    config = make_config("NOMA-MultiCell-v0", cells=links, **keywords, **IN_WATTS)
    fading = np.random.default_rng(seed).exponential(size=(networks, *config.gain_shape))
    return config, config.checked_gains(100 * config.noise_w * fading)


def search(lab: Lab) -> None:
    """The longer search has starts of its own, and counts as the reference where that finds more."""
    rows = []
    for networks, effort in ((2, 2),) if lab.quick else ((36, 1000), (500, 20)):
        config, gains = rayleigh_links(20, networks, seed=effort)
        solver = Optimum(config)
        solver.solve(gains[:1])
        began = time.process_time()
        rewards = solver.solve(gains).rewards
        solver_ms = 1e3 * (time.process_time() - began) / networks
        longer = np.maximum(Search.thorough(config, effort, seed=1)(gains).rewards, rewards)
        rows.append(
            {
                "times as long": str(effort),
                "networks": str(networks),
                "best known %": _percent(rewards, longer),
                "its worst network %": f"{100 * (rewards / longer).min():.2f}",
                "networks short by over 0.01%": str((rewards < 0.9999 * longer).sum()),
                "its ms": f"{solver_ms:.3f}",
                "alternating %": _percent(Search.quick(config)(gains).rewards, longer),
            }
        )
    lab.table("search", "The multi-start search on 20 Rayleigh links, as % of a longer search's mean sum rate", rows)


def single_cell(lab: Lab) -> None:
    rows = []
    for task in ("NOMA-Clustering-v0", "NOMA-ClusteringSelective-v0"):
        for users, slots in ((6, 2),) if lab.quick else ((12, 100), (16, 20), (18, 20), (24, 20)):
            config = make_config(task, users=users)
            observations = protocol.start(config, "test", slots).observe()
            gains, owners = clustering.read_observations(observations, config)
            (best, best_ms), (local, local_ms) = (
                _played(one, config, observations) for one in ("optimum", "local-search")
            )
            rewards, local_rewards = (clustering.evaluate(gains, owners, one, config).reward for one in (best, local))
            rows.append(
                {
                    "task": task,
                    "users": str(users),
                    "slots": str(slots),
                    "reference": "optimum" if load("optimum", config).exact else "best known",
                    "its ms": best_ms,
                    "upper bound %": _percent(clustering_optimum.upper_bound(gains, owners, config), rewards),
                    "local-search %": _percent(local_rewards, rewards),
                    "local-search ms": local_ms,
                }
            )
    lab.table("clustering", "Clustering solvers, as % of the reference's mean", rows)


STUDIES: dict[str, Study] = {"multicell": multi_cell, "search": search, "clustering": single_cell}
