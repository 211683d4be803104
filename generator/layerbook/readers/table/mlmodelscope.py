"""What MLModelScope's tables mean, beyond the names of their columns."""

from __future__ import annotations

from typing import Any

from layerbook.model.columns import MEMORY
from layerbook.model.run import Note, Run
from layerbook.readers.table.headers import Header
from layerbook.readers.text.grid import Row


def wrote(header: Header) -> bool:
    titles = set(header.titles)
    return {"layer_index", "layer_name", "layer_type"} <= titles and bool(
        titles & {"layer_duration (us)", "layer_mean_duration (us)"}
    )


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


def describe(run: Run) -> None:
    run.format, run.producer = "mlmodelscope", "MLModelScope"
    run.notes.append(Note("Each time is a trimmed mean of a few runs; the table keeps no spread.", "limit"))
    if not run.has("gpu_us"):
        text = "It has no GPU counters. For a GPU run, MLModelScope's gpu_kernel_info table holds them."
        run.notes.append(Note(text, "limit"))
