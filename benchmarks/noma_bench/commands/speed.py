from pathlib import Path

from noma_bench import speed
from noma_bench.tables import Table
from noma_envs import checks


def run(all: bool = False, adapters: bool = False, seconds: float = 1.5, out: Path | None = None) -> None:
    """Measure step rates on one core, with random actions and resets included.

    Args:
        all: Every face, allocator and action format, and other batch and network sizes.
        adapters: Instead, our SB3 and TorchRL adapters against the stock routes. Needs the `dev` extra.
        seconds: For each row, half of them spent on CartPole-v1.
        out: Where to save the table, as Markdown, CSV and LaTeX.
    """
    checks.number("seconds", seconds, 1e-3)
    table = _adapters(seconds) if adapters else _steps(all, seconds)
    table.show()
    if out:
        table.save(out)


def _adapters(seconds: float) -> Table:
    from noma_bench.speed_adapters import ENVS, rivals

    rows = []
    for library, route, ours, theirs in rivals():
        rate, ratio = speed.measure(ours, seconds, theirs)
        rows.append(
            (
                "",
                {
                    "library": library,
                    "stock route": route,
                    "our slots a second": f"{rate:,.0f}",
                    "x the stock route": f"{ratio:.3g}",
                },
            )
        )
    return Table(f"Collecting from {ENVS} environments", rows)


def _steps(everything: bool, seconds: float) -> Table:
    rows = []
    for case in speed.cases(everything):
        rate, ratio = speed.measure(case.stepper(), seconds)
        cells = {
            "face": f"vector of {case.face}" if isinstance(case.face, int) else case.face,
            "keywords": ", ".join(f"{key}={value}" for key, value in case.keywords.items()),
            "slots a second": f"{rate:,.0f}",
            "x CartPole-v1": f"{ratio:.3g}",
        }
        rows.append((case.task, cells))
    return Table("Step rates", sorted(rows, key=lambda row: row[0]))
