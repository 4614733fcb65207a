"""Tidying a command line before it is parsed."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, get_args, get_origin

from noma_bench.commands.values import number


def tidied(arguments: Sequence[str], command: Callable[..., Any]) -> list[str]:
    """An option that takes several values gathers them from all its repeats, and any other must not contradict itself.

    Counts may be typed as 1e3, and `~` is the home folder even where the shell leaves it, as after `=`.
    """
    kinds = {
        f"--{one.name.replace('_', '-')}": one.annotation for one in inspect.signature(command).parameters.values()
    }
    leading: list[str] = []
    given: list[tuple[str, list[str]]] = []
    for index, argument in enumerate(arguments):
        if argument == "--":
            return [*tidied(arguments[:index], command), *arguments[index:]]
        if argument.startswith("--"):
            option, equals, value = argument.partition("=")
            given.append((option.replace("_", "-"), [os.path.expanduser(value)] if equals else []))
        else:
            takes_more = given and _takes_more(kinds.get(given[-1][0]), given[-1][1])
            (given[-1][1] if takes_more else leading).append(os.path.expanduser(argument))
    options: dict[str, list[str]] = {}
    for option, values in given:
        kind = kinds.get(option)
        if int in (kind, *get_args(kind)):
            values = [value if number(value) is None else str(number(value)) for value in values]
        if get_origin(kind) is tuple:
            options.setdefault(option, []).extend(values)
        elif options.setdefault(option, values) != values:
            raise ValueError(f"{option} is given twice, as {' '.join(options[option])} and as {' '.join(values)}")
    return leading + [word for option, values in options.items() for word in _words(option, values)]


def _takes_more(kind: Any, values: list[str]) -> bool:
    return get_origin(kind) is tuple or (kind is not bool and not values)


def _words(option: str, values: list[str]) -> list[str]:
    return [f"{option}={values[0]}"] if len(values) == 1 and values[0].startswith("-") else [option, *values]
