from itertools import product
from pathlib import Path
from typing import Any

from noma_agents.catalogue import find, is_learner
from noma_bench.commands.values import assignments
from noma_bench.entries import DEFAULT_TASK
from noma_bench.executors import Workers
from noma_bench.experiments.lab import Lab, Point
from noma_bench.jobs import Job, finish, raise_failures
from noma_bench.lineup import SEEDS
from noma_envs import checks, make_config


def run(
    agents: tuple[str, ...],
    /,
    over: tuple[str, ...],
    task: str = DEFAULT_TASK,
    env: tuple[str, ...] = (),
    set: tuple[str, ...] = (),
    seeds: int = SEEDS,
    episodes: int | None = None,
    out: Path = Path("out/sweep"),
    device: str = "cpu",
    workers: Workers = Workers(),  # noqa: B008
) -> None:
    """Score agents over a grid of keywords. Learners are trained anew at each point. The same command resumes.

    Args:
        agents: Names, or module:Class for your own agent or learner.
        over: The grid, as KEY=A,B,C. The first keyword is the plot's x axis.
        env: Fixed keywords, as KEY=VALUE.
        set: Learners' settings, as KEY=VALUE. Each goes to the learners that have it.
        seeds: For each learner.
        out: The folder for the jobs, the table and the plot.
    """
    grid = {key: _values(values) for key, values in assignments(over).items()}
    if not grid or not agents:
        raise ValueError("name some agents and a grid, such as `noma sweep greedy --over subchannels=2,4,8`")
    kinds, settings = {agent: find(agent, make_config(task).family) for agent in agents}, assignments(set)
    known = {agent: vars(kind.presets["default"]) for agent, kind in kinds.items() if is_learner(kind)}
    checks.keywords("this sweep's learners", settings, [key for keys in known.values() for key in keys])
    x_key, points = next(iter(grid)), []
    numeric = all(isinstance(value, int | float) for value in grid[x_key])
    for agent, values in product(kinds, product(*grid.values())):
        keywords = dict(zip(grid, values, strict=True))
        own = {key: value for key, value in settings.items() if key in known.get(agent, ())}
        jobs = tuple(
            Job.plan(
                out / "jobs", agent, task, assignments(env) | keywords, own, seed, episodes=episodes, device=device
            )
            for seed in range(checks.integer("seeds", seeds, 1) if agent in known else 1)
        )
        series = agent + "".join(f", {key}={value}" for key, value in keywords.items() if key != x_key)
        points.append(Point(series, values[0] if numeric else str(values[0]), jobs))
    failures = finish([job for point in points for job in (*point.jobs, *point.anchors)], workers)
    if done := [point for point in points if all(job.path.exists() for job in (*point.jobs, *point.anchors))]:
        Lab(out, workers).compare("sweep", task, x_key, done, ("score", "reward"))
        print(f"The table and the plot are in {out}")
    raise_failures(failures)


def _values(given: Any) -> list[Any]:
    if isinstance(given, str):
        return list(given.split(","))
    return list(given) if isinstance(given, tuple | list) else [given]
