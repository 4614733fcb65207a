"""What experiments and sweeps share: jobs in one folder, and a table and a plot of their results."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from noma_bench import plots, protocol
from noma_bench.board import Board
from noma_bench.entries import resolve
from noma_bench.evaluation import anchor_names
from noma_bench.executors import Workers
from noma_bench.jobs import Job, finish, raise_failures
from noma_bench.results import problem_of
from noma_bench.tables import Table

Lines = dict[str, Any]  # by series: x and y

LABELS = {
    "score": "% of reference",
    "mbit_per_j": "Mbit/J",
    "sum_rate_mbps": "Mbit/s",
    "power_w": "power W",
    "reward": "reward",
    "drop_percent": "drops %",
    "jain": "Jain",
}


@dataclass(frozen=True)
class Point:
    series: str
    x: Any
    jobs: tuple[Job, ...]  # seeds of one entry

    @property
    def anchors(self) -> list[Job]:
        job = self.jobs[0]
        keywords = {key: getattr(job.config, key) for key in problem_of(job.config)}
        return [
            Job.plan(job.folder, name, job.task, keywords, episodes=job.episodes, split=job.split)
            for name in anchor_names(job.task)
        ]

    def summary(self) -> dict[str, Any]:
        board = Board([job.result().named("entry") for job in self.jobs], [job.result() for job in self.anchors])
        return board.rows[0].summary() | {"reference": board.measure.removeprefix("% of ").removeprefix("score: ")}

    @property
    def training(self) -> dict[str, Any]:
        return self.jobs[0].result().training or {}


@dataclass(frozen=True)
class Lab:
    """`quick` shrinks every job to a few seconds' work: it shows that an experiment runs, and nothing else."""

    out: Path
    workers: Workers
    quick: bool = False
    device: str = "cpu"

    @property
    def episodes(self) -> int:
        return 2 if self.quick else protocol.EPISODES["test"]

    def some(self, values: Sequence[Any]) -> Sequence[Any]:
        return values[:2] if self.quick else values

    def job(self, agent: str, task: str, keywords: Any = None, settings: Any = None, **options: Any) -> Job:
        options = {"episodes": self.episodes, "device": self.device, **options}
        if self.quick:
            keywords = {"episode_length": 2} | (keywords or {})
            options["episodes"] = self.episodes
        job = Job.plan(self.out / "jobs", agent, task, keywords, settings, **options)
        if self.quick and job.run:
            small = {"slots": 200, "rounds": 1, "problems": 128, "power_width": 16, "slots_per_update": 64}
            shrunk = job.run.settings.replace(
                **{key: value for key, value in small.items() if hasattr(job.run.settings, key)}
            )
            job = dataclasses.replace(job, run=dataclasses.replace(job.run, settings=shrunk))
        return job

    def point(self, series: str, x: Any, *arguments: Any, **options: Any) -> Point:
        return Point(series, x, (self.job(*arguments, **options),))

    def finish(self, points: Iterable[Point]) -> None:
        raise_failures(finish([job for point in points for job in (*point.jobs, *point.anchors)], self.workers))

    def replay(self, job: Job, episodes: int) -> dict[str, np.ndarray]:
        """A finished job's policy on the first test episodes, slot by slot."""
        keywords = {"episode_length": job.config.episode_length}
        entry = (
            resolve(job.weights_path, None, keywords)
            if job.run
            else resolve(job.agent, job.task, job.config.describe())
        )
        return protocol.play(entry.policy, entry.config, "test", episodes)

    def table(self, name: str, title: str, rows: Iterable[dict[str, str]]) -> None:
        table = Table(title, [("", row) for row in rows])
        table.save(self.out / name)
        table.show()
        print()

    def plot(
        self, name: str, title: str, x_label: str, panels: dict[str, Lines], bands: dict[str, Any] | None = None
    ) -> None:
        """Panels side by side, by y label. `bands` has the first panel's (low, high) for each series."""
        with plots.figure(self.out / name, 2 + 3.4 * len(panels), 3.2) as drawn:
            handles = {}
            for index, (y_label, lines) in enumerate(panels.items()):
                axes = drawn.add_subplot(1, len(panels), index + 1, xlabel=x_label, ylabel=y_label)
                for (series, (xs, ys)), style in zip(lines.items(), plots.styles()):
                    (handles[series],) = axes.plot(xs, ys, markevery=max(1, len(xs) // 8), **style)
                    if bands and index == 0:
                        axes.fill_between(xs, *bands[series], color=style["color"], alpha=0.15, lw=0)
                if len(ticks := {x for xs, _ in lines.values() for x in xs}) <= 8:
                    axes.set_xticks(sorted(ticks))
            drawn.suptitle(title, x=0.01, ha="left", size=10)
            plots.legend(drawn, handles, "outside right center")

    def compare(
        self,
        name: str,
        title: str,
        x_label: str,
        points: list[Point],
        metrics: Sequence[str] = ("score",),
        plot: bool = True,
    ) -> None:
        """Finish the points' jobs, then tabulate them, and plot each metric against x."""
        self.finish(points)
        rows = [(point, point.summary()) for point in points]
        self.table(name, title, (_cells(point, row, x_label, metrics) for point, row in rows))
        if not plot:
            return

        def lines(key: str) -> Lines:
            names = dict.fromkeys(point.series for point in points)
            return {
                n: ([p.x for p, _ in rows if p.series == n], [r[key] for p, r in rows if p.series == n]) for n in names
            }

        references = {row["reference"] for _, row in rows}
        labels = LABELS | {"score": f"% of {' or '.join(sorted(references, reverse=True))}"}
        bands = {series: (low, lines("high")[series][1]) for series, (_, low) in lines("low").items()}
        self.plot(
            name, title, x_label, {labels[key]: lines(key) for key in metrics}, bands if metrics[0] == "score" else None
        )

    def series(self, name: str, title: str, x_label: str, panels: dict[str, Lines]) -> None:
        """Plot long series, and save their values as CSV."""
        self.plot(name, title, x_label, panels)
        rows = [
            ("", {"series": series, "quantity": y_label, x_label: f"{x:g}", "value": f"{y:.5g}"})
            for y_label, lines in panels.items()
            for series, (xs, ys) in lines.items()
            for x, y in zip(xs, ys, strict=True)
        ]
        Table(title, rows).save(self.out / name, (".csv",))


Study = Callable[[Lab], None]


def _cells(point: Point, row: dict[str, Any], x_label: str, metrics: Sequence[str]) -> dict[str, str]:
    cells = {"entry": point.series, x_label: str(point.x), "% of reference": f"{row['score']:.2f}"}
    cells |= {"95% interval": f"{row['low']:.2f} to {row['high']:.2f}", "reference": row["reference"]}
    return cells | {LABELS[key]: f"{row[key]:.3f}" for key in metrics if key != "score"}
