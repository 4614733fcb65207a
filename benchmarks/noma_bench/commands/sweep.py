from dataclasses import dataclass
from pathlib import Path
from typing import Any

from noma_agents.catalogue import canonical, find, is_learner
from noma_agents.storage import digest
from noma_bench import traces
from noma_bench.commands import output
from noma_bench.commands.values import assignments, grid, settings_like, task_id
from noma_bench.entries import DEFAULT_TASK, problem_config
from noma_bench.executors import Workers
from noma_bench.experiments.lab import Lab, Point, labels_of, spelt
from noma_bench.jobs import Job, finish, raise_failures
from noma_bench.lineup import SEEDS
from noma_bench.sweeps import Candidate, Case, Values, are_done, combinations, tested
from noma_envs import checks, make_config


def run(
    agents: tuple[str, ...],
    /,
    over: tuple[str, ...],
    task: str = DEFAULT_TASK,
    env: tuple[str, ...] = (),
    set: tuple[str, ...] = (),
    train_at: tuple[str, ...] = (),
    metrics: tuple[str, ...] = ("score", "reward"),
    seeds: int = SEEDS,
    episodes: int | None = None,
    out: Path = Path("out/sweep"),
    device: str = "cpu",
    workers: Workers = Workers(),  # noqa: B008
) -> None:
    """Score agents over a grid. Learners are trained anew at each point. The same command resumes.

    Args:
        agents: Names, or module:Class for your own agent or learner.
        over: The grid, as KEY=A,B,C. The task's first keyword is the plot's x axis. Of a learner's settings, the best
            on validation are chosen at each point, and only those are tested.
        env: Fixed keywords, as KEY=VALUE.
        set: Learners' settings, as KEY=VALUE. Each goes to the learners that have it.
        train_at: Keywords for training alone, as KEY=VALUE. The same weights are then tested at all their values.
        metrics: What to plot, such as score, reward, mbit_per_j, sum_rate_mbps, delay_ms or one of a part's infos.
        seeds: For each learner.
        out: The folder for the jobs, the tables and the plots. Each sweep's have a name of their own.
    """
    if not over or not agents:
        raise ValueError("name some agents and a grid, such as `noma sweep greedy --over subchannels=2,4,8`")
    metrics = tuple(word for metric in metrics for word in metric.split(",") if word)
    task, seeds = task_id(task), checks.integer("seeds", seeds, 1)
    for metric in metrics or [None]:
        checks.choice("metric", metric, labels_of(make_config(task)))
    sweep = _Sweep(task, assignments(env), assignments(set), assignments(train_at), seeds, episodes, out, device)
    kinds = {canonical(agent): find(agent, problem_config(task, assignments(env))) for agent in agents}
    learners = {agent: kind for agent, kind in kinds.items() if is_learner(kind)}
    keywords, settings = sweep.divided(grid(over), learners)
    cases = [sweep.case(a, learners.get(a), point, settings) for a in kinds for point in combinations(keywords)]

    with workers:
        tests, failures = tested(cases, workers)
        points = [_point(case.agent, case.keywords, seeds, case.chosen.settings) for case, seeds in tests]
        tried = [
            _point(case.agent, candidate.settings | sweep.trained_at(case), candidate.jobs, {}, next(iter(settings)))
            for case, _ in tests
            for candidate in case.candidates
            if len(case.candidates) > 1
        ]
        tried = list({(point.series, str(point.x)): point for point in tried}.values())
        failures += finish([job for point in points + tried for job in point.anchors], workers)

    everything = [[job.path.name for job in (*case.jobs, *filter(None, [case.target]))] for case in cases]
    name = output.file_name("-".join([*keywords, *settings][:3]))
    name += f"-{digest([everything, [*keywords, *settings], metrics])[:8]}"
    title = ", ".join([task, *_spelt(sweep.env)])
    for stem, heading, axes, shown in (
        (f"{name}-validation", ", ".join([title, "on validation"]), settings, tried),
        (name, title + "".join(f", trained at {one}" for one in _spelt(sweep.train_at)), keywords, points),
    ):
        if done := [point for point in shown if are_done(point.anchors)]:
            Lab(out, workers).compare(stem, heading, next(iter(axes), ""), done, metrics, plot=bool(axes))
            print(f"Saved {out / stem}.csv, with .md and .tex" + ", and the plot as .png and .pdf" * bool(axes))
    raise_failures(failures)


@dataclass(frozen=True)
class _Sweep:
    task: str
    env: Values
    settings: Values
    train_at: Values
    seeds: int
    episodes: int | None
    out: Path
    device: str

    def divided(self, axes: dict[str, list[Any]], learners: dict[str, Any]) -> tuple[dict[str, list[Any]], ...]:
        """The grid's keywords and its settings. `set.KEY` is a setting, even if the task has such a keyword."""
        known = [key for kind in learners.values() for key in vars(kind.presets["default"])]
        own = list(make_config(self.task).describe())
        checks.keywords("this sweep's learners", self.settings, known)
        checks.keywords("this sweep", axes, [*own, *known, *(f"set.{key}" for key in known)])
        keywords = {key: values for key, values in axes.items() if key in own}
        settings = {key.removeprefix("set."): values for key, values in axes.items() if key not in own}
        if twice := [*(keywords.keys() & self.env), *(settings.keys() & self.settings)]:
            raise ValueError(f"{twice[0]} is both fixed and swept")
        if self.train_at and not learners:
            raise ValueError("--train-at needs a learner among the agents")
        return keywords, settings

    def case(self, agent: str, learner: Any, point: Values, axes: dict[str, list[Any]]) -> Case:
        def job(keywords: Values, *training: Any, **options: Any) -> Job:
            options |= {"episodes": self.episodes, "device": self.device}
            return Job.plan(self.out / "jobs", agent, self.task, self.env | keywords, *training, **options)

        if learner is None:
            return Case(agent, point, (Candidate({}, (job(point),)),))
        defaults = learner.presets["default"]
        fixed = {key: value for key, value in self.settings.items() if key in vars(defaults)}
        choices = combinations({key: values for key, values in axes.items() if key in vars(defaults)})
        target = job(point, shipped=True) if self.train_at or len(choices) > 1 else None
        split = "validation" if target else "test"

        def seeds(choice: Values) -> tuple[Job, ...]:
            settings = settings_like(defaults, fixed | choice)
            return tuple(job(point | self.train_at, settings, seed, split=split) for seed in range(self.seeds))

        case = Case(agent, point, tuple(Candidate(choice, seeds(choice)) for choice in choices), target)
        if target:
            trained, wanted = case.jobs[0].config.describe(), target.config.describe()
            if tied := [key for key in learner.tied_to if trained.get(key) != wanted.get(key)]:
                raise ValueError(f"{agent}'s weights fit one value of {tied[0]}: leave it out of --train-at")
            traces.refuse_seen_slots(agent, trained, target.config)
        return case

    def trained_at(self, case: Case) -> Values:
        return {key: self.train_at.get(key, value) for key, value in case.keywords.items()}


def _point(agent: str, values: Values, seeds: Any, chosen: Values, x_key: str | None = None) -> Point:
    """The first value is x, and the others are part of the series' name."""
    rest = dict(values)
    x = rest.pop(x_key or next(iter(rest), ""), "")
    return Point(", ".join([agent, *_spelt(rest)]), x, seeds, ", ".join(_spelt(chosen)))


def _spelt(values: Values) -> list[str]:
    return [f"{key}={spelt(value)}" for key, value in values.items()]
