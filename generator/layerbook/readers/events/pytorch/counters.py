"""What PyTorch records beside time: allocations, and CUPTI's instruction counters."""

from __future__ import annotations

import numpy as np

from layerbook.model.run import Note
from layerbook.readers.events.core.nesting import Forest, through
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.core.timeline import Timeline
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.events.pytorch.layers import Layers

_FLOP_WEIGHTS = {
    f"smsp__sass_thread_inst_executed_op_{precision}{operation}_pred_on.sum": weight * (2 if precision == "h" else 1)
    for precision in "fhd"
    for operation, weight in (("add", 1), ("mul", 1), ("fma", 2))
}
ARGUMENTS = ("Bytes", "Total Allocated", "Device Type", *_FLOP_WEIGHTS)


def add_memory(timeline: Timeline, events: Events, forest: Forest, layers: Layers) -> None:
    """Memory on the GPU where any was allocated there, else on the CPU."""
    rows = np.flatnonzero(events.where(lambda kind: kind.name == "[memory]"))
    on_device = np.array([events.number(row, "Device Type") > 0 for row in rows.tolist()], dtype=bool)
    rows = rows[on_device] if on_device.any() else rows
    if not len(rows):
        timeline.notes.append(Note("It has no memory figures. Record with profile_memory=True.", "limit"))
        return
    rows = rows[np.argsort(events.start[rows], kind="stable")]
    calls = through(layers.call_of, forest.around(events.tracks(rows), events.start[rows])).tolist()
    size = len(layers.calls.labels)
    allocated, held, peak = ([0.0] * (size + 1) for _ in range(3))  # the extra place takes what no call owns
    in_use = np.full(size + 1, np.nan)
    totals = np.array([events.number(row, "Total Allocated") for row in rows.tolist()])
    for call, change in zip(
        calls, np.nan_to_num([events.number(row, "Bytes") for row in rows.tolist()]).tolist(), strict=True
    ):
        allocated[call] += max(change, 0)
        held[call] += change
        peak[call] = max(peak[call], held[call])
    np.fmax.at(in_use, calls, totals)
    layers.calls.measures |= {
        "allocated_bytes": np.array(allocated[:size]),
        "peak_bytes": np.array(peak[:size]),
        "scratch_bytes": (np.array(peak) - np.maximum(held, 0))[:size],
        "in_use_bytes": in_use[:size],
    }
    timeline.peak_memory_bytes = float(np.nan_to_num(totals).max()) or None
    if not on_device.any():
        timeline.origins["in_use_bytes"] = "lower bound"
        timeline.notes.append(Note("Memory on the CPU counts only what was allocated while the profiler ran."))


def add_counted_flops(timeline: Timeline, events: Events, forest: Forest, layers: Layers) -> None:
    """In counter mode each launch has one range, in the same order, but the ranges' times mean nothing."""
    ranges = events.spans(lambda kind: kind.category == "cuda_profiler_range")
    if not len(ranges):
        return
    text = "It was recorded with CUPTI's counters, which slow every launch: its times are not those of a normal run."
    timeline.notes.append(Note(text, "doubt"))
    launches = events.spans(vocabulary.is_launch)
    flops = [np.nansum([events.number(row, key) * w for key, w in _FLOP_WEIGHTS.items()]) for row in ranges.tolist()]
    if len(launches) != len(ranges) or not any(flops):
        return
    calls = through(layers.call_of, forest.around(events.tracks(launches), events.start[launches]))
    size = len(layers.calls.labels) + 1
    launched = np.bincount(calls + 1, minlength=size)[1:] > 0
    layers.calls.measures["flops"] = np.where(launched, np.bincount(calls + 1, flops, size)[1:], np.nan)
    timeline.origins["flops"] = "lower bound"
    timeline.notes.append(Note("FLOPs come from instruction counters, which leave out the work of tensor cores."))
