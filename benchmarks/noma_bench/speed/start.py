"""From a cold process to its first result."""

import os
import subprocess
import sys
import tempfile
import time

import noma_envs
from noma_bench.tables import Table

_FIRST_STEP = "import gymnasium as gym; e = gym.make('noma_envs:{}'); e.reset(); e.step(e.action_space.sample())"


def start() -> Table:
    commands: dict[str, tuple[str, ...]] = {
        f"the first step of {task}": ("-c", _FIRST_STEP.format(task)) for task in noma_envs.TASKS
    }
    commands["noma --help"] = ("-m", "noma_bench", "--help")
    rows = []
    for label, arguments in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (_seconds(arguments, cache) for _ in range(4))
        rows.append(("", {"case": label, "first time s": f"{first:.2f}", "cached s": f"{sorted(later)[1]:.2f}"}))
    return Table("Start-up", rows)


def _seconds(arguments: tuple[str, ...], cache: str) -> float:
    began = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, env=environment)
    return time.perf_counter() - began
