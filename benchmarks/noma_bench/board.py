"""A leaderboard: results on one problem, scored against its reference and ranked within groups."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noma_agents.catalogue import canonical, find
from noma_bench import statistics
from noma_bench.entries import config_for
from noma_bench.evaluation import anchor_names, anchors_for
from noma_bench.results import Result, committed, problem_of
from noma_bench.seeds import distinct_seeds
from noma_bench.statistics import Estimate
from noma_bench.tables import Table
from noma_envs import checks, make_config
from noma_envs.identity import rebuildable
from noma_envs.tasks import departures

GROUPS = {
    "learned": "Learned end to end",
    "allocator dinkelbach": "Pairs chosen under the default allocator",
    "rule": "Fixed rules",
    "model": "Model-based solvers and hybrids",
}
_METRICS = {
    "reward": ("reward", ".3f"),
    "drop_percent": ("drops %", ".2f"),
    "delay_ms": ("delay ms", ".2f"),
    "energy_mj": ("mJ a slot", ".3f"),
    "mbit_per_j": ("Mbit/J", ".3f"),
    "sum_rate_mbps": ("Mbit/s", ".2f"),
    "power_w": ("power W", ".3f"),
    "rate_p5_kbps": ("5% rate kbit/s", ".1f"),
    "jain": ("Jain", ".2f"),
    "starved_percent": ("starved %", ".1f"),
}
_COSTS = {"slots": "training slots", "model_evaluations": "model evaluations", "seconds": "training s"}


@dataclass(frozen=True)
class Row:
    results: list[Result]  # one for each seed
    reference: np.ndarray  # each episode's reward at a score of 100
    floor: np.ndarray  # and at a score of 0
    scored: bool  # whether the two are far enough apart

    @property
    def name(self) -> str:
        return self.results[0].name

    @property
    def group(self) -> str:
        group = self.results[0].group
        return GROUPS.get(group, f"Pairs chosen under the {group}")

    @property
    def rewards(self) -> np.ndarray:
        return np.array([result.rewards for result in self.results])

    @cached_property
    def score(self) -> Estimate:
        """NaN where the board has no score."""
        if not self.scored:
            return Estimate(math.nan, math.nan, math.nan)
        return statistics.score(self.rewards - self.floor, self.reference - self.floor)

    @property
    def measured(self) -> Estimate:
        """In the board's `measure`: the score or, where there is none, the mean reward."""
        return self.score if self.scored else statistics.mean(self.rewards)

    @property
    def interval_over(self) -> str:
        """What the interval resamples. One over episodes says nothing of how another training run would do."""
        seeds, episodes = self.rewards.shape
        return f"{seeds} seeds" if seeds > 1 else f"{episodes} episodes" if episodes > 1 else "nothing"

    @property
    def decision_s(self) -> float:
        return float(np.median([result.decision_s for result in self.results]))

    def summary(self) -> dict[str, Any]:
        first, score = self.results[0], self.score
        above = self.rewards - self.floor, self.reference - self.floor
        trained = [result.training for result in self.results if result.training]
        return {
            "name": self.name,
            "group": self.group,
            "acts": first.acts,
            "seeds": len(self.results),
            "score": score.value,
            "low": score.low,
            "high": score.high,
            "interval_over": self.interval_over,
            "iqm": statistics.interquartile_mean(*above) if self.scored else math.nan,
            **{key: float(np.mean([result.episodes[key] for result in self.results])) for key in first.episodes},
            "decision_ms": 1e3 * self.decision_s,
            **{key: float(np.mean([one[key] for one in trained])) if trained else None for key in _COSTS},
            "note": first.caveat,
        }


