from pathlib import Path
from typing import Literal

from noma_bench.commands import output
from noma_bench.commands.values import task_id
from noma_envs import TASKS, checks


def run(
    table: Literal["steps", "options", "threads", "networks", "agents", "adapters", "start"] = "steps",
    /,
    seconds: float = 1.5,
    task: str | None = None,
    out: Path | None = None,
) -> None:
    """Measure speed. Environments get random actions, and resets are included.

    Args:
        table: steps: every task against CartPole-v1. options: every face, allocator and action format, and other sizes.
            threads: a second core. networks: what movement and more cells cost. agents: decision times and
            training rates. adapters: ours for SB3 and TorchRL against
            the stock routes, which needs the `dev` extra. start: from a cold process to the first step.
        seconds: For each row of step rates, half of them spent on its yardstick.
        task: For the agents' table. By default, all.
        out: Where to save the table, as Markdown, CSV and LaTeX.
    """
    from noma_bench.speed import adapters, agents, networks, start, steps

    checks.number("seconds", seconds, 1e-3)
    task = task and task_id(task)
    if task and table != "agents":
        raise ValueError("--task is for `noma speed agents`")
    if table == "agents":
        measured = agents.agents((task,) if task else tuple(TASKS))
    elif table == "start":
        measured = start.start()
    else:
        measured = getattr({"adapters": adapters, "networks": networks}.get(table, steps), table)(seconds)
    measured.show()
    if out:
        measured.save(output.stem(out, output.TABLE_SUFFIXES, table))
