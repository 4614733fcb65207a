"""Two things timed in turns, so that their ratio survives a noisy machine."""

import time
from collections.abc import Callable

import numpy as np

Stepper = Callable[[], int]  # plays about an episode, and returns the number of slots

_TURNS, _SHORTEST_TURN_S = 15, 0.02


def measure(stepper: Stepper, yardstick: Stepper, seconds: float) -> tuple[float, float]:
    """Slots a second, and that over the yardstick's. Each figure is the median over the turns."""
    stepper(), yardstick()  # these compile, or load from the cache
    began = time.perf_counter()
    stepper(), yardstick()
    count = int(np.clip(seconds / max(time.perf_counter() - began, _SHORTEST_TURN_S), 1, _TURNS))
    turns = np.array([[_rate(one, seconds / count / 2) for one in (stepper, yardstick)] for _ in range(count)])
    return float(np.median(turns[:, 0])), float(np.median(turns[:, 0] / turns[:, 1]))


def _rate(stepper: Stepper, seconds: float) -> float:
    began = time.perf_counter()
    slots = stepper()
    while (elapsed := time.perf_counter() - began) < seconds:
        slots += stepper()
    return slots / elapsed
