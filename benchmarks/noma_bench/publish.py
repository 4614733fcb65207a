"""For maintainers: `python -m noma_bench.publish FOLDER` recomputes what is missing in FOLDER, then replaces the
committed results and the shipped weights. Each learner ships the seed with the best validation reward. Results
that the examples saved in FOLDER/TASK/external are committed too."""

import shutil
from pathlib import Path

import tyro

from noma_agents.weights import SHIPPED
from noma_bench.executors import Workers
from noma_bench.jobs import Job, finish, raise_failures
from noma_bench.lineup import lineup, other_sizes
from noma_bench.results import COMMITTED
from noma_envs import TASKS
from noma_envs.tasks import departures


def publish(folder: Path, /, tasks: tuple[str, ...] = tuple(TASKS), agents: tuple[str, ...] = ()) -> None:
    for task in tasks:
        jobs = lineup(task, folder / task, agents) + other_sizes(task, folder / task)
        raise_failures(finish(jobs, Workers()))
        for target in (COMMITTED / task, SHIPPED / task):
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir(parents=True)
        for path in (folder / task / "external").glob("*.json"):
            shutil.copy(path, COMMITTED / task)
        rivals: dict[str, list[Job]] = {}
        for job in jobs:
            shutil.copy(job.path, COMMITTED / task)
            changed = "".join(f"-{key}{value}" for key, value in departures(task, job.result().problem).items())
            if job.run:
                rivals.setdefault(job.agent + changed, []).append(job)
        for name, seeds in rivals.items():
            shutil.copy(max(seeds, key=_validation_reward).weights_path, SHIPPED / task / f"{name}.safetensors")


def _validation_reward(job: Job) -> float:
    return max(reward for _, reward in (job.result().training or {})["curve"][1:])


if __name__ == "__main__":
    tyro.cli(publish)
