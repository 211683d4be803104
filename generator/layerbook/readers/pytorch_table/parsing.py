"""Cuts a printed `key_averages().table()` into cells. It goes by what cells look like, as pasting ruins alignment."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from layerbook.model.errors import TraceError
from layerbook.readers.text.units import FLOPS, TIME

HEADER = re.compile(r"(?m)^(?>.*?Name\s).*Self CPU (?:total )?%")

_DEVICE = r"(?!CPU)[A-Z]{3,12}"
_TITLES = {
    "self_cpu_share": r"Self CPU (?:total )?%",
    "self_cpu_bytes": r"Self CPU Mem",
    "self_cpu": r"Self CPU(?: total)?",
    "cpu_share": r"CPU total %",
    "cpu": r"CPU total",
    "cpu_mean": r"CPU time avg",
    "cpu_bytes": r"CPU Mem",
    "self_device_share": rf"Self {_DEVICE} %",
    "self_device_bytes": rf"Self {_DEVICE} Mem",
    "self_device": rf"Self {_DEVICE}",
    "device_share": rf"{_DEVICE} total %",
    "device": rf"{_DEVICE} total",
    "device_mean": rf"{_DEVICE} time avg",
    "device_bytes": rf"{_DEVICE} Mem",
    "calls": r"(?:#|Number) of Calls",
}
_TITLE = re.compile("|".join(f"(?P<{key}>{pattern})" for key, pattern in _TITLES.items()))
_TIME = r"(\d{1,15}(?:\.\d+)?) ?(us|ms|s)"
_CELLS = {"share": r"(?:[\d.]+%|NaN|nan%|0)", "bytes": r"-?[\d.]+ [KMGT]?[bB]", "calls": r"\d{1,15}"}
_FOOTER = re.compile(rf"(?:Self )?(CPU|{_DEVICE}) time total: *{_TIME}")


@dataclass
class Line:
    name: str
    times_us: dict[str, float]  # by the keys of `_TITLES`
    calls: int
    shapes: str | None
    flops: float | None
    own_bytes: float | None  # what it allocated less what it freed; on the device, where the table has that


@dataclass
class Printed:
    lines: list[Line] = field(default_factory=list)
    cpu_us: float | None = None  # the footers, which cover hidden rows too
    device_us: float | None = None


def parse_tables(lines: list[str]) -> list[Printed]:
    tables: list[Printed] = []
    row, prefix, flop_size, closed = re.compile(""), re.compile(""), 0.0, True
    for number, text in enumerate(lines, 1):
        if len(text) > 20_000:
            continue
        if HEADER.search(text):
            tables.append(Printed())
            prefix = _prefix_pattern(text)
            unit = re.search(r"Total ([KMGTP]?FLOP)[sS]", text)
            row, flop_size, closed = _row_pattern(text), FLOPS[unit[1].lower()] if unit else 0.0, False
        elif tables and (footer := _FOOTER.search(text)):
            setattr(tables[-1], "cpu_us" if footer[1] == "CPU" else "device_us", float(footer[2]) * TIME[footer[3]])
            closed = True
        elif not closed and (match := row.fullmatch(prefix.sub("", text.strip(), 1).strip())):
            tables[-1].lines.append(_line(match, flop_size))
        elif not closed and re.search(rf"\d%\s+{_TIME}", text):
            raise TraceError("the row does not have the cells that the header lists", number)
    return [table for table in tables if table.lines]


def _prefix_pattern(header: str) -> re.Pattern[str]:
    """What a logger or a notebook put before the header stands before each row too, with other numbers."""
    before = re.split(r"\bName\s", header, maxsplit=1)[0].strip()[:500]
    return re.compile("^" + r"\d+".join(map(re.escape, re.split(r"\d+", before))))


def _row_pattern(header: str) -> re.Pattern[str]:
    keys = dict.fromkeys(str(match.lastgroup) for match in _TITLE.finditer(header))
    cells = (f"(?P<{key}>{_CELLS.get(key.rpartition('_')[2], _TIME)})" for key in keys)
    return re.compile(r"(?P<name>.*?\S)\s++" + r"\s++".join(cells) + r"(?P<rest>\s.*)?")


def _line(match: re.Match[str], flop_size: float) -> Line:
    cells = match.groupdict()
    times = {
        key: time for key, cell in cells.items() if key not in ("name", "rest") and (time := re.fullmatch(_TIME, cell))
    }
    rest = cells["rest"] or ""
    shapes = re.search(r"\[[\[\]\d, ]*\]", rest)
    # With stacks, the count stands before the source location, although its title stands after.
    counts = re.findall(r"(?<!\S)\d{1,18}\.\d+(?!\S)", rest) if flop_size else []
    return Line(
        name=re.sub(r"\s{2,}", ".", cells["name"]),  # an overload's name joins its operator's
        times_us={key: float(time[1]) * TIME[time[2]] for key, time in times.items()},
        calls=int(cells.get("calls") or 1),
        shapes=shapes[0].strip() if shapes and re.search(r"\d", shapes[0]) else None,
        flops=float(counts[0]) * flop_size if counts else None,
        own_bytes=_bytes(cells.get("self_device_bytes") or cells.get("self_cpu_bytes")),
    )


def _bytes(cell: str | None) -> float | None:
    """PyTorch counts in powers of 1,024, and has written a byte as both `b` and `B`."""
    found = re.fullmatch(r"(-?\d{1,15}(?:\.\d+)?) ([KMGT]?)[bB]", cell or "")
    return float(found[1]) * 1024 ** ["", "K", "M", "G", "T"].index(found[2]) if found else None
