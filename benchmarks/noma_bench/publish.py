"""For maintainers: `python -m noma_bench.publish` replaces committed results and shipped weights."""

import dataclasses
from pathlib import Path

import torch
import tyro

from noma_agents.catalogue import canonical
from noma_agents.storage import SHIPPED, digest, write_atomically
from noma_bench import protocol
from noma_bench.entries import resolve
from noma_bench.evaluation import evaluate
from noma_bench.executors import Workers
from noma_bench.jobs import Job, finish, raise_failures
from noma_bench.lineup import ENTRIES, SEEDS, lineup, other_sizes, twins
from noma_bench.results import COMMITTED, Result, committed
from noma_envs import checks
from noma_envs.tasks import departures

TIMING_S = 3.0  # for each entry


def publish(
    folder: Path | None = None,
    /,
    tasks: tuple[str, ...] = tuple(ENTRIES),
    agents: tuple[str, ...] = (),
    seeds: int = SEEDS,
    slots: int | None = None,
    rescore: bool = False,
    retime: bool = False,
) -> None:
    """Replace committed results and shipped weights. Only `--retime` changes a published decision time.

    Args:
        folder: Train and score what is missing here, and commit it. Each learner ships the seed with the best
            validation reward. Results that the examples saved in FOLDER/TASK/external are committed too.
        agents: Only these.
        seeds: For each learner.
        slots: Each learner's budget, in place of its own.
        rescore: Play the entries that do not learn, and the shipped weights, again. Nothing is trained, and the results
            of seeds that do not ship stay.
        retime: Time all of each task's entries in one run, so that they compare. This needs an idle machine.
    """
    if not (folder or rescore or retime):
        raise ValueError("name a folder to train in, or pass --rescore or --retime")
    agents = tuple(map(canonical, agents))
    for task in tasks:
        checks.choice("task", task, ENTRIES)
    for agent in agents:
        checks.choice("agent", agent, {name for task in tasks for name in ENTRIES[task]})
    for task in tasks:
        own = tuple(name for name in ENTRIES[task] if not agents or name in agents)
        if folder and own:
            _train(
                task, folder / task, own, checks.integer("seeds", seeds, 1), {} if slots is None else {"slots": slots}
            )
        if rescore:
            _rescore(task, own)
        if retime:
            _time_decisions(task)


def _train(task: str, folder: Path, agents: tuple[str, ...], seeds: int, settings: dict[str, int]) -> None:
    have = {result.name for result in committed(task)}  # an anchor that is not named is scored only if missing
    jobs = lineup(task, folder, agents, seeds, settings=settings)
    jobs = [job for job in jobs if job.agent in agents or job.agent not in have]
    jobs += twins(task, folder, agents) + [job for job in other_sizes(task, folder) if job.agent in agents]
    raise_failures(finish(jobs, Workers()))
    rivals: dict[str, list[Job]] = {}
    for job in jobs:
        changed = "".join(f"-{key}{value}" for key, value in departures(task, job.result().problem).items())
        if job.run:
            rivals.setdefault(job.agent + changed, []).append(job)
    best = {name: max(runs, key=_validation_reward).weights_path.read_bytes() for name, runs in rivals.items()}
    _commit([job.path for job in jobs] + sorted((folder / "external").glob("*.json")), COMMITTED / task)
    for name, content in best.items():
        write_atomically(SHIPPED / task / f"{name}.safetensors", content)


def _commit(paths: list[Path], target: Path) -> None:
    """An entry's old results go only once all the new ones are in place."""
    new = {target / path.name: Result.load(path) for path in paths}
    old = {path: Result.load(path) for path in target.glob("*.json")}
    seconds = {_entry(result): result.decision_s for result in old.values()}
    for path, result in new.items():
        timed = dataclasses.replace(result, decision_s=seconds.get(_entry(result), result.decision_s))
        write_atomically(path, timed.encode())
    replaced = {_entry(result) for result in new.values()}
    for path, result in old.items():
        if path not in new and _entry(result) in replaced:
            path.unlink()


def _rescore(task: str, agents: tuple[str, ...]) -> None:
    shipped = {digest(path.read_bytes()): path for path in (SHIPPED / task).glob("*.safetensors")}
    for path in sorted((COMMITTED / task).glob("*.json")):
        old = Result.load(path)
        if old.name not in agents or (old.weights and old.weights not in shipped):
            continue
        source = shipped[old.weights] if old.weights else old.name
        new = evaluate(source, task, name=old.name, episodes=len(old.rewards), **old.problem)
        kept = dataclasses.replace(new, source=old.name, decision_s=old.decision_s, training=old.training)
        write_atomically(path, kept.encode())
        print(f"{task}/{path.name}: mean reward {old.rewards.mean():.5g} -> {new.rewards.mean():.5g}")


def _time_decisions(task: str) -> None:
    torch.set_num_threads(1)
    seconds: dict[tuple[str, str], float] = {}
    for path in sorted((COMMITTED / task).glob("*.json")):
        result = Result.load(path)
        if result.name in ENTRIES[task]:
            if (key := _entry(result)) not in seconds:
                entry = resolve(result.name, task, result.problem)
                seconds[key] = protocol.decision_seconds(entry.policy, entry.config, TIMING_S)
            write_atomically(path, dataclasses.replace(result, decision_s=seconds[key]).encode())


def _entry(result: Result) -> tuple[str, str]:
    return result.name, digest(result.problem)


def _validation_reward(job: Job) -> float:
    return max(reward for _, reward in (job.result().training or {})["curve"][1:])


if __name__ == "__main__":
    tyro.cli(publish)
