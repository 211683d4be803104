"""The tables and charts of a page, and the data file that feeds them in the browser."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from layerbook.model.columns import Column
from layerbook.model.units import human

SHARE = Column("share_pct", "Share", "pct", "Of the sum of all layers' time.")


class Cell(NamedTuple):
    column: Column
    value: Any
    text: str
    link: str | None


@dataclass
class Table:
    """Columns of equal length.

    A page shows the first `preview` rows as plain HTML. An `interactive` table then takes their place with all rows.
    """

    columns: list[Column] = field(default_factory=list)
    data: dict[str, list[Any]] = field(default_factory=dict)
    links: dict[str, list[str | None]] = field(default_factory=dict)  # by column
    hidden: list[str] = field(default_factory=list)
    preview: int = 15
    interactive: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # for tables.js

    def add(
        self,
        column: Column,
        values: Sequence[Any] | np.ndarray[Any, Any],
        *,
        links: Sequence[str | None] | None = None,
        hidden: bool = False,
    ) -> Table:
        """Add a column, unless it has no known value."""
        plain = _plain(values)
        if not plain or plain.count(None) < len(plain):
            self.columns.append(column)
            self.data[column.key] = plain
            if links:
                self.links[column.key] = list(links)
            if hidden:
                self.hidden.append(column.key)
        return self

    @property
    def size(self) -> int:
        return len(next(iter(self.data.values()), ()))

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if column.key not in self.hidden]

    @property
    def preview_rows(self) -> list[list[Cell]]:
        shown = self.shown
        return [[self._cell(column, row) for column in shown] for row in range(min(self.size, self.preview))]

    def _cell(self, column: Column, row: int) -> Cell:
        value = self.data[column.key][row]
        link = self.links[column.key][row] if column.key in self.links else None
        return Cell(column, value, human(value, column.unit), link)

    def payload(self) -> dict[str, Any]:
        return {
            "columns": [[column.key, column.label, column.unit, column.meaning] for column in self.columns],
            "data": [self.data[column.key] for column in self.columns],
            "links": self.links,
            "hidden": self.hidden,
            "interactive": self.interactive or self.size > self.preview,
            **self.options,
        }


@dataclass
class Chart:
    """One of the kinds in `charts.py`, drawn from a table of the same page."""

    kind: str
    title: str
    table: str
    options: dict[str, Any] = field(default_factory=dict)  # for that kind's script in `assets/js/charts/`

    def payload(self) -> dict[str, Any]:
        return {"kind": self.kind, "title": self.title, "table": self.table, **self.options}


@dataclass
class Widgets:
    tables: dict[str, Table] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    def script(self) -> bytes:
        tables = {name: table.payload() for name, table in self.tables.items()}
        charts = {name: chart.payload() for name, chart in self.charts.items()}
        return data_script({"tables": tables, "charts": charts, **self.extra})


def data_script(payload: object) -> bytes:
    """Data as a classic script, because `fetch` and modules fail on file://."""
    return b"document.currentScript.layerbook = " + msgspec.json.encode(payload) + b";\n"


def _plain(values: Sequence[Any] | np.ndarray[Any, Any]) -> list[Any]:
    """Python values with None for NaN, and without the digits that only floating point put there."""
    if not isinstance(values, np.ndarray):
        return [_short(value) if isinstance(value, float) else value for value in values]
    plain: list[Any] = values.tolist()
    return list(map(_short, plain)) if values.dtype.kind == "f" else plain


def _short(value: float) -> float | None:
    if value.is_integer():
        return int(value) if abs(value) < 2**53 else value
    return float(f"{value:.12g}") if value == value else None
