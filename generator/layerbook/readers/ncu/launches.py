"""The three layouts of `ncu --csv`, as one list of launches with their metrics in base units."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from layerbook.model.errors import TraceError
from layerbook.readers.text.grid import Grid, Row
from layerbook.readers.text.numbers import split_quantity
from layerbook.readers.text.sheet import Sheet
from layerbook.readers.text.units import TIME, plain_unit

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_WANTED = re.compile(
    r"gpu__time_|cycles_elapsed\.avg|sass_thread_inst_executed_op_|dram__(bytes|sectors)|pipe_tensor|ops_path_tensor"
    r"|sm__warps_active\.avg\.pct|^(duration|achieved occupancy|memory throughput|dram bandwidth|sm frequency)$"
    r"|^predicated-on \w+ thread instructions"
)
_LABEL_AND_NAME = re.compile(r"(.+?) \((\w+__[^ ]*)\)")  # of `--print-metric-name label-name`
DEVICE_NAME = "device__attribute_display_name"


@dataclass
class Launch:
    kernel: str
    ranges: tuple[str, ...]
    count: int = 1  # a summary gives the mean of several
    device: str = ""
    metrics: dict[str, float] = field(default_factory=dict)  # in seconds, bytes and their ratios; names in lower case


def read_launches(grid: Grid) -> list[Launch]:
    sheet = Sheet(grid)
    kernel = sheet.required("Kernel Name", "kernelname")
    if sheet.column("metricname") is None:
        return _raw_page(sheet, kernel)
    return _details_page(sheet, kernel)


def _details_page(sheet: Sheet, kernel: int) -> list[Launch]:
    name, unit = sheet.required("Metric Name", "metricname"), sheet.required("Metric Unit", "metricunit")
    value = sheet.required("Metric Value", "metricvalue", "average")
    number, count, nvtx = sheet.column("id"), sheet.column("invocations"), sheet.column(".*pushpoprange.*")
    # A summary has no ids: all that stands before the section's name tells its kernels apart.
    identity = [number, kernel] if number is not None else range(sheet.column("sectionname") or name)
    sheet.grid.rows = _without_inner_tables(sheet.grid.rows, name)
    rows = [row for row in sheet.data_rows(kernel, name) if row.cells[name] and row.cells[kernel]]
    sheet.learn_style(sheet.text(row, value) for row in rows)
    launches: dict[tuple[str, ...], Launch] = {}
    for row in rows:
        key = tuple(sheet.text(row, place) for place in identity)
        if key not in launches:
            launches[key] = Launch(
                row.cells[kernel], _ranges(sheet.text(row, nvtx)), round(sheet.amount(row, count) or 1)
            )
        both = _LABEL_AND_NAME.fullmatch(row.cells[name][:1000])
        for title in both.groups() if both else [row.cells[name]]:
            _add_metric(launches[key], title, sheet.text(row, unit), sheet, row, value)
    return list(launches.values())


def _without_inner_tables(rows: list[Row], name: int) -> list[Row]:
    """`--print-details all` writes narrow tables, each with a header of its own, between the metrics."""
    kept, in_table = [], False
    for row in rows:
        in_table = len(row.cells) <= name and (in_table or not any(map(split_quantity, row.cells)))
        if not in_table:
            kept.append(row)
    return kept


def _raw_page(sheet: Sheet, kernel: int) -> list[Launch]:
    header, nvtx = sheet.grid.header, sheet.column(".*pushpoprange.*")
    wanted = [place for place, title in enumerate(header) if _WANTED.search(title.lower()) or title == DEVICE_NAME]
    units = next(iter(sheet.grid.rows), None)
    if not units or sheet.text(units, kernel):
        raise TraceError("the row of units under the header is missing", sheet.grid.header_line)
    rows = [row for row in sheet.data_rows(kernel, *wanted) if row.cells[kernel]]
    cells = [cell for row in rows for place, cell in enumerate(row.cells) if "__" in "".join(header[place : place + 1])]
    sheet.learn_style(cells)
    # Fractions keep a point and six decimals in every locale, while whole numbers are grouped in the locale's way.
    sheet.thousands = any(re.fullmatch(r"[\d,]+\.\d{5}0", cell) for cell in cells)
    launches = [Launch(row.cells[kernel], _ranges(sheet.text(row, nvtx))) for row in rows]
    for launch, row in zip(launches, rows, strict=True):
        for place in wanted:
            _add_metric(launch, header[place], sheet.text(units, place), sheet, row, place)
    return launches


def _add_metric(launch: Launch, name: str, unit: str, sheet: Sheet, row: Row, column: int) -> None:
    name = name.lower()
    if name == DEVICE_NAME:
        launch.device = sheet.text(row, column)
    elif _WANTED.search(name) and not (name == "memory throughput" and "%" in unit):
        is_time = name == "duration" or name.startswith("gpu__time_")
        if is_time and plain_unit(unit) not in TIME:
            raise TraceError(f"`{name}` has the unit `{unit}`, which is no unit of time", row.line)
        if (value := sheet.amount(row, column)) is not None:
            launch.metrics.setdefault(name, value * _scale(unit))


def _scale(unit: str) -> float:
    """The size of a unit such as `usecond`, `Kbyte`, `Ghz` or `cycle/nsecond`."""
    sizes = []
    for part in plain_unit(unit).split("/")[:2]:
        scaled = re.fullmatch(r"([kmgt]?)(?:byte|hz|inst|cycle|sector)", part)
        sizes.append(TIME[part] / 1e6 if part in TIME else _PREFIXES[scaled[1]] if scaled else 1.0)
    return sizes[0] / sizes[1] if len(sizes) > 1 else sizes[0]


def _ranges(cell: str) -> tuple[str, ...]:
    """From entries such as `"<default domain>:aten::mm:none:none:RGB:0xff:ASCII:aten::mm"`. Names may hold colons."""
    names = []
    for entry in re.findall(r'"([^"]*)"', cell):
        body = entry.partition(":")[2]
        message = re.search(r":(?:ASCII|UNICODE|REGISTERED):(.*)", body)
        name = message[1] if message and body.startswith(message[1]) else body.rsplit(":", 6)[0]
        names.append(re.sub(r", (?:seq|op_id|sizes|input_op_ids) = .*", "", name))  # as PyTorch's emit_nvtx adds
    return tuple(filter(None, names))
