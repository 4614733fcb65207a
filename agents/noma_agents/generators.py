"""The random generators that other people's policies draw from, so that the protocol can seed them."""

import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from noma_envs.task import Task

MOST_OBJECTS = 5000  # that are searched for generators, the nearest to the policy first
_ACTING_METHODS = ("predict", "decide", "act", "say", "hear", "forward")


class _Handle(NamedTuple):
    get: Callable[[], Any]
    put: Callable[[Any], Any]
    seed: Callable[[int], Any]


@contextmanager
def borrowed(policy: Any) -> Iterator[Callable[[int], None]]:
    """A function that seeds Python's, NumPy's and torch's global generators, and those that the policy holds.

    Each gets its own state back afterwards, so scoring never disturbs a training run.
    """
    torch = sys.modules.get("torch")
    shared = [random, np.random, *([torch.default_generator, *torch.cuda.default_generators] if torch else [])]
    found = {id(one): one for one in [*shared, *_within(policy)]}
    handles = list(filter(None, map(_handle, found.values())))
    states = [handle.get() for handle in handles]

    def reseed(seed: int) -> None:
        for index, handle in enumerate(handles):
            handle.seed((seed + index * 0x9E3779B9) % 2**32)

    try:
        yield reseed
    finally:
        for handle, state in zip(handles, states):
            handle.put(state)


def _handle(one: Any) -> _Handle | None:
    if one is random or type(one) is random.Random:
        return _Handle(one.getstate, one.setstate, one.seed)
    if one is np.random or isinstance(one, np.random.RandomState):
        return _Handle(one.get_state, one.set_state, one.seed)
    if isinstance(one, np.random.Generator):
        bits = one.bit_generator

        def put(state: Any) -> None:
            bits.state = state

        return _Handle(lambda: bits.state, put, lambda seed: put(type(bits)(seed).state))
    if "torch" in sys.modules and type(one) is sys.modules["torch"].Generator:
        return _Handle(one.get_state, one.set_state, one.manual_seed)
    return None


def _within(policy: Any) -> Iterator[Any]:
    """What the policy holds, and the globals that its code names."""
    seen, waiting = {id(policy): policy}, deque([policy])
    while waiting:
        yield (one := waiting.popleft())
        for other in islice(_held_by(one), MOST_OBJECTS - len(seen)):
            if id(other) not in seen and not isinstance(other, int | float | str | np.ndarray | Task):
                seen[id(other)] = other
                waiting.append(other)


def _held_by(one: Any) -> Iterator[Any]:
    if isinstance(one, dict):
        yield from one.values()
    elif isinstance(one, list | tuple):
        yield from one
    elif isinstance(one, MethodType):
        yield from (one.__self__, one.__func__)
    elif isinstance(one, FunctionType):
        yield from _named_by(one)
    elif not isinstance(one, type | ModuleType):
        if isinstance(one, spaces.Space):
            yield one.np_random  # which it makes on first use
        yield from list(getattr(one, "__dict__", {}).values())
        yield from (getattr(type(one), name, None) for name in _ACTING_METHODS)


def _named_by(function: FunctionType) -> Iterator[Any]:
    """Its closure and its globals, but for other modules' functions."""
    codes = [function.__code__]
    names: list[str] = []
    for code in codes:
        names += code.co_names
        codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
    for value in map(function.__globals__.get, names):
        if not isinstance(value, FunctionType) or value.__module__ == function.__module__:
            yield value
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not yet assigned
            continue
