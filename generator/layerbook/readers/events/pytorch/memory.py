"""The allocations that PyTorch records under `profile_memory`."""

from __future__ import annotations

import numpy as np

from layerbook.model.arrays import NONE, Ints
from layerbook.model.notes import Code, Note
from layerbook.model.tables import UNKNOWN
from layerbook.model.trace import Allocations, Trace
from layerbook.readers.events.core.table import Events
from layerbook.readers.operators.layers import Layers

_MOST_BYTES = 2.0**53  # beyond any memory, and small enough for sums to fit 64 bits


def add_allocations(trace: Trace, events: Events, layers: Layers) -> None:
    """Those on the GPU where there are any, else those on the CPU. Each GPU has its own totals, so only one counts."""
    rows = np.flatnonzero(events.where(lambda kind: kind.name == "[memory]"))
    on_device = _amounts(events, rows, "Device Type", 0) > 0
    rows = rows[on_device] if on_device.any() else rows
    if not len(rows):
        trace.notes.append(Note(Code.NO_MEMORY, "It has no memory figures. Record with profile_memory=True."))
        return
    device = _amounts(events, rows, "Device Id", 0)
    if (device != device[0]).any():
        rows = rows[device == device[_amounts(events, rows, "Total Allocated", 0).argmax()]]
        trace.notes.append(Note(Code.MEMORY_COVERAGE, "Memory is that of the GPU with the highest peak."))
    rows = rows[np.argsort(events.start[rows], kind="stable")]
    change_bytes = _amounts(events, rows, "Bytes", 0)
    trace.allocations = Allocations(
        moment=events.start[rows],
        change_bytes=change_bytes,
        in_use_bytes=_amounts(events, rows, "Total Allocated", UNKNOWN),
        reserved_bytes=_amounts(events, rows, "Total Reserved", UNKNOWN),
        call=layers.call_at(events.tracks(rows), events.start[rows]),
        frees=_freed(events.address[rows], change_bytes),
    )
    trace.peak_memory_bytes = float(trace.allocations.in_use_bytes.max(initial=0)) or None
    if not on_device.any():
        trace.origins["in_use_bytes"] = "lower bound"
        text = "Memory on the CPU counts only what was allocated while the profiler ran."
        trace.notes.append(Note(Code.MEMORY_COVERAGE, text))


def _amounts(events: Events, rows: Ints, key: str, absent: int) -> Ints:
    values = events.coded_by_args(rows, lambda row: events.number(row, key)).numbers(float)
    return np.where(np.abs(values) < _MOST_BYTES, values, absent).astype(np.int64)


def _freed(addresses: Ints, change_bytes: Ints) -> Ints:
    """The allocation that each release gives back. Without addresses, that is the latest one of its size."""
    live: dict[tuple[int, int], list[int]] = {}  # by address and size
    freed = np.full(len(addresses), NONE)
    for row, (address, change) in enumerate(zip(addresses.tolist(), change_bytes.tolist(), strict=True)):
        if change > 0:
            live.setdefault((address, change), []).append(row)
        elif waiting := live.get((address, -change)):
            freed[row] = waiting.pop()
    return freed
