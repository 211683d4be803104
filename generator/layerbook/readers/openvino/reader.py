"""OpenVINO: the performance counters of `benchmark_app`, from its reports or its console."""

from __future__ import annotations

import re
from collections import Counter
from statistics import fmean

from layerbook.model.errors import NotATraceError, TraceError
from layerbook.model.facts import facts_from
from layerbook.model.layers import make_layers
from layerbook.model.notes import Code, Note
from layerbook.model.precision import precision_of
from layerbook.model.run import Run
from layerbook.model.units import counted
from layerbook.readers.openvino.other_reports import benchmark_beside, grid_of_json, is_benchmark_report, is_json_report
from layerbook.readers.source import Source
from layerbook.readers.text.grid import Grid, Row, find_grid
from layerbook.readers.text.logs import without_prefix
from layerbook.readers.text.sheet import Sheet, squeezed

_HINT = re.compile(r"(?i)exec[ _]?status|layerType: ")
_STATUS = re.compile(r"(?:Status\.)?(EXECUTED|NOT_RUN|OPTIMIZED_OUT)")
_CONSOLE = re.compile(
    rf"(.*?\S)\s+({_STATUS.pattern})\s+layerType: (\S+)\s+"
    r"(?:execType: (\S+)\s+)?realTime ?(\(\w+\))?: (\S+)(?:.*execType: (\S+))?"
)


def recognise(source: Source) -> bool:
    return is_json_report(source) or is_benchmark_report(source) or _has_counters(source)


def _has_counters(source: Source) -> bool:
    return source.text.mentions("status", "layertype: ") and any(
        "realtime" in squeezed(line[:2000]) for line in source.text.lines_with(_HINT)
    )


def read(source: Source) -> Run:
    sheet, benchmark = Sheet(_grid(source)), benchmark_beside(source)
    name, status = sheet.required("layerName", "layername"), sheet.required("execStatus", "execstatus")
    time, kind, kernel = (
        sheet.required("realTime (ms)", "realtime.*"),
        sheet.column("layertype"),
        sheet.column("exectype"),
    )
    blocks = _blocks(sheet, name, status, time)
    sheet.learn_style(cell for block in blocks for row in block for cell in row.cells[time:])
    # A detailed report repeats every layer for each infer request.
    layers: dict[tuple[str, int], tuple[Row, list[float | None]]] = {}
    for block in blocks:
        seen: Counter[str] = Counter()
        for row in block:
            if not re.search("NOT_RUN|OPTIMIZED_OUT", row.cells[status].upper()):
                seen[row.cells[name]] += 1
                layers.setdefault((row.cells[name], seen[row.cells[name]]), (row, []))[1].append(
                    _time_us(sheet, row, time)
                )
    rows = [row for row, _ in layers.values()]
    known = [[us for us in samples if us is not None] for _, samples in layers.values()]
    kernels = [sheet.text(row, kernel) for row in rows]
    columns = {
        "name": [row.cells[name] for row in rows],
        "type": [sheet.text(row, kind) for row in rows],
        "duration_us": [fmean(samples) if samples else None for samples in known],
        "backend": kernels,
        "precision": [precision_of(re.sub(r"^f(?=\d)", "fp", one.lower().rpartition("_")[2])) for one in kernels],
    }
    ordered = _in_execution_order([row.cells[name] for row in rows], list(map(sum, known)))
    notes = [*sheet.notes(), *_notes(len(blocks), len(blocks[0]) - len(rows), ordered=ordered)]
    if not benchmark.latency_us:
        notes.append(
            Note(Code.FORMAT_LIMIT, "Latency and device are in `benchmark_report.csv`; keep it beside this file.")
        )
    facts = facts_from("recorded", framework="OpenVINO", device=benchmark.device, batch_size=benchmark.batch_size)
    return Run(
        "openvino",
        "OpenVINO benchmark_app",
        "step",
        make_layers(columns),
        facts,
        step_us=benchmark.latency_us,
        ordered=ordered,
        notes=notes,
    )


def _grid(source: Source) -> Grid:
    if is_json_report(source):
        return grid_of_json(source)
    if not _has_counters(source):
        raise NotATraceError("it holds OpenVINO's settings and latency, which go with the counters report beside it")
    grid = _console_grid(source.text.lines) or find_grid(source.text.lines, _HINT, lambda cells: len(cells) > 2)
    if not grid:
        raise TraceError("its table has no columns")
    return grid


def _console_grid(lines: list[str]) -> Grid | None:
    """The lines of `-pc`, which label each field, in the shape of a report."""
    rows, unit = [], "(us)"  # older versions name no unit, and mean microseconds
    for number, line in enumerate(map(without_prefix, lines), 1):
        if "layerType: " in line and (match := _CONSOLE.match(line[:2000])):
            unit = match[6] or unit
            rows.append(Row(number, [match[1], match[2], match[4], match[5] or match[8] or "", match[7]]))
        elif line.startswith("Total time"):
            rows.append(Row(number, ["Total"]))
    header = ["layerName", "execStatus", "layerType", "execType", f"realTime {unit}"]
    return Grid(header, rows) if any(len(row.cells) > 1 for row in rows) else None


def _blocks(sheet: Sheet, name: int, status: int, time: int) -> list[list[Row]]:
    blocks: list[list[Row]] = [[]]
    for row in sheet.grid.rows:
        place = next(
            (place for place, cell in enumerate(row.cells) if _STATUS.fullmatch(cell.upper().removeprefix("STATUS."))),
            None,
        )
        if place is None and not sheet.text(row, status) and squeezed("".join(row.cells)).startswith("total"):
            blocks.append([])
        elif place is not None:
            # Nothing is quoted, so a name that holds the separator has spilt into further cells.
            spill = max(0, place - status) if name == 0 else 0
            cells = [sheet.grid.delimiter.join(row.cells[: spill + 1]), *row.cells[spill + 1 :]]
            if len(cells) <= max(name, time):
                raise TraceError("the row ends before its time; is the file cut short?", row.line)
            blocks[-1].append(Row(row.line, cells))
        elif len(row.cells) > time and sum(map(bool, row.cells)) > 3 and row.cells[:2] != sheet.grid.header[:2]:
            raise TraceError(f"`{sheet.text(row, status)[:60]}` is no status that OpenVINO writes", row.line)
    if not any(blocks):
        raise TraceError("the table has a header but no rows", sheet.grid.header_line)
    return [block for block in blocks if block]


def _time_us(sheet: Sheet, row: Row, column: int) -> float | None:
    if clock := re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d(?:\.\d+)?)", row.cells[column]):  # as builds of 2022 wrote it
        return (int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])) * 1e6
    return sheet.time_us(row, column)


def _in_execution_order(names: list[str], times: list[float]) -> bool:
    """Some devices list layers by name, and `-pcsort` lists them by time."""
    return len(names) < 5 or (names != sorted(names) and times != sorted(times, reverse=True))


def _notes(requests: int, idle: int, *, ordered: bool) -> list[Note]:
    notes = [Note(Code.FORMAT_LIMIT, "It has no shapes or memory.")]
    if requests > 1:
        notes.append(Note(Code.MEANING_OF_TIME, f"Each time is the mean of {requests} infer requests."))
    if idle > 0:
        notes.append(
            Note(
                Code.ROWS_LEFT_OUT,
                f"Left out: {counted(idle, 'node')} that did not run, such as inputs and fused operators.",
            )
        )
    if not ordered:
        notes.append(Note(Code.NO_ORDER, "Its rows are sorted, so the order of execution is unknown."))
    return notes
