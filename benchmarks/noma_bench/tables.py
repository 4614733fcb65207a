"""One table for the terminal, Markdown, CSV and LaTeX. Every cell stays plain text in each."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from noma_agents.storage import write_atomically

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def plain(text: str) -> str:
    """On one line, with no control codes."""
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[tuple[str, dict[str, str]]]  # (group, cells by column). Groups run together, and may be empty
    notes: tuple[str, ...] = ()  # sentences below the table, in all but CSV

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for _, cells in self.rows for column in cells))

    def groups(self) -> list[tuple[str, list[list[str]]]]:
        return [
            (plain(group), [[plain(cells.get(column, "")) for column in self.columns] for _, cells in rows])
            for group, rows in groupby(self.rows, key=lambda row: row[0])
        ]

    def show(self) -> None:
        console = Console(width=10_000)  # a narrow terminal wraps lines, which beats cutting figures short
        console.print(Text(plain(self.title), style="bold"))
        groups = self.groups()
        widths = [max(len(row[i]) for _, rows in groups for row in rows) for i in range(len(self.columns))]
        for index, (group, rows) in enumerate(groups):
            table = RichTable(box=None, show_header=index == 0, pad_edge=False)
            for i, column in enumerate(self.columns):
                width = max(widths[i], *map(len, column.split()))
                left = i == 0 or not any(re.match(r"[-+]?\d", row[i]) for _, every in groups for row in every)
                table.add_column(Text(plain(column)), width=width, justify="left" if left else "right")
            if index == 0:
                console.print(table)
                table.show_header = False
            for row in rows:
                table.add_row(*map(Text, row))
            if group:
                console.print(Text(group, style="cyan"))
            console.print(table)
        for note in self.notes:
            console.print(Text(plain(note)))

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", plain(text))

        lines = [[escaped(column) for column in self.columns], ["---"] + ["--:"] * (len(self.columns) - 1)]
        for group, rows in self.groups():
            lines += [[f"**{escaped(group)}**"] + [""] * (len(self.columns) - 1)] if group else []
            lines += [[escaped(cell) for cell in row] for row in rows]
        notes = "".join(f"\n{escaped(note)}\n" for note in self.notes)
        return f"{escaped(self.title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + notes

    def csv(self) -> str:
        def inert(text: str) -> str:  # a spreadsheet would run it as a formula
            return f"'{text}" if re.match(r"\s*[=+\-@]", text) and not re.fullmatch(r"[-+]?[\d.]+", text) else text

        rows = [[*row, group] for group, rows in self.groups() for row in rows]
        csv.writer(out := io.StringIO()).writerows([map(inert, row) for row in [[*self.columns, "group"], *rows]])
        return out.getvalue()

    def latex(self) -> str:
        """A `tabular` for the booktabs package."""

        def line(cells: list[str]) -> str:
            return " & ".join(plain(cell).translate(str.maketrans(_LATEX)) for cell in cells)

        count = len(self.columns)
        lines = [
            f"% {plain(self.title)}",
            rf"\begin{{tabular}}{{l{'r' * (count - 1)}}}",
            r"\toprule",
            line(self.columns) + r" \\",
        ]
        for group, rows in self.groups():
            lines += [
                r"\midrule",
                *([rf"\multicolumn{{{count}}}{{l}}{{\emph{{{line([group])}}}}} \\"] if group else []),
            ]
            lines += [line(row) + r" \\" for row in rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", *(f"% {plain(note)}" for note in self.notes), ""])

    def save(self, stem: Path, suffixes: tuple[str, ...] = (".md", ".csv", ".tex")) -> None:
        writers = {".md": self.markdown, ".csv": self.csv, ".tex": self.latex}
        for suffix in suffixes:
            write_atomically(stem.with_name(stem.name + suffix), writers[suffix]().encode())
