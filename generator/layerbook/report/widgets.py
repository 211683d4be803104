"""The tables and charts of a page, and the data file that feeds them in the browser."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Literal

import msgspec
import numpy as np

from layerbook.model.arrays import Floats
from layerbook.model.columns import Column
from layerbook.model.units import human

SHARE = Column("share_pct", "Share", "pct", "Of the sum of all layers' time, which may differ from the step.")


Mark = Literal["best", "doubted"]
_DIGITS = 12
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all that a float holds exactly
_LIKELY_FIGURES = ("change_us", "change_pct", "mean_us", "duration_us", "time_us", "step_us")
_SIZES = ("shape", "input_shape", "output_shape", "base_shape", "new_shape", "differing")


class Cell(msgspec.Struct, frozen=True, gc=False):
    key: str
    classes: str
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
    marks: dict[str, list[Mark | None]] = field(default_factory=dict)  # by column
    # What a narrow screen shows first: the columns that name a row, and its main figure. Both are guessed if not given.
    names: tuple[str, ...] = ()
    figure: str | None = None

    def add(
        self,
        column: Column,
        values: Sequence[Any] | np.ndarray[Any, Any],
        *,
        links: Sequence[str | None] | None = None,
        marks: Sequence[Mark | None] = (),
        hidden: bool = False,
    ) -> Table:
        """Add a column, unless it has no known value."""
        plain = _plain(values)
        if not plain or plain.count(None) < len(plain):
            self.columns.append(column)
            self.data[column.key] = plain
            if links:
                self.links[column.key] = list(links)
            if any(marks):
                self.marks[column.key] = list(marks)
            if hidden:
                self.hidden.append(column.key)
        return self

    @property
    def size(self) -> int:
        return len(next(iter(self.data.values()), ()))

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if column.key not in self.hidden]

    @cached_property
    def roles(self) -> dict[str, str]:
        """By key, the classes by which a narrow screen orders and wraps columns. Ask only once the table is filled."""
        shown = {column.key: column for column in self.shown}
        texts = [key for key, column in shown.items() if not column.numeric]
        names = [key for key in self.names if key in shown] or texts[:1] or list(shown)[:1]
        amounts = [key for key, column in shown.items() if column.unit not in ("text", "id")]
        figures = [
            key for key in (self.figure, *_LIKELY_FIGURES, *amounts) if key and key in shown and key not in names
        ]
        roles = dict(zip(names, ("lb-name", "lb-second"), strict=False)) | dict.fromkeys(figures[:1], "lb-main")
        roles = ({"verdict": "lb-outcome"} if "verdict" in shown else {}) | roles
        return roles | {key: f"{roles.get(key, '')} lb-sizes".strip() for key in _SIZES if key in self.data}

    def add_selection(self, fragment: str, label: str, indices: list[int]) -> str:
        """Gives a link that narrows the table to the rows with these indices."""
        self.options.setdefault("selections", {})[fragment] = {"label": label, "indices": indices}
        return f"#{fragment}"

    def classes(self, column: Column) -> str:
        own = ("lb-number" if column.numeric else "lb-text", self.roles.get(column.key))
        return " ".join(filter(None, own)) + f" lb-col-{column.key}" * column.key.isidentifier()

    @property
    def preview_rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*map(self._preview_cells, self.shown), strict=True))

    def _preview_cells(self, column: Column) -> Iterator[Cell]:
        key, classes = column.key, self.classes(column)
        longest = 1000 if key in ("cause", "finding") else 160
        links, marks = self.links.get(key, repeat(None)), self.marks.get(key, repeat(None))
        for value, link, mark in zip(self.data[key][: self.preview], links, marks, strict=False):
            text = human(value, column.unit)
            shown = text if len(text) <= longest else f"{text[:longest]}…"
            own = f"{classes} lb-{mark}" if mark else classes
            if value is None:
                yield Cell(key, f"{own} lb-none", None, shown, None)
            else:
                yield Cell(key, own, value, shown, link)

    def payload(self) -> dict[str, Any]:
        return {
            "columns": [[column.key, column.label, column.unit, column.meaning] for column in self.columns],
            "data": [self.data[column.key] for column in self.columns],
            "links": self.links,
            "hidden": self.hidden,
            "marks": self.marks,
            "roles": self.roles,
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

    @property
    def fragments(self) -> list[str]:
        """Where the plain tables link to within their own page."""
        links = (
            link for table in self.tables.values() for links in table.links.values() for link in links[: table.preview]
        )
        return [link[1:] for link in links if link and link.startswith("#")]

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
        has_floats = any(issubclass(kind, float) for kind in set(map(type, values)))
        return [_short(one) if isinstance(one, float) else one for one in values] if has_floats else list(values)
    if values.dtype.kind != "f":
        return list(values.tolist())
    values = values.astype(np.float64)
    sizes = np.abs(values)
    is_whole = (values == np.floor(values)) & (sizes < 2**53)
    if is_whole.all():
        return list(values.astype(np.int64).tolist())
    is_usual = ~is_whole & (sizes > 1e-9) & (sizes < 1e11)
    if is_usual.all():
        return list(_all_short(values).tolist())
    plain = np.full(len(values), None)
    plain[is_whole] = values[is_whole].astype(np.int64)
    plain[is_usual] = _all_short(values[is_usual])
    others = ~(is_whole | is_usual | np.isnan(values))
    plain[others] = list(map(_short, values[others].tolist()))
    return list(plain.tolist())


def _all_short(values: Floats) -> Floats:
    """As `_short` of each, for fractions of a usual size.

    A whole number over an exact power of ten is the float that is nearest to that decimal, and so prints as short.
    """
    scales = _POWERS_OF_TEN[_DIGITS - 1 - np.floor(np.log10(np.abs(values))).astype(np.int64)]
    rounded: Floats = np.rint(values * scales) / scales
    return rounded


def _short(value: float) -> float | None:
    if value.is_integer():
        return int(value) if abs(value) < 2**53 else value
    return float(f"{value:.{_DIGITS}g}") if value == value else None
