"""What the commands that show a board share: its columns, its files, and how paths are typed and printed."""

import dataclasses
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from noma_agents.catalogue import canonical
from noma_bench.board import Board
from noma_bench.tables import Table
from noma_envs import checks

TABLE_SUFFIXES = (".md", ".csv", ".tex")


def stem(path: Path, suffixes: Sequence[str], name: str) -> Path:
    """Where files that differ in their suffix go. Any other dot is part of the name, and a folder gets `name`."""
    if path.is_dir():
        return path / name
    return path.with_suffix("") if path.suffix.lower() in suffixes else path


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)


def pasteable(path: Path) -> str:
    """For a printed command, in which a bare name could be taken for an agent or an option."""
    bare = len(path.parts) == 1 or str(path)[0] in "-~"
    return shlex.quote(os.path.join(os.curdir, path) if bare else str(path))


def row_name(board: Board, typed: str | None) -> str | None:
    """The entry that was meant: one with just this name, or else an agent in any case or a folder with its slash."""
    if typed is None or typed in (row.name for row in board.rows):
        return typed
    return canonical(typed.rstrip("/" + os.sep))


def table(board: Board, against: str | None, columns: Sequence[str], wide: bool) -> Table:
    """With `columns`, the entries' names and only those. A column goes by its heading, or the start of it."""
    if not columns:
        return board.table(against, wide)
    whole = board.table(against, True)
    headings = whole.columns
    aliases = {"score": headings[1], "interval": next((one for one in headings if "interval" in one), headings[1])}
    typed = [word.strip() for column in columns for word in column.split(",") if word.strip()]
    kept = [headings[0], *(aliases.get(word.lower()) or _heading(word, headings) for word in typed)]
    rows = [(group, {column: cells.get(column, "") for column in kept}) for group, cells in whole.rows]
    return dataclasses.replace(whole, rows=rows)


def _heading(word: str, headings: list[str]) -> str:
    same = [heading for heading in headings if heading.lower() == word.lower()]
    found = same or [heading for heading in headings if heading.lower().startswith(word.lower())]
    if len(found) > 1:
        raise ValueError(f"the column {word!r} could be {' or '.join(map(repr, found))}")
    checks.choice("column", found[0] if found else word, headings)
    return found[0]


def save_tables(board: Board, against: str | None, columns: Sequence[str], where: Path) -> None:
    """Unless columns are chosen, Markdown and CSV get all of them, and LaTeX those that fit a page."""
    table(board, against, columns, True).save(where, (".md", ".csv"))
    on_a_page = ("score", "interval", *((f"less {against}",) if against else ()), "reward", "decision")
    table(board, against, columns or on_a_page, True).save(where, (".tex",))
