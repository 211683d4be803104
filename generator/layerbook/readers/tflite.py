"""TFLite and LiteRT: the operator profile of `benchmark_model`, as a log or as CSV."""

from __future__ import annotations

import re

from layerbook.model.errors import TraceError
from layerbook.model.facts import facts_from
from layerbook.model.layers import make_layers
from layerbook.model.notes import Code, Note
from layerbook.model.run import Run
from layerbook.readers.source import Source
from layerbook.readers.text.grid import Grid, Row, split_cells
from layerbook.readers.text.logs import without_prefix
from layerbook.readers.text.numbers import split_quantity
from layerbook.readers.text.sheet import Sheet

_RUN_ORDER = re.compile(r"={3,} ?Run Order ?={3,}")
_REGULAR = "Operator-wise Profiling Info for Regular Benchmark Runs"
_END = re.compile(r"={3,}|Number of nodes|Timings|Subgraph \(|Delegate internal")
_NUMBER = r"-?(?:[\d.]+(?:e[+-]?\d+)?|nan|inf)%?"


def recognise(source: Source) -> bool:
    return source.text.mentions("run order") and bool(source.text.lines_with(_RUN_ORDER))


def read(source: Source) -> Run:
    lines = [without_prefix(line).strip() for line in source.text.lines]
    banner = _main_table(lines)
    sheet = Sheet(_grid(lines, banner))
    kind, name, time = (sheet.required(title, title.replace(" ", "")) for title in ("node type", "name", "avg ms"))
    rows = sheet.grid.rows
    sheet.learn_style(cell for row in rows for cell in row.cells)
    called, percent = sheet.column("timescalled"), sheet.column("%")
    calls = [sheet.amount(row, called) for row in rows]
    each = [sheet.time_us(row, time) for row in rows]
    times = [us and us * (count or 1) for us, count in zip(each, calls, strict=True)]
    stated = _figure(r"Timings \(microseconds\):(?:.*avg=|.*curr=)", lines[banner:])
    shares = [sheet.amount(row, percent) for row in rows]
    known = [share for share in shares if share is not None]
    # Call counts are rounded down. Where they vary between runs, the shares of the stated total are the truth.
    if stated and len(known) == len(rows) and abs(sum(known) - 100) < 1 and sum(filter(None, times)) < 0.98 * stated:
        times = [share * stated / 100 for share in known]
    columns = {"name": [row.cells[name] for row in rows], "type": [row.cells[kind] for row in rows]}
    graph = next((match[1] for line in lines if (match := re.match(r"Graph: \[(.+)\]", line))), "")
    return Run(
        format="tflite",
        producer="TFLite benchmark_model",
        basis="step",
        columns=make_layers({**columns, "duration_us": times, "calls": calls}),
        facts=facts_from("recorded", framework="TFLite", model=re.split(r"[/\\]", graph)[-1].removesuffix(".tflite")),
        step_us=_latency_us(lines),
        stated_total_us=stated,
        notes=[*sheet.notes(), *_limits(columns["name"], columns["type"])],
    )


def _main_table(lines: list[str]) -> int:
    """The first table of the regular runs. An earlier one covers initialisation, and later ones repeat time."""
    regular = max((number for number, line in enumerate(lines) if _REGULAR in line), default=-1)
    banner = next((n for n, line in enumerate(lines) if n > regular and _RUN_ORDER.search(line)), None)
    if banner is None or (regular < 0 and any("Benchmark Initialization" in line for line in lines)):
        raise TraceError("it profiles only the initialisation; is the log cut short?")
    return banner


def _grid(lines: list[str], banner: int) -> Grid:
    body = [(number, line) for number, line in enumerate(lines[banner + 1 :], banner + 2) if line.strip(",;\t")]
    header_line, title = body[0] if body else (banner + 1, "")
    delimiter = "" if "[" in title else max(",;\t", key=title.count)
    header = split_cells(title.rstrip(delimiter), delimiter) if delimiter else re.findall(r"\[([^\]]+)\]", title)
    if delimiter and any(title.strip().lower() == "name" for title in header[:-1]):
        raise TraceError(
            "`name` must be the last column, as types hold unquoted commas; use the file as written", header_line
        )
    rows = []
    for number, line in body[1:]:
        if _END.match(line.lstrip('"')):
            break
        cells = _csv_cells(line, delimiter, len(header)) if delimiter else _log_cells(line, len(header))
        if len(cells) != len(header):
            raise TraceError(f"the row does not have the {len(header)} cells of its header", number)
        rows.append(Row(number, cells))
    else:
        raise TraceError("the file is cut short within its Run Order table")
    return Grid(header, rows, delimiter, header_line)


def _csv_cells(line: str, delimiter: str, width: int) -> list[str]:
    """Nothing is quoted. A type may hold commas, while those in a name have become tabs; so split from the right."""
    cells = split_cells(line.rstrip(delimiter), delimiter)
    kind = ", ".join(cells[: len(cells) - width + 1])
    return [kind, *cells[1 - width : -1], cells[-1].replace("\t", ",")] if len(cells) >= width > 2 else cells


def _log_cells(line: str, width: int) -> list[str]:
    match = re.fullmatch(rf"(.*?\S)\s+((?:{_NUMBER}\s+){{{max(0, width - 2)}}})(\S.*)", line[:5000])
    return [match[1], *match[2].split(), match[3]] if match else []


def _figure(lead: str, lines: list[str]) -> float | None:
    found = next((match[1] for line in lines if (match := re.search(rf"{lead}([\d.e+]+)", line))), "")
    digits = split_quantity(found)
    try:
        return float(digits[0]) if digits and float(digits[0]) < 1e18 else None
    except ValueError:
        return None


def _latency_us(lines: list[str]) -> float | None:
    """LiteRT gives it in milliseconds, on a line of its own."""
    in_ms = _figure(r"Inference \(avg\): +(?=[\d.]+ ms)", lines)
    return _figure(r"Inference timings in us:.*Inference \(avg\): ", lines) or (in_ms and in_ms * 1000)


def _limits(names: list[str], types: list[str]) -> list[Note]:
    notes = [
        Note(Code.FORMAT_LIMIT, "It has no shapes, memory or device name, and each time is a mean with no spread.")
    ]
    if any(re.search(r"(?i)delegate\w*$", kind) for kind in types):
        text = "A delegate's node hides all the operators that it runs. Run without the delegate to see each"
        notes.append(Note(Code.MERGED_LAYERS, f"{text}: --use_xnnpack=false --use_gpu=false."))
    elif any(name.startswith("Delegate/") for name in names):
        text = "A delegate can merge layers into one row, out of order. Run with --use_xnnpack=false to see each."
        notes.append(Note(Code.MERGED_LAYERS, text))
    return notes
