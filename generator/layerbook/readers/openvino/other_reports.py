"""The counters as `-json_stats` writes them, and the `benchmark_report.csv` that lies beside any counters."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from layerbook.readers.source import Source
from layerbook.readers.text.grid import Grid, Row
from layerbook.readers.text.jsontext import looks_like_json, parse_json

_COLUMNS = {
    "name": "layerName",
    "status": "execStatus",
    "node_type": "layerType",
    "exec_type": "execType",
    "real_time": "realTime (ms)",
}


class Benchmark(NamedTuple):
    device: str | None = None
    batch_size: int | None = None
    latency_us: float | None = None


def is_json_report(source: Source) -> bool:
    return looks_like_json(source.text.head) and all(f'"{key}"' in source.text.head for key in _COLUMNS)


def grid_of_json(source: Source) -> Grid:
    """In the shape of the CSV, where a total ends each infer request."""
    rows = []
    for nodes in _lists_of_nodes(parse_json(source.text.whole)):
        rows += [Row(None, [str(node.get(key, "")) for key in _COLUMNS]) for node in nodes if isinstance(node, dict)]
        rows.append(Row(None, ["Total"]))
    return Grid(list(_COLUMNS.values()), rows)


def _lists_of_nodes(document: Any) -> list[list[Any]]:
    if isinstance(document, dict) and isinstance(document.get("nodes"), list):
        return [document["nodes"]]
    inner = document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    return [nodes for value in inner for nodes in _lists_of_nodes(value)]


def is_benchmark_report(source: Source) -> bool:
    return "target device" in source.text.head and bool(re.search(r"(?m)^target device[;,]", source.text.head))


def benchmark_beside(source: Source) -> Benchmark:
    report = next(filter(is_benchmark_report, source.readable_companions()), None)

    def setting(key: str, value: str) -> str:
        found = re.search(rf"(?mi)^(?:{key})[;,]({value})[;,]?$", report.text.whole) if report else None
        return found[1] if found else ""

    batch_size = setting("batch size", r"[1-9]\d{0,8}")
    latency_ms = setting(r"(?:median )?latency \(ms\)", r"\d{1,9}(?:\.\d+)?")
    return Benchmark(
        device=setting("target device", r"[\w.:]+") or None,
        batch_size=int(batch_size) if batch_size else None,
        latency_us=float(latency_ms) * 1000 if latency_ms else None,
    )
