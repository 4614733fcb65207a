"""Step rates, as multiples of `gym.make("CartPole-v1")`'s in the same run. Resets are included."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import gymnasium

import noma_envs
from noma_bench.speed import steppers
from noma_bench.speed.timing import Stepper, measure
from noma_bench.tables import Table

MULTICELL, CLUSTERING = "NOMA-MultiCell-v0", "NOMA-Clustering-v0"
BATCH = 1024
_MOST_GAINS = 2**22  # in a batch, so that a large network gets a smaller one

_OPTIONS: list[tuple[str, dict[str, Any]]] = [
    *((MULTICELL, {"power": power}) for power in ("equal", "ulnn")),
    *((MULTICELL, {"power": power, "places": 3}) for power in ("equal", "dinkelbach")),
    *((MULTICELL, {"power": power, "direction": "uplink"}) for power in ("equal", "dinkelbach")),
    *((MULTICELL, {"power": power, "rate_model": "mcs"}) for power in ("equal", "dinkelbach")),
    *((MULTICELL, {"power": "agent", "action_format": one}) for one in ("dict", "box", "discrete")),
    *((MULTICELL, {"reward": one}) for one in ("cell", "difference", "over_greedy")),
    (MULTICELL, {"power": "agent", "split": "agent"}),
    (MULTICELL, {"objective": "sum_rate"}),
    (MULTICELL, {"fading_correlation": 0.9}),
    (MULTICELL, {"csi_delay": 2, "csi_error_db": 3}),
    (MULTICELL, {"split": "weighted", "sic_residual": 0.01}),
    (MULTICELL, {"min_rate_bps": 1e5, "min_rate_penalty": 0.1}),
    (MULTICELL, {"access": "oma"}),
    (MULTICELL, {"observation": "local"}),
    (MULTICELL, {"users": (2, 4, 6)}),
    (MULTICELL, {"cells": 1, "subchannels": 1, "users": 2}),
    (MULTICELL, {"cells": 7, "subchannels": 6, "users": 5}),
    (CLUSTERING, {"users": 2, "subcarriers": 2}),
    (CLUSTERING, {"users": 32, "subcarriers": 128}),
]


def steps(seconds: float) -> Table:
    """Every task through the three main faces, beside the ceilings and, where it is installed, mobile-env."""
    cartpole = steppers.single(gymnasium.make("CartPole-v1"))
    rows = []
    for group, label, stepper in _main_cases():
        rate, ratio = measure(stepper, cartpole, seconds)
        rows.append((group, {"case": label, "slots a second": f"{rate:,.0f}", "x CartPole-v1": f"{ratio:.3g}"}))
    return Table("Step rates on one core", rows)


def _main_cases() -> Iterator[tuple[str, str, Stepper]]:
    for task in noma_envs.TASKS:
        for face in ("single", "parallel", _fitted(task, BATCH)):
            yield task, _label(face), steppers.of(task, face)
        if task == MULTICELL:
            yield task, f"{_label(BATCH)}, power=equal", steppers.of(task, BATCH, power="equal")
            yield task, f"ceiling: the fading of {BATCH} alone", steppers.fading(task, BATCH)
    if find_spec("mobile_env"):
        env = gymnasium.make("mobile_env:mobile-medium-central-v0")
        yield "mobile-env", "mobile-medium-central-v0", steppers.single(env)


def options(seconds: float) -> Table:
    """Each case takes turns with the default task through the same face."""
    rows = []
    for face in ("single", "parallel", "aec", 1, 64, 4096):
        default = steppers.of(MULTICELL, face)
        for task, keywords in [(task, {}) for task in noma_envs.TASKS] + _OPTIONS:
            if isinstance(face, int) and _fitted(task, face) < face:
                continue
            rate, ratio = measure(steppers.of(task, face, **keywords), default, seconds)
            cells = {"task": task, "keywords": _words(keywords), "slots a second": f"{rate:,.0f}"}
            rows.append((_label(face), cells | {"x the default's time": f"{1 / ratio:.2f}"}))
    return Table("Tasks and options on one core", rows)


def threads(seconds: float) -> Table:
    rows = []
    for task in noma_envs.TASKS:
        for batch in sorted({_fitted(task, one) for one in (64, BATCH, 4096)}):
            rate, ratio = measure(steppers.of(task, batch, threads=2), steppers.of(task, batch), seconds)
            rows.append(
                (task, {"case": _label(batch), "slots a second": f"{rate:,.0f}", "x one thread": f"{ratio:.2f}"})
            )
    return Table("A second core: threads=2", rows)


def _fitted(task: str, batch: int) -> int:
    gains = math.prod(noma_envs.make_config(task).gain_shape)
    return min(batch, 2 ** max(int(math.log2(_MOST_GAINS / gains)), 0))


def _label(face: str | int) -> str:
    return f"vector of {face}" if isinstance(face, int) else face


def _words(keywords: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in keywords.items())