class Board:
    """Results that share a name are seeds of one entry. All must come from the same problem and episodes."""

    def __init__(self, results: Iterable[Result], anchors: list[Result] | None = None) -> None:
        entries: dict[str, list[Result]] = {}
        for result in results:
            entries.setdefault(result.name, []).append(result)
        if not entries:
            raise ValueError("there are no results to show")
        first = next(iter(entries.values()))[0]
        for seeds in entries.values():
            for result in seeds:
                _check_problem(result, first)
        entries = {name: distinct_seeds(seeds) for name, seeds in entries.items()}
        names = anchor_names(first.task)
        if anchors is None and all(name in entries and _is_anchor(entries[name][0]) for name in names):
            anchors = [entries[name][0] for name in names]
        self.anchors = anchors or anchors_for(first)
        for anchor in self.anchors:
            _check_problem(anchor, first)
        self.reference = self.anchors[0]
        self.floor = self.anchors[1].rewards if len(names) > 1 else np.zeros(len(first.rewards))
        self.scored = statistics.clearly_above(self.reference.rewards, self.floor)
        order = list(GROUPS.values())
        self.rows = sorted(
            (Row(seeds, self.reference.rewards, self.floor, self.scored) for seeds in entries.values()),
            key=lambda row: (
                order.index(row.group) if row.group in order else len(order),
                row.group,
                -row.rewards.mean(),
            ),
        )

    @property
    def measure(self) -> str:
        if not self.scored:
            return "mean reward (no score)"
        if len(self.anchors) > 1:
            return f"score: {self.anchors[1].name} 0, {self.reference.name} 100"
        return "% of optimum" if self.reference.exact else "% of best known"

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know of the anchors."""
        if self.scored:
            return tuple(f"The score's anchor {one.name} is {one.caveat}." for one in self.anchors if one.caveat)
        rewards = self.reference.rewards
        floor = f"{self.anchors[1].name} ({self.floor.mean():.4g})" if len(self.anchors) > 1 else "zero"
        return (
            f"There is no score, because {self.reference.name} ({rewards.mean():.4g}) is not clearly above {floor}: it "
            f"leads in {(rewards > self.floor).sum()} of {len(rewards)} episodes. Entries are ranked by mean reward.",
        )

    @property
    def title(self) -> str:
        reference = self.reference
        changed = "".join(f", {key}={value}" for key, value in departures(reference.task, reference.problem).items())
        return f"{reference.task}{changed}: {len(reference.rewards)} {reference.split} episodes"

    def row(self, name: str) -> Row:
        rows = {row.name: row for row in self.rows}
        name = name if name in rows else canonical(name)
        checks.choice("entry", name, rows)
        return rows[name]

    def difference(self, first: str, second: str) -> Estimate:
        """The paired difference of two entries, in the board's `measure`."""
        whole = self.reference.rewards - self.floor if self.scored else np.full(len(self.floor), 100.0)
        return statistics.difference(self.row(first).rewards, self.row(second).rewards, whole)

    def summary(self, against: str | None = None) -> dict[str, Any]:
        missing = {} if self.scored else dict.fromkeys(("score", "low", "high", "iqm"))  # JSON has no NaN
        rows: list[dict[str, Any]] = [row.summary() | missing for row in self.rows]
        for row in rows if against else ():
            row["difference"] = self.difference(row["name"], str(against))._asdict()
        reference = self.reference
        about = {
            "task": reference.task,
            "problem": reference.problem,
            "split": reference.split,
            "measure": self.measure,
            "notes": list(self.notes),
        }
        return about | {"episodes": len(reference.rewards), "against": against, "rows": rows}

    def table(self, against: str | None = None, wide: bool = True) -> Table:
        """With `against`, a column has each entry's paired difference from that one."""
        rows, digits = [], ".2f" if self.scored else "#.4g"
        for entry, row in zip(self.rows, self.summary(against)["rows"], strict=True):
            value, low, high = (format(figure, digits) for figure in entry.measured)
            interval = f"{low} to {high}" if entry.rewards.size > 1 else ""
            cells = {"entry": entry.name, self.measure: value, "95% interval": interval, "over": entry.interval_over}
            if against:
                lead = (format(figure, f"+{digits}") for figure in row["difference"].values())
                cells[f"less {against}"] = "{} ({} to {})".format(*lead)
            if wide:
                cells |= {"IQM": f"{row['iqm']:.1f}"} if self.scored else {}
                cells |= {"acts": row["acts"], "seeds": str(row["seeds"])}
            shown = (
                _METRICS
                if wide
                else ("reward", "drop_percent", "delay_ms", "energy_mj", "sum_rate_mbps", "starved_percent")
            )
            keys = [key for key in shown if key in row and (self.scored or key != "reward")]
            cells |= {_METRICS[key][0]: format(row[key], _METRICS[key][1]) for key in keys}
            cells["decision ms"] = f"{row['decision_ms']:.2f}"
            if wide:
                cells |= {label: "" if row[key] is None else f"{row[key]:.0f}" for key, label in _COSTS.items()}
            rows.append((row["group"], cells | ({"note": row["note"]} if row["note"] else {})))
        return Table(self.title, rows, self.notes)

    def __str__(self) -> str:
        return self.table(wide=False).markdown()


def leaderboard(task: str | None = None, *extra: Result) -> Board:
    """The committed results of a task, with yours beside them. Yours decide the config and the number of episodes."""
    if not extra:
        task = task or "NOMA-MultiCell-v0"
        return Board(committed(task, problem_of(make_config(task))))
    first = extra[0]
    if task not in (None, first.task):
        raise ValueError(f"{first.name} was scored on {first.task}, not {task}")
    count = len(first.rewards)
    ours = [one.first(count) for one in committed(first.task) if one.same_problem(first) and len(one.rewards) >= count]
    taken = {one.name for one in ours}
    return Board([*ours, *(one.named(f"{one.name} (yours)") if one.name in taken else one for one in extra)])


def _is_anchor(result: Result) -> bool:
    """Neither a user's policy of that name, nor the anchor's agent under another allocator or action format."""
    own = config_for(find(result.name, make_config(result.task)), result.task, {}).describe()
    ours = result.source in (None, result.name) and not (result.code or result.weights or result.training)
    return ours and all(own[key] == value for key, value in result.interface.items())


def _check_problem(result: Result, first: Result) -> None:
    ours, theirs = (
        {"task": one.task, "split": one.split, "episodes": len(one.rewards), **one.problem} for one in (first, result)
    )
    if other := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
        message = f"{result.name} and {first.name} cannot share a leaderboard: they differ in {', '.join(other)}"
        if not any(rebuildable(one.get(other[0])) for one in (ours, theirs)):
            message += ". A function or an object is known by its code and its state, unless it has an `identity`"
        raise ValueError(message)
