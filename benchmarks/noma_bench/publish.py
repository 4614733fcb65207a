"""For maintainers: `python -m noma_bench.publish FOLDER` recomputes what is missing in FOLDER, then replaces those
entries' committed results and shipped weights. Each learner ships the seed with the best validation reward. Results
that the examples saved in FOLDER/TASK/external are committed too. Run it on an idle machine: it ends by timing all of
the task's entries, so that their decision times compare."""

import dataclasses
import shutil
from pathlib import Path

import torch
import tyro

from noma_agents.storage import digest, write_atomically
from noma_agents.weights import SHIPPED
from noma_bench import protocol
from noma_bench.entries import resolve
from noma_bench.executors import Workers
from noma_bench.jobs import Job, finish, raise_failures
from noma_bench.lineup import ENTRIES, lineup, other_sizes
from noma_bench.results import COMMITTED, Result
from noma_envs import TASKS
from noma_envs.tasks import departures


def publish(folder: Path, /, tasks: tuple[str, ...] = tuple(TASKS), agents: tuple[str, ...] = ()) -> None:
    for task in tasks:
        sizes = [job for job in other_sizes(task, folder / task) if not agents or job.agent in agents]
        jobs = lineup(task, folder / task, agents) + sizes
        raise_failures(finish(jobs, Workers()))
        _commit([job.path for job in jobs] + sorted((folder / task / "external").glob("*.json")), COMMITTED / task)
        (SHIPPED / task).mkdir(exist_ok=True)
        rivals: dict[str, list[Job]] = {}
        for job in jobs:
            changed = "".join(f"-{key}{value}" for key, value in departures(task, job.result().problem).items())
            if job.run:
                rivals.setdefault(job.agent + changed, []).append(job)
        for name, seeds in rivals.items():
            shutil.copy(max(seeds, key=_validation_reward).weights_path, SHIPPED / task / f"{name}.safetensors")
        _time_decisions(task)


def _commit(paths: list[Path], target: Path) -> None:
    replaced = {_entry(Result.load(path)) for path in paths}
    target.mkdir(exist_ok=True)
    for old in [path for path in target.glob("*.json") if _entry(Result.load(path)) in replaced]:
        old.unlink()
    for path in paths:
        shutil.copy(path, target)


def _time_decisions(task: str) -> None:
    torch.set_num_threads(1)
    seconds: dict[tuple[str, str], float] = {}
    for path in sorted((COMMITTED / task).glob("*.json")):
        result = Result.load(path)
        if result.name in ENTRIES[task]:
            if (key := _entry(result)) not in seconds:
                entry = resolve(result.name, task, result.problem)
                seconds[key] = protocol.decision_seconds(entry.policy, entry.config)
            write_atomically(path, dataclasses.replace(result, decision_s=seconds[key]).encode())


def _entry(result: Result) -> tuple[str, str]:
    return result.name, digest(result.problem)


def _validation_reward(job: Job) -> float:
    return max(reward for _, reward in (job.result().training or {})["curve"][1:])


if __name__ == "__main__":
    tyro.cli(publish)
