"""From what people type to keywords' values. No keyword is known here by name: the task or learner checks them."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from noma_agents.catalogue import canonical
from noma_bench import units
from noma_envs import TASKS, tasks

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_NUMBER = r"[-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_QUANTITY = re.compile(rf"({_NUMBER}) ?((?![eE]\b)[A-Za-zµ/]+)")
_KEY = re.compile(r"\s*([A-Za-z_][\w.-]*)\s*=(.*)", re.DOTALL)
_TOKEN = re.compile(r"""(?<![\w.])(?:"[^"]*"|'[^']*')|.""", re.DOTALL)  # a quoted text, or one character


def assignments(items: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` items. A value is a number, with or without a unit, True, False, None, a sequence, or plain text."""
    values: dict[str, Any] = {}
    for key, text in _pairs(items):
        value = _value(key, text)
        if values.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice, as {values[key]!r} and as {value!r}")
    return values


def grid(items: Sequence[str]) -> dict[str, list[Any]]:
    """`KEY=A,B,C` items, or `KEY=[A,B,C]`. A key that comes again gets more values."""
    axes: dict[str, list[Any]] = {}
    for key, text in _pairs(items):
        found, known = _value(key, text), axes.setdefault(key, [])
        for value in found if isinstance(found, tuple | list) else [found]:
            if value not in known:
                known.append(value)
        if not known:
            raise ValueError(f"{key} has no values")
    return axes


def settings_like(defaults: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Whole numbers become floats where a learner's defaults are, so that 1 and 1.0 name the same run."""
    return {
        key: float(value) if type(value) is int and isinstance(getattr(defaults, key, None), float) else value
        for key, value in values.items()
    }


def number(text: str) -> int | float | None:
    """An integer wherever the number is whole, since that passes for either. None if `text` is no number."""
    if not re.fullmatch(rf"{_NUMBER}|[-+]?inf", text):
        return None
    for kind in (int, float):
        try:
            return _whole(kind(text))
        except ValueError:
            continue
    return None


def task_id(text: str) -> str:
    """The registered id that is meant: one in any case, or `module:id`."""
    return tasks.task_id(text if text in TASKS else next((one for one in TASKS if one.lower() == text.lower()), text))


def entry_name(text: str) -> str:
    """One name for all the ways to type an agent or a folder."""
    return canonical(text) if not os.path.dirname(text) else text.rstrip("/" + os.sep) or text


def _whole(value: int | float) -> int | float:
    return int(value) if abs(value) < 2**53 and value == int(value) else value


def _pairs(items: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The shell cuts `a=[1, 2]` in two, and leaves `a=1,b=2` in one."""
    pairs: list[list[str]] = []
    for item in items:
        _, _, text = item.partition("=")
        whole = os.path.exists(text) or "'" in text or '"' in text
        for part in [item] if whole else re.split(r",\s*(?=[A-Za-z_]\w*=)", item):
            if match := _KEY.fullmatch(part):
                pairs.append([match[1].replace("-", "_"), match[2].strip()])
            elif pairs and (pairs[-1][1].endswith(",") or _depth(pairs[-1][1]) > 0):
                pairs[-1][1] += f" {part}"
            else:
                raise ValueError(f"expected KEY=VALUE, with no spaces, not {part!r}. Names go before the options")
    for key, text in pairs:
        if not text:
            raise ValueError(f"{key}= has no value")
        yield key, text


def _depth(text: str) -> int:
    return sum((token in "([{") - (token in ")]}") for token in _TOKEN.findall(text))


def _parts(text: str) -> list[str]:
    """`text`, cut at the commas that no bracket or quote encloses."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _value(key: str, text: str) -> Any:
    parts = _parts(text)
    if (len(parts) > 1 or _depth(text)) and os.path.exists(os.path.expanduser(text)):
        return os.path.expanduser(text)
    if _depth(text):
        raise ValueError(f"the brackets of {key}={text} do not match")
    if len(parts) > 1:
        return tuple(_sequence(key, parts))
    if text[0] + text[-1] == "[]":
        return _sequence(key, _parts(text[1:-1]))
    if text[0] + text[-1] == "()":
        return _value(key, text[1:-1].strip()) if text[1:-1].strip() else ()
    if text[0] + text[-1] in ("{}", "''", '""'):
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError) as error:
            raise ValueError(f"cannot read {key}={text} as Python would") from error
    return _single(key, text)


def _sequence(key: str, parts: list[str]) -> list[Any]:
    parts = parts if parts[-1] else parts[:-1]
    if not all(parts):
        raise ValueError(f"{key} has an empty place between two commas")
    bare = [part for part in parts if number(part) is not None]
    for quantity in filter(None, map(_QUANTITY.fullmatch, parts if units.has_unit(key) else ())):
        for part in bare:  # as in 20,30,40dBm. But 0 is the same in most units
            if units.in_own_unit(key, part, quantity[2]) != number(part):
                raise ValueError(f"{key} has a unit in {quantity[0]} and none in {part}: give each value its unit")
    return [_value(key, part) for part in parts]


def _single(key: str, text: str) -> Any:
    signed = text.replace("\N{MINUS SIGN}", "-")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if (value := number(signed)) is not None:
        return value
    if units.has_unit(key) and (match := _QUANTITY.fullmatch(signed)):
        return _whole(units.in_own_unit(key, match[1], match[2]))
    return os.path.expanduser(text)
