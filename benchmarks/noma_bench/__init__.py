"""The evaluation protocol, the leaderboards, the papers' experiments and the `noma` command."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from noma_bench.board import Board, leaderboard
    from noma_bench.evaluation import evaluate
    from noma_bench.results import Result
    from noma_bench.runs import Run
    from noma_bench.validation import Validation, report

__all__ = ["Board", "Result", "Run", "Validation", "evaluate", "leaderboard", "report"]

_HOMES = dict(
    zip(__all__, ("board", "results", "runs", "validation", "evaluation", "board", "validation"), strict=True)
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `noma --help` need not load Numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
