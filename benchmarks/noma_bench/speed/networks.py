"""What movement costs, and how a step's time and memory grow with the network."""

import math
import tracemalloc
from typing import Any

import noma_envs
from noma_bench.speed import steppers
from noma_bench.speed.steps import MULTICELL
from noma_bench.speed.timing import measure
from noma_bench.tables import Table

_URBAN: dict[str, Any] = {
    "users": 10, "subchannels": 8, "sectors": 3, "cell_shape": "hexagon", "wrap_around": True,
    "site_distance_m": 500, "min_distance_m": 35, "path_loss": "uma", "association": "strongest",
    "max_users": 24, "power": "agent", "action_format": "factored",
}  # fmt: skip
_MOVING = {"speed_m_s": 3}
_MOVEMENT: list[tuple[str, str | int, dict[str, Any]]] = [
    ("3 cells, 12 users", "single", {}),
    ("3 cells, 12 users", 256, {}),
    ("UMa, 21 cells, 210 users", "single", _URBAN | {"cells": 21}),
    ("UMa, 21 cells, 210 users", 16, _URBAN | {"cells": 21}),
    ("UMa, 57 cells, 570 users", "single", _URBAN | {"cells": 57}),
]


def networks(seconds: float) -> Table:
    """Each case takes turns with the one that it is compared with."""
    rows = []
    for label, face, keywords in _MOVEMENT:
        moving = steppers.of(MULTICELL, face, **keywords, **_MOVING)
        cells = {"case": label, "environments": str(1 if face == "single" else face)}
        for column, correlation in (("x static", 0.0), ("x static, correlated fading", 0.99)):
            static = steppers.of(MULTICELL, face, **keywords, fading_correlation=correlation)
            rate, ratio = measure(moving, static, seconds)
            cells |= {"slots a second": f"{rate:,.0f}", column: f"{1 / ratio:.2f}"}
        rows.append(("A step's time, with users at 3 m/s", cells))

    small = _URBAN | _MOVING | {"cells": 21}
    yardstick = steppers.of(MULTICELL, "single", **small)
    for keywords in (small, small | {"cells": 57}):
        gains = _gain_count(keywords)
        rate, ratio = measure(steppers.of(MULTICELL, "single", **keywords), yardstick, seconds)
        cells = {"case": f"UMa, {keywords['cells']} cells, {gains:,} gains", "ns a gain": f"{1e9 / rate / gains:.1f}"}
        cells["x the 21 cells' time a gain"] = f"{_gain_count(small) / gains / ratio:.2f}"
        rows.append(("Size, with users at 3 m/s", cells | {"bytes a gain": f"{_peak_bytes(keywords) / gains:.0f}"}))
    return Table("Movement and size on one core", rows)


def _gain_count(keywords: dict[str, Any]) -> int:
    return math.prod(noma_envs.make_config(MULTICELL, **keywords).gain_shape)


def _peak_bytes(keywords: dict[str, Any]) -> int:
    """The most that is allocated at once while an environment is made and plays an episode."""
    tracemalloc.start()
    try:
        steppers.of(MULTICELL, "single", **keywords)()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
