"""Running a kernel on several cores, each with its share of the environments.

These are plain Python threads: Numba's own threading layers are unsafe either after a fork or beside other threads.
"""

import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Annotated, Any

import numpy as np

from noma_envs.jit import F

MAX_THREADS = 256

Rows = Annotated[np.ndarray, "a row for each environment, or none at all"]
Room = Annotated[np.ndarray, "working space, of which each thread needs a copy"]


def spread(function: F, threads: int) -> F:
    """A kernel with its `Rows` arguments, the first of which gives the batch, divided among so many threads."""
    return function if threads == 1 else partial(_run, function, threads)  # type: ignore[return-value]


def _run(function: Callable[..., None], threads: int, *arguments: Any) -> None:
    divided = _annotated(function, Rows)
    batch = len(arguments[divided[0]])
    shares = [list(arguments) for _ in range(threads)]
    for index, share in enumerate(shares):
        rows = slice(batch * index // threads, batch * (index + 1) // threads)
        for place in divided:
            share[place] = share[place][rows]
        for place in _annotated(function, Room):
            share[place] = share[place].copy()
    others = [_pool(os.getpid()).submit(function, *share) for share in shares[:-1]]
    try:
        function(*shares[-1])
        for other in others:
            other.result()
    except BaseException:
        wait(others)  # they are still writing to the caller's arrays
        raise


@cache
def _annotated(function: Callable[..., None], annotation: Any) -> list[int]:
    parameters = inspect.signature(inspect.unwrap(function), eval_str=True).parameters.values()
    return [place for place, parameter in enumerate(parameters) if parameter.annotation is annotation]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits a pool but not its threads. They start when needed."""
    return ThreadPoolExecutor(MAX_THREADS, "noma-envs")
