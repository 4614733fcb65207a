"""A job scores one agent on one problem, after training it if it learns."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from noma_agents.catalogue import canonical, find, is_learner
from noma_agents.sources import files_digest, source_digest
from noma_agents.storage import SHIPPED, digest
from noma_bench import protocol, traces
from noma_bench.entries import code_version, config_for, problem_config, resolve
from noma_bench.executors import Workers
from noma_bench.results import Result
from noma_bench.runs import Run
from noma_envs.config import TaskConfig
from noma_envs.identity import identify
from noma_envs.tasks import departures, task_id


@dataclass(frozen=True)
class Job:
    folder: Path
    agent: str
    task: str
    config: TaskConfig
    run: Run | None  # None for an agent that needs no training, or that plays its shipped weights
    episodes: int
    split: str
    device: str

    @classmethod
    def plan(
        cls,
        folder: Path,
        agent: str,
        task: str,
        keywords: dict[str, Any] | None = None,
        settings: dict[str, Any] | None = None,
        seed: int = 0,
        *,
        preset: str = "default",
        shipped: bool = False,
        episodes: int | None = None,
        split: str = "test",
        device: str = "cpu",
    ) -> "Job":
        agent, task = canonical(agent), task_id(task)
        kind = find(agent, problem_config(task, keywords or {}))
        config = config_for(kind, task, keywords or {})
        run = Run.plan(agent, task, keywords, settings, preset, seed) if is_learner(kind) and not shipped else None
        if run and split == "test":
            traces.refuse_seen_slots(agent, config.describe(), config)
        return cls(folder, agent, task, config, run, protocol.episode_count(config, split, episodes), split, device)

    @cached_property
    def _code(self) -> tuple[str, list[str]]:
        """As it was when the job was named. It travels to the worker."""
        return code_version(), source_digest(self.agent)

    @cached_property
    def path(self) -> Path:
        """Named after everything that decides the result, so that no other job's is ever taken for this one's."""
        kind, described = find(self.agent, self.config), self.config.describe()
        what: list[Any] = [self._code, self.episodes, self.split]
        if self.run:
            what.append(self.run.name)
        else:
            what += [self.agent, self.task, departures(self.task, described), identify(kind)]
        if (is_learner(kind) and not self.run) or described.get("power") == "ulnn":
            what.append(files_digest(sorted(SHIPPED.glob("*/*.safetensors"))))
        seed = f"-seed{self.run.seed}" if self.run else ""
        return self.folder / f"{self.agent.rpartition(':')[2]}{seed}-{digest(what)}.json"

    @property
    def weights_path(self) -> Path:
        return self.path.with_suffix(".safetensors")

    def result(self) -> Result:
        return Result.load(self.path)

    def __call__(self, local: bool) -> dict[Path, bytes]:
        ours, theirs = self._code
        if theirs != source_digest(self.agent) or (local and ours != code_version()):
            raise ValueError(f"the worker has another version of the code of {self.agent}: was it edited meanwhile?")
        keywords = dict(self.config.keywords)
        if self.run is None:
            return {self.path: self._score(self.agent, keywords)}
        with tempfile.TemporaryDirectory() as scratch:
            folder = self.folder / "runs" / self.run.name if local else Path(scratch)
            self.run.train(folder, self.device, wait_s=-1)
            return {
                self.weights_path: (folder / "weights.safetensors").read_bytes(),
                self.path: self._score(folder, keywords),
            }

    def _score(self, source: str | Path, keywords: dict[str, Any]) -> bytes:
        entry = resolve(source, self.task, keywords, kind=self.run and self.run.kind, own_run=bool(self.run))
        record = entry.record | {"source": self.agent}
        result = protocol.score(entry.policy, self.task, entry.config, self.agent, self.split, self.episodes, **record)
        return result.encode()


def finish(jobs: Sequence[Job], workers: Workers) -> list[str]:
    """Run the jobs that have no result yet. Returns a line for each one that failed."""
    runs = [job.run for job in jobs if job.run and not job.path.exists()]
    with workers:
        if workers.scheduler is None:  # a cluster's workers could not read our cache
            workers.finish([work for run in runs for work in run.kind.preparation(run.config, run.settings)])
        return [f"{path.stem}: {message}" for path, message in workers.finish(jobs).items()]


def raise_failures(failures: list[str]) -> None:
    if failures:
        raise ValueError(f"{len(failures)} job(s) failed, and the others are saved. The first is {failures[0]}")
