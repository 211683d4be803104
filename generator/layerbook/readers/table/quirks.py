"""Habits of MLModelScope's tables that survive when their columns are renamed, and that harm no other table."""

from __future__ import annotations

from typing import Any

from layerbook.model.columns import MEMORY
from layerbook.readers.table.headers import Header
from layerbook.readers.text.grid import Row


def restore_dropped_cells(header: Header, rows: list[Row]) -> None:
    """Copying a page can drop an empty allocator name, which moves later cells left. No allocator is a number."""
    if allocator := header.known.get("allocator"):
        for row in rows:
            place = allocator.position
            short = len(row.cells) < len(header.titles) or not row.cells[-1]
            if short and len(row.cells) > place and row.cells[place].isdigit():
                row.cells.insert(place, "")


def drop_unrecorded(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Blank the zeros that stand for "not recorded"."""
    if not any(any(columns.get(key, ())) for key in MEMORY):  # MXNet measures no memory
        columns = {key: values for key, values in columns.items() if key not in MEMORY}
    if "gpu_us" in columns:
        for key in columns.keys() & {"occupancy_pct", "memory_bound", "intensity", "gflops_per_s"}:
            columns[key] = [value if gpu else None for value, gpu in zip(columns[key], columns["gpu_us"], strict=True)]
    return columns
