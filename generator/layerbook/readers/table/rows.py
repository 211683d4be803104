"""Tells the layers of a table from its totals, repeated headers and surrounding text."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from layerbook.model.errors import TraceError
from layerbook.model.notes import Code, Note
from layerbook.model.units import counted, listed
from layerbook.readers.kernel_rows import is_api_call
from layerbook.readers.table.headers import Header, is_header
from layerbook.readers.text.cuts import STATISTIC, TOTAL
from layerbook.readers.text.grid import SPACES, Grid, Row
from layerbook.readers.text.numbers import is_missing, split_quantity
from layerbook.readers.text.units import TIME, plain_unit

_SHOWING = re.compile(r"Showing [\d,.]+ to [\d,.]+ of ([\d,.]+) entries(?: \(filtered from ([\d,.]+))?")


@dataclass
class Body:
    layers: list[Row] = field(default_factory=list)
    total: Row | None = None
    notes: list[Note] = field(default_factory=list)


def sort_rows(header: Header, grid: Grid) -> Body:
    body = Body()
    width, time = len(header.titles), header.known["duration_us"].position
    asides: list[Row] = []
    for row in _without_unit_row(header, grid.rows):
        cells = row.cells
        if len(cells) > time and split_quantity(cells[time]):
            if len(cells) == width:
                body.layers.append(row)
                continue
            _check_width(row, width, grid.delimiter)
        elif [cell for cell in cells if cell] == [title for title in header.titles if title]:
            continue
        elif is_header(cells):
            body.notes.append(
                Note(Code.TABLES_SKIPPED, f"A second table starts at line {row.line}. Only the first was read.")
            )
            break
        elif _is_text(row, header, grid.delimiter):
            asides.append(row)
            continue
        body.layers.append(Row(row.line, cells[:width] + [""] * (width - len(cells))))
    _set_totals_aside(header, body)
    _set_api_calls_aside(header, body)
    if not body.layers:
        raise TraceError("the table has a header but no rows", header.line)
    _note_asides(asides, body)
    return body


def _set_api_calls_aside(header: Header, body: Body) -> None:
    """nvprof and rocprof list the host's calls beside the kernels that these wait for."""
    name = header.known["name"].position
    others = [row for row in body.layers if "API calls" not in row.cells and not is_api_call(row.cells[name])]
    if others and len(others) < len(body.layers):
        calls = counted(len(body.layers) - len(others), "row")
        body.notes.append(Note(Code.ROWS_LEFT_OUT, f"Left out: {calls} of API calls, whose time is the host's."))
        body.layers, body.total = others, None


def _without_unit_row(header: Header, rows: list[Row]) -> list[Row]:
    """Some tables give their units in a row of their own, under the names."""
    time = header.known["duration_us"].position
    units = [plain_unit(cell.strip("()[]")) for cell in rows[0].cells] if rows else []
    if len(units) <= time or units[time] not in TIME:
        return rows
    for key, known in header.known.items():
        if known.position < len(units) and not known.unit:
            header.known[key] = replace(known, unit=units[known.position])
    return rows[1:]


def _check_width(row: Row, width: int, delimiter: str) -> None:
    if any(row.cells[width:]):
        cause = f"the row has {len(row.cells)} cells but the header has {width}"
        raise TraceError(f"{cause}; put quotes around cells that hold {delimiter!r}", row.line)
    if delimiter == SPACES and len(row.cells) < width and not TOTAL.fullmatch(row.cells[0]):
        raise TraceError("the row has an empty cell, and spaces do not show which; save the table as CSV", row.line)


def _is_text(row: Row, header: Header, delimiter: str) -> bool:
    """A title, comment or footer, as opposed to a layer whose time is missing or damaged."""
    filled = [cell for cell in row.cells if cell]
    if not delimiter:
        return not filled
    if row.cells[0].startswith(("#", "```")) or _SHOWING.search(delimiter.join(row.cells)):
        return True
    time = header.known["duration_us"].position
    no_time = len(row.cells) <= time or is_missing(row.cells[time])
    short = len(row.cells) < len(header.titles)
    prose = short and not any(map(split_quantity, filled)) and " " in filled[0] if filled else True
    return (len(filled) < 2 and no_time and (short or len(header.titles) > 2)) or (prose and no_time)


@lru_cache(maxsize=16_384)  # the tables of one model share their names
def _may_name_a_summary(name: str) -> bool:
    return bool(TOTAL.fullmatch(name) or STATISTIC.fullmatch(name)) or is_missing(name)


def _set_totals_aside(header: Header, body: Body) -> None:
    texts = [f.position for key, f in header.known.items() if key in ("name", "type", "index")] + [0]
    texts += [f.position for f in header.other.values()]
    name = header.known["name"].position
    marks = {header.known[key].position for key in ("type", "index") if key in header.known} - {name}

    def is_summary(row: Row, label: re.Pattern[str]) -> bool:
        # A layer may be called `total` or `sum`, but then it has a type or an index, as the others do.
        if not _may_name_a_summary(row.cells[name]):
            return False
        labelled = {position for position in texts if label.fullmatch(row.cells[position])}
        return bool(labelled) and all(is_missing(row.cells[position]) for position in (marks | {name}) - labelled)

    summaries: list[Row] = []
    layers: list[Row] = []
    for row in body.layers:
        (summaries if is_summary(row, TOTAL) else layers).append(row)
    # With no type or index to go by, `mean` and `max` may well be layers.
    while layers and marks and is_summary(layers[-1], STATISTIC):
        summaries.append(layers.pop())
    body.layers = layers
    totals = [row for row in summaries if re.search("(?i)(?<!sub)(?<!sub-)total|gesamt|sum|合计", " ".join(row.cells))]
    body.total = totals[-1] if totals else None
    if others := [row for row in summaries if row is not body.total]:
        body.notes.append(
            Note(
                Code.ROWS_LEFT_OUT, f"{counted(len(others), 'row')} of subtotals or statistics did not count as layers."
            )
        )


def _note_asides(asides: list[Row], body: Body) -> None:
    first, last = body.layers[0].line or 0, body.layers[-1].line or 0
    if inside := [str(row.line) for row in asides if first < (row.line or 0) < last]:
        body.notes.append(
            Note(
                Code.ROWS_LEFT_OUT,
                f"Text with no time stands between the rows and was left out: line {listed(inside)}.",
            )
        )
    for row in asides:
        if match := _SHOWING.search(",".join(row.cells)):
            stated = int(re.sub(r"\D", "", match[2] or match[1])[:15] or 0)
            if stated > len(body.layers):
                text = f"This copy is partial: it holds {len(body.layers):,} of the {stated:,} rows that it announces."
                body.notes.append(Note(Code.ROWS_MISSING, f"{text} Totals cover only those."))
