"""Tables of means. They add up to a step only where every row ran equally often."""

from __future__ import annotations

from layerbook.model.notes import Code, Note
from layerbook.readers.table.cells import Table
from layerbook.readers.table.headers import Header, is_mean


def add_up_calls(header: Header, table: Table) -> None:
    """Where the counts differ, each row's time becomes that of all its calls, and the table that of a capture."""
    calls = table.columns.get("calls", [])
    if not is_mean(header.known["duration_us"].title) or None in calls or len(set(calls)) < 2:
        return
    for key in ("duration_us", "gpu_us", "host_us"):
        if key in table.columns and is_mean(header.known[key].title):
            times = table.columns[key]
            table.columns[key] = [time and time * count for time, count in zip(times, calls, strict=True)]
    header.covers_capture, table.stated_total_us = True, None
    text = "Its rows ran different numbers of times, so each time is the row's mean times its calls."
    table.notes.append(Note(Code.MEANING_OF_TIME, text))
