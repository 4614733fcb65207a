"""Each leaderboard entry's decision time and, if it learns, its training rate."""

import time
from typing import Any

from noma_agents.catalogue import find, is_learner
from noma_bench import protocol
from noma_bench.entries import resolve
from noma_bench.lineup import ENTRIES
from noma_bench.runs import Run
from noma_bench.tables import Table


def agents(tasks: tuple[str, ...]) -> Table:
    rows = []
    for task in tasks:
        for name in ENTRIES.get(task, ("uniform",)):
            entry = resolve(name, task, {})
            cells = {"agent": name, "decision ms": f"{1e3 * protocol.decision_seconds(entry.policy, entry.config):.3f}"}
            if is_learner(find(name, entry.config)):
                cells["training slots a second"] = f"{_training_rate(Run.plan(name, task)):,.0f}"
            rows.append((task, cells))
    return Table("Agents on one core", rows)


def _training_rate(run: Run) -> float:
    """Of the second round, if there is one: the first also compiles kernels, fills pools and makes labels."""
    learner: Any = run.kind(run.config, run.settings)
    for index in range(min(2, run.settings.rounds)):
        began = time.process_time()
        learner.train_round(index)
    return run.settings.slots / run.settings.rounds / (time.process_time() - began)
