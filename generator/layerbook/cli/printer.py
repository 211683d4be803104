"""Prints for people at a terminal, and plainly when piped."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from layerbook.model.text import printable

if TYPE_CHECKING:
    from layerbook.report import widgets

_PIPED_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which is the status of a regression."""
        self.quiet = True
        raise BrokenPipeError


class Printer:
    def __init__(self, *, is_held: bool = False) -> None:
        """One that is held gathers its text in `held`, as it would look on the terminal."""
        self._is_held, self.held = is_held, ""
        self._console = _Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False, emoji=False)

    def line(self, text: str = "", style: str = "") -> None:
        with self._console.capture() as captured:
            self._console.print(Text(printable(text), style), soft_wrap=True)
        self.write(captured.get())

    def write(self, rendered: str) -> None:
        if self._is_held:
            self.held += rendered
        else:
            self._console.file.write(rendered)
            self._console.file.flush()

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def preview(self, table: widgets.Table) -> None:
        """The rows that a page shows of it at first."""
        headers = [">" * column.numeric + column.label for column in table.shown]
        self.table(headers, ([cell.text for cell in row] for row in table.preview_rows))

    def table(self, columns: list[str], rows: Iterable[Iterable[str]]) -> None:
        """A column whose title starts with `>` is set to the right."""
        table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(c.strip(">") for c in columns))
        for title in columns:
            right = title.startswith(">")
            table.add_column(title.lstrip(">"), justify="right" if right else "left", no_wrap=right, overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        with self._console.capture() as captured:
            self._console.print(table)
        self.write(re.sub(r" +\n", "\n", captured.get()))
