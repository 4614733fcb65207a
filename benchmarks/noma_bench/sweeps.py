"""Agents over a grid of a task's keywords, with learners' settings chosen on validation."""

import dataclasses
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from noma_agents.storage import digest
from noma_bench.evaluation import evaluate
from noma_bench.executors import Files, Workers
from noma_bench.jobs import Job, finish
from noma_bench.results import Result

Values = dict[str, Any]  # by keyword or setting


def combinations(grid: dict[str, list[Any]]) -> list[Values]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


@dataclass(frozen=True)
class Retest:
    """Work that scores a finished job's weights on the problem and the episodes of `target`."""

    trained: Job
    target: Job
    weights: bytes = field(repr=False)  # a cluster's workers could not read our file

    @property
    def path(self) -> Path:
        return self.trained.path.with_name(f"{self.trained.path.stem}-on-{digest(self.target.path.name)}.json")

    def result(self) -> Result:
        return dataclasses.replace(Result.load(self.path), training=self.trained.result().training)

    def __call__(self, local: bool) -> Files:
        target = self.target
        keywords = dict(target.config.keywords)
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "weights.safetensors")).write_bytes(self.weights)
            result = evaluate(
                file, target.task, name=target.agent, episodes=target.episodes, kind=target.agent, **keywords
            )
        return {self.path: dataclasses.replace(result, source=target.agent).encode()}


@dataclass(frozen=True)
class Candidate:
    settings: Values  # those that are swept
    jobs: tuple[Job, ...]  # one for each seed

    @property
    def reward(self) -> float:
        return float(np.mean([job.result().rewards for job in self.jobs]))


@dataclass(frozen=True)
class Case:
    """One agent at one point of the grid.

    With a `target`, the candidates are scored on validation, where they trained, and only the best one meets the test
    episodes. Without, there is one candidate, and its jobs are the test.
    """

    agent: str
    keywords: Values  # those that are swept
    candidates: tuple[Candidate, ...]
    target: Job | None = None

    @property
    def jobs(self) -> list[Job]:
        return [job for candidate in self.candidates for job in candidate.jobs]

    @property
    def chosen(self) -> Candidate:
        return max(self.candidates, key=lambda candidate: candidate.reward)


def tested(cases: Sequence[Case], workers: Workers) -> tuple[list[tuple[Case, tuple[Job | Retest, ...]]], list[str]]:
    """Run what is not done yet. Returns each finished case with its seeds' tests, and a line for each failure."""
    failures = finish([job for case in cases for job in case.jobs], workers)
    weights = cache(Path.read_bytes)
    tests: list[tuple[Case, tuple[Job | Retest, ...]]] = []
    for case in (case for case in cases if are_done(case.jobs)):
        jobs, target = case.chosen.jobs, case.target
        tests.append((case, tuple(Retest(job, target, weights(job.weights_path)) for job in jobs) if target else jobs))
    failed = workers.finish([one for _, seeds in tests for one in seeds])
    failures += [f"{path.stem}: {message}" for path, message in failed.items()]
    return [(case, seeds) for case, seeds in tests if are_done(seeds)], failures


def are_done(work: Iterable[Job | Retest]) -> bool:
    return all(one.path.exists() for one in work)
