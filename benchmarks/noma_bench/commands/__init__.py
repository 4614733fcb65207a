"""The subcommands of `noma`."""

import ast
from typing import Any


def assignments(items: tuple[str, ...]) -> dict[str, Any]:
    """`KEY=VALUE` items. A value is a Python literal, or else plain text."""
    values = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not equals:
            raise ValueError(f"expected KEY=VALUE, not {item!r}")
        try:
            values[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            values[key] = text
    return values
