"""The layers' times, from `trtexec --exportProfile` or from the `--dumpProfile` table in a log."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from layerbook.model.errors import TraceError
from layerbook.model.layers import LARGEST
from layerbook.readers.text.jsontext import parse_json
from layerbook.readers.text.logs import without_prefix

BANNER = re.compile(r"=== Profile \((\d{1,15}) iterations? ?\) ===")

_NUMBER = r"(?:[\d.]+(?:e[+-]?\d+)?|-?nan)"
_RAW_ROW = re.compile(r'"name"\s*:\s*"(.*)",\s*"timeMs".*?"averageMs"\s*:\s*([^,\s}]+)')


@dataclass
class Profile:
    names: list[str] = field(default_factory=list)
    times_us: list[float | None] = field(default_factory=list)
    iterations: int | None = None
    stated_total_us: float | None = None
    latency_us: float | None = None
    device: str | None = None


def microseconds(milliseconds: Any) -> float | None:
    try:
        value = float(milliseconds) * 1000
    except (TypeError, ValueError, OverflowError):
        return None
    return value if 0 <= value < LARGEST else None


def from_json(text: str) -> Profile:
    try:
        document = parse_json(text)
    except TraceError:
        # The writer does not escape names, but puts each layer on a line of its own.
        rows = _RAW_ROW.findall(text)
        if not text.rstrip().endswith("]") or len(rows) != text.count('"averageMs"'):
            raise
        document = [{"name": name, "averageMs": time} for name, time in rows]
    if isinstance(document, dict):
        document = next((value for value in document.values() if isinstance(value, list)), [document])
    records = [record for record in document if isinstance(record, dict)] if isinstance(document, list) else []
    layers = [record for record in records if record.keys() & {"name", "averageMs"}]
    count = next((record["count"] for record in records if type(record.get("count")) is int), None)
    names = [str(layer.get("name") or "") for layer in layers]
    return Profile(names, [microseconds(layer.get("averageMs")) for layer in layers], count)


def from_log(logged: list[str]) -> Profile:
    lines = [without_prefix(line).strip() for line in logged]
    start, banner = [(number, match) for number, line in enumerate(lines) if (match := BANNER.search(line))][-1]
    profile = Profile(iterations=int(banner[1]) or None)
    body = [(number, line) for number, line in enumerate(lines[start + 1 :], start + 2) if line]
    header = body[0][1] if body else ""
    numbers = rf"(?P<numbers>{_NUMBER}(?:\s+{_NUMBER}){{{3 if 'Median' in header else 2}}})"
    # Names hold spaces and digits, so a row is split from its numeric side.
    row = re.compile(rf"{numbers}\s+(?P<name>.+)" if header.endswith("Layer") else rf"(?P<name>.*\S)\s+{numbers}")
    for number, line in body[1:]:
        if not (match := row.fullmatch(line[:20_000])):
            raise TraceError("the profile table breaks off here, before its `Total` row", number)
        total_ms, average_ms, *_ = match["numbers"].split()
        time_us = _per_inference(total_ms, average_ms, profile.iterations)
        if match["name"] == "Total":
            profile.stated_total_us = time_us
            break
        profile.names.append(match["name"])
        profile.times_us.append(time_us)
    else:
        raise TraceError("the log is cut short before the profile's `Total` row")
    text = "\n".join(lines)
    device, latency = (
        re.search(r"(?m)^Selected Device: (.+)", text),
        re.search(r"(?m)^Latency: .*median = (\S+) ms", text),
    )
    profile.device, profile.latency_us = device[1] if device else None, microseconds(latency[1]) if latency else None
    return profile


def _per_inference(total_ms: str, average_ms: str, iterations: int | None) -> float | None:
    """The total has two decimals and the average four, so past 100 iterations the total is the finer figure."""
    total = microseconds(total_ms)
    return total / iterations if total is not None and iterations and iterations > 100 else microseconds(average_ms)
