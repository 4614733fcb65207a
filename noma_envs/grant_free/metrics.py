"""What the grant-free leaderboard shows."""

from typing import Any

import numpy as np

from noma_envs.part import Network
from noma_envs.scoring import Metric, Scoring, Tally, Twin, ratios


def _per(tally: Tally, key: str, *others: str) -> np.ndarray:
    """`[E]`: all devices' total of one entry of `info` over that of others."""
    return ratios(tally.totals[key].sum(axis=1), np.sum([tally.totals[one] for one in others], axis=(0, 2)))


def delivered_percent(tally: Tally, config: Network) -> np.ndarray:
    return 100 * _per(tally, "delivered", "arrived")


def failed_percent(tally: Tally, config: Network) -> np.ndarray:
    """Of the transmissions."""
    return 100 * _per(tally, "failed", "failed", "delivered")


def delay_ms(tally: Tally, config: Network) -> np.ndarray:
    return 1e3 * config.slot_s * _per(tally, "delay_slots", "delivered")


def energy_uj(tally: Tally, config: Network) -> np.ndarray:
    """What is transmitted for each packet that is delivered."""
    return 1e6 * config.slot_s * _per(tally, "transmit_w", "delivered")


def _one_level(config: Network) -> dict[str, Any]:
    levels_db = config.keywords["levels_db"]
    return {"levels": 1} if levels_db is None else {"levels_db": levels_db[:1]}


SCORING = Scoring(
    metrics=(
        Metric("delivered_percent", "delivered %", delivered_percent, 1),
        Metric("failed_percent", "failed sends %", failed_percent, 1),
        Metric("delay_ms", "delay ms", delay_ms),
        Metric("energy_uj", "µJ a packet", energy_uj, 1),
    ),
    without=(
        "mbit_per_j", "sum_rate_mbps", "rate_p5_kbps", "jain", "starved_percent", "power_w", "energy_mj",
        "drop_percent",
    ),
    score="delivered_percent",
    twins=(Twin("OMA twin", "genie", _one_level),),
    sampled=True,
)  # fmt: skip
