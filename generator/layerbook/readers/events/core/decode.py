"""Fills the columns of `Events` from the scanner's batches."""

from __future__ import annotations

from contextlib import closing
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from layerbook.model.heap import keep_freed_blocks
from layerbook.model.limits import EVENTS
from layerbook.model.notes import Code, Note
from layerbook.model.privacy import public_name
from layerbook.model.units import counted
from layerbook.readers.events.core.batch import Numbering
from layerbook.readers.events.core.batches import all_batches
from layerbook.readers.events.core.columns import Growing, NeedsDecimalsError, columns_of, times_of
from layerbook.readers.events.core.event_types import EventTypes, event_types
from layerbook.readers.events.core.pairs import pair_begins
from layerbook.readers.events.core.scanner import Report, Scanner
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.ranges.audit import impossible_spans_note
from layerbook.readers.source import Source
from layerbook.readers.text.jsontext import without_lone_surrogates

_COLUMN_BYTES = 1 << 24
# A Windows path written raw may parse all the same, with control characters where `\n` or `\t` stood.
_UNESCAPED = str.maketrans({"\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f"})


class _RawKind(NamedTuple):
    ph: str
    cat: str
    name: str
    pid: str
    tid: str


def decode_events(source: Source, arguments: tuple[str, ...]) -> Events:
    """Of each event's `args`, only the keys among `arguments` are kept."""
    try:
        return _decode(source, event_types(arguments, float))
    except NeedsDecimalsError:  # few traces do, so floats are tried first
        return _decode(source, event_types(arguments, Decimal))


def _decode(source: Source, types: EventTypes) -> Events:
    scanner, numbering = Scanner(source, types), Numbering()
    grown, seen = Growing(), 0
    with closing(all_batches(scanner, numbering)) as batches:
        for batch in batches:
            if not seen:
                times_of(batch.columns)  # to raise `NeedsDecimalsError` now, and not after the whole file
            EVENTS.check(seen := seen + batch.seen)
            grown.add(batch.columns)
    report = scanner.report
    is_span = np.array([phase in ("X", "B", "E") for phase, *_ in numbering.kinds], dtype=bool)
    # Only now that the columns have grown. The system enlarges a block of its own in place, and one in the heap moves.
    keep_freed_blocks(_COLUMN_BYTES)
    columns, impossible = columns_of(grown.packed, needs_time=is_span)
    del grown
    events = Events(
        **columns._asdict(),
        kinds=[],
        details=[b"{%b}" % members for members in numbering.details],
        outside=without_lone_surrogates(report.outside.decode(errors="replace")),
        processes=[],
        cut_short=report.cut_short,
        notes=[],
    )
    _name_kinds(events, list(numbering.kinds))
    events.notes = _notes(report, impossible, unended=pair_begins(events))
    if not report.closed and not report.cut_short:
        # Only a bare array, and MXNet between two dumps, are meant to stay open.
        events.cut_short = "schemaVersion" in events.outside
    return events


def _name_kinds(events: Events, keys: list[tuple[Any, ...]]) -> None:
    """Ids are compared as text, since one file may write a thread as 7 and as "7". Their names may come last."""
    raw_kinds = [_RawKind(*(str("" if part is None else part) for part in key)) for key in keys]
    process_names, thread_names = {}, {}
    is_metadata = np.array([raw.ph == "M" for raw in raw_kinds], dtype=bool)[events.kind]
    for row in np.flatnonzero(is_metadata).tolist():
        raw = raw_kinds[events.kind[row]]
        if raw.name == "process_name":
            process_names[raw.pid] = events.text(row, "name")
        elif raw.name == "thread_name":
            thread_names[raw.pid, raw.tid] = events.text(row, "name")
    tracks = {ids: track for track, ids in enumerate(sorted({(raw.pid, raw.tid) for raw in raw_kinds}))}
    events.processes = list(process_names.values())
    events.kinds = [
        Kind(
            phase=raw.ph,
            category=raw.cat,
            name=_name_of(raw),
            process=process_names.get(raw.pid, raw.pid),
            thread=thread_names.get((raw.pid, raw.tid), raw.tid),
            track=tracks[raw.pid, raw.tid],
            pid=raw.pid,
            tid=raw.tid,
        )
        for raw in raw_kinds
    ]


def _name_of(raw: _RawKind) -> str:
    """Two sorts are cleaned only once they have been read.

    A frame's path tells the framework's code from the user's. And ONNX Runtime ends a node's name in what was timed.
    """
    name = raw.name if raw.name.isprintable() else raw.name.translate(_UNESCAPED)
    return name if raw.cat in ("python_function", "Node") else public_name(name)


def _notes(report: Report, impossible: int, unended: int) -> list[Note]:
    notes = []
    if report.repaired:
        text = f"The JSON of {counted(report.repaired, 'event')} was invalid, and was repaired."
        notes.append(Note(Code.JSON_REPAIRED, text))
    # The event in which a file breaks off is no further loss.
    if lost := max(0, report.skipped - report.cut_short):
        notes.append(Note(Code.EVENTS_SKIPPED, f"Skipped {counted(lost, 'event')} whose JSON is beyond repair."))
    if impossible:
        notes.append(impossible_spans_note(impossible))
    if unended:
        notes.append(Note(Code.UNENDED_SPANS, f"Skipped {counted(unended, 'span')} that began and never ended."))
    if not report.closed and not report.cut_short:
        notes.append(Note(Code.LIST_NOT_CLOSED, "The list of events is not closed, so its end may be missing."))
    return notes
