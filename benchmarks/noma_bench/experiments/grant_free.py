"""The constants of the grant-free rules, each chosen on validation episodes from a full grid."""

import itertools
from typing import Any

from noma_agents.catalogue import find
from noma_bench import protocol
from noma_bench.experiments.lab import Lab
from noma_envs import make_config

EPISODES = 64
GRIDS: dict[str, dict[str, tuple[float, ...]]] = {
    "aloha": {"probability": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)},
    "reservation": {
        "probability": (0.3, 0.5, 0.7),
        "idles": (0, 1, 2),
        "misses": (0, 1, 2, 3, 4),
        "quiet_slots": (1, 2, 3),
    },
}


def delivered_percent(policy: Any, episodes: int) -> float:
    log = protocol.play(policy, policy.config, "validation", episodes)
    return float(100 * (log["delivered"].sum(axis=(1, 2)) / log["arrived"].sum(axis=(1, 2)).clip(1)).mean())


def grant_free_rules(lab: Lab) -> None:
    config, rows = make_config("NOMA-GrantFree-v0", **{"episode_length": 12} if lab.quick else {}), []
    for name, grid in GRIDS.items():
        kind, points = find(name, config), [dict(zip(grid, values)) for values in itertools.product(*grid.values())]
        scores = [delivered_percent(kind(config, **point), 2 if lab.quick else EPISODES) for point in lab.some(points)]
        shipped = {key: getattr(kind(config), key) for key in grid}
        for score, point in sorted(zip(scores, points), key=lambda pair: -pair[0])[:5]:
            constants = ", ".join(f"{key}={value}" for key, value in point.items())
            rows.append(
                {
                    "entry": name,
                    "constants": constants,
                    "delivered %": f"{score:.1f}",
                    "shipped": "yes" * (point == shipped),
                }
            )
    lab.table("grant-free", f"The five best constants of each grant-free rule, on {EPISODES} validation episodes", rows)
