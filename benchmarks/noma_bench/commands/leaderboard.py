import json as json_module
from pathlib import Path

from noma_bench import lineup
from noma_bench.board import Board, leaderboard
from noma_bench.executors import Workers
from noma_bench.jobs import finish, raise_failures
from noma_bench.results import load_all
from noma_envs import TASKS, checks


def run(
    task: str | None = None,
    /,
    add: tuple[Path, ...] = (),
    against: str | None = None,
    wide: bool = False,
    json: bool = False,
    out: Path | None = None,
    rerun: bool = False,
    verify: bool = False,
    agents: tuple[str, ...] = (),
    seeds: int = lineup.SEEDS,
    episodes: int | None = None,
    device: str = "cpu",
    workers: Workers = Workers(),  # noqa: B008
) -> None:
    """Print the committed leaderboards.

    Args:
        task: By default, all.
        add: Result files, or folders of them, to show beside ours.
        against: An entry to show paired differences from.
        wide: Show every column.
        json: Print a line of JSON for each leaderboard instead.
        out: A folder for Markdown, CSV, LaTeX and plots.
        rerun: Train and score the entries again, in the --out folder (out/leaderboard). Finished jobs are skipped.
        verify: Re-score the shipped weights, and fail if one no longer earns its committed result.
        agents: Only these, with --rerun or --verify.
        seeds: For each learner, with --rerun.
        episodes: With --rerun or --verify.
        device: A torch device, with --rerun.
    """
    checks.choice("task", task, [None, *TASKS])
    if verify:
        verdicts = lineup.verify(episodes, task, agents)
        print(*(f"{name}: {verdict}" for name, verdict in verdicts.items()), sep="\n")
        if set(verdicts.values()) != {"ok"}:
            raise ValueError("verification failed" if verdicts else "nothing shipped matches")
        return
    extra = [result for path in add for result in load_all(path)]
    if add and not extra:
        raise ValueError(f"no result files in {', '.join(map(str, add))}")
    tasks = [task] if task else sorted({result.task for result in extra}) or list(TASKS)
    failures: list[str] = []
    for one in tasks:
        yours = [result for result in extra if result.task == one or task]
        if rerun:
            out = out or Path("out/leaderboard")
            jobs = lineup.lineup(
                one, out / one, agents, checks.integer("seeds", seeds, 1), episodes=episodes, device=device
            )
            failures += finish(jobs, workers)
            if not (results := [job.result() for job in jobs if job.path.exists()]):
                continue
            board = Board(results + yours)
        else:
            board = leaderboard(one, *yours)
        if json:
            print(json_module.dumps(board.summary(against)))
        else:
            board.table(against, wide).show()
            print()
        if out:
            export(board, out, against)
    raise_failures(failures)


def export(board: Board, folder: Path, against: str | None) -> None:
    from noma_bench import plots

    task = board.reference.task
    board.table(against).save(folder / task)
    plots.scores(board, folder / f"{task}-scores")
    plots.learning_curves(board, folder / f"{task}-learning")
    plots.score_against_time(board, folder / f"{task}-time")
