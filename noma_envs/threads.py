"""Running a kernel on several cores, each with its share of the environments.

These are plain Python threads: Numba's own threading layers are unsafe either after a fork or beside other threads.
Waking a sleeping thread takes about as long as a small kernel, so each side spins for a moment before it blocks.
The spinning is only a hint: the queues alone keep the order.
"""

import inspect
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from noma_envs.jit import F, kernel

MAX_THREADS = 256

Rows = Annotated[np.ndarray, "a row for each environment, or none at all"]

_POSTED, _DONE = 0, 1
_PATIENCE, _GRACE = 2**19, 2**13  # reads of a flag: some 200 and 3 microseconds


def spread(function: F, threads: int) -> F:
    """A kernel with its `Rows` arguments, the first of which gives the batch, divided among so many threads."""
    return function if threads == 1 else partial(_run, function, threads)  # type: ignore[return-value]


def _run(function: Callable[..., None], threads: int, *arguments: Any) -> None:
    divided = _divided(function)
    batch, helpers = len(arguments[divided[0]]), [_helper(index) for index in range(threads - 1)]
    errors: SimpleQueue[Exception | None] = SimpleQueue()
    shares = [list(arguments) for _ in range(threads)]
    for index, share in enumerate(shares):
        rows = slice(batch * index // threads, batch * (index + 1) // threads)
        for place in divided:
            share[place] = share[place][rows]
    for helper, share in zip(helpers, shares):
        helper.jobs.put((function, share, errors))
        helper.flags[_DONE], helper.flags[_POSTED] = 0, 1
    function(*shares[-1])
    for helper in helpers:
        if not helper.flags[_DONE]:
            _spin(helper.flags, _DONE)
    for error in [errors.get() for _ in helpers]:
        if error:
            raise error


@cache
def _divided(function: Any) -> list[int]:
    parameters = inspect.signature(function.py_func, eval_str=True).parameters.values()
    return [place for place, parameter in enumerate(parameters) if parameter.annotation is Rows]


class _Helper:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Any] = SimpleQueue()
        self.flags = np.zeros(2, np.int64)
        threading.Thread(target=self._serve, name="noma-envs", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._perform(*self.jobs.get())
            _spin(self.flags, _POSTED)

    def _perform(self, function: Callable[..., None], share: list[Any], errors: SimpleQueue) -> None:
        self.flags[_POSTED] = 0
        try:
            function(*share)
        except Exception as error:
            errors.put(error)
        else:
            errors.put(None)
        self.flags[_DONE] = 1


@cache
def _helper(index: int) -> _Helper:
    return _Helper()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helper.cache_clear)  # a child inherits the helpers, but not their threads


@intrinsic
def _fresh(_: Any, flags: Any, index: Any) -> Any:
    """`flags[index]`, in a way that the compiler cannot move out of a loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.load_atomic(builder.gep(data, [arguments[1]]), "acquire", 8)

    return types.int64(flags, types.intp), generate


@kernel
def _spin(flags: np.ndarray, index: int) -> None:
    """Wait for a flag, and then a little longer: its setter still holds the interpreter's lock."""
    seen = 0
    for _ in range(_PATIENCE):
        seen += _fresh(flags, index)  # type: ignore[call-arg]
        if seen == _GRACE:
            break
