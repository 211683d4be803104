"""Fills the columns of `Events` from the scanner's batches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import compress, count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from layerbook.model.limits import EVENTS
from layerbook.model.run import Ints, Mask, Note
from layerbook.model.units import counted
from layerbook.readers.events.core.scanner import Scanner
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.source import Source
from layerbook.readers.text.jsontext import without_lone_surrogates

_KEPT_PHASES = frozenset("XBEiICOM")
_KIND = attrgetter("ph", "cat", "name", "pid", "tid")
_NO_ARGS = frozenset([list, str, type(None)])
_ENCODE = msgspec.json.Encoder().encode
_IDS = {
    "correlation": "correlation",
    "launch": "correlation_id",
    "sequence": "Sequence number",
    "serial": "External id",
}
_EXACT_BELOW_US = 2.0**43  # a float holds three decimals up to here
_LATEST_US = 4e15  # in nanoseconds, sums of two such times still fit 64 bits
# A Windows path written raw may parse all the same, with control characters where `\n` or `\t` stood.
_UNESCAPED = str.maketrans({"\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f"})


class _NeedsDecimalsError(Exception):
    """Times are too large for floats to hold their nanoseconds."""


def decode_events(source: Source, arguments: Iterable[str]) -> Events:
    try:
        return _decode(source, _event_type(arguments, float))
    except _NeedsDecimalsError:
        return _decode(source, _event_type(arguments, Decimal))


def _event_type(arguments: Iterable[str], time_type: Any) -> Any:
    names = {f"a{place}": name for place, name in enumerate(sorted({"name", *arguments}))}
    fields: list[Any] = [*((key, msgspec.Raw, msgspec.Raw()) for key in names), *((key, Any, None) for key in _IDS)]
    args: Any = msgspec.defstruct("Args", fields, rename=names | _IDS, omit_defaults=True, gc=False)
    label: Any = str | int | float | None
    fields = [(key, label, "") for key in ("ph", "cat", "name", "pid", "tid")]
    fields += [("ts", time_type | None, None), ("dur", float | None, 0.0), ("args", args | list | str | None, None)]
    return msgspec.defstruct("Event", fields, gc=False)


def _decode(source: Source, event_type: Any) -> Events:
    scanner = Scanner(source, event_type)
    kinds: dict[tuple[Any, ...], int] = defaultdict(count().__next__)  # each new key takes the next number
    details: dict[bytes, int] = defaultdict(count(1).__next__, {b"{}": 0})
    parts, impossible, seen = [np.empty((7, 0), np.int64)], 0, 0
    for batch in scanner.batches():
        EVENTS.check(seen := seen + len(batch))
        columns, sound = _columns([event for event in batch if event.ph in _KEPT_PHASES], kinds, details)
        parts.append(columns[:, sound])
        impossible += int((~sound).sum())
    kind, start, end, correlation, sequence, serial, detail = np.concatenate(parts, axis=1)
    del parts
    outside = without_lone_surrogates(scanner.outside.decode(errors="replace"))
    events = Events(
        [], kind, start, end, correlation, sequence, serial, detail, list(details), outside, [], scanner.cut_short, []
    )
    _name_kinds(events, list(kinds))
    unpaired = _pair_begins(events)
    if scanner.repaired:
        events.notes.append(Note(f"The JSON of {counted(scanner.repaired, 'event')} was invalid, and was repaired."))
    if lost := scanner.skipped - (scanner.cut_short and scanner.skipped > 0):
        events.notes.append(Note(f"Skipped {counted(lost, 'event')} whose JSON is beyond repair.", "warning"))
    if impossible:
        events.notes.append(
            Note(f"Skipped {counted(impossible, 'span')} with a negative, missing or absurd time.", "warning")
        )
    if unpaired:
        events.notes.append(Note(f"Skipped {counted(unpaired, 'span')} that began and never ended."))
    if not scanner.closed and not scanner.cut_short:
        events.notes.append(Note("The list of events is not closed, so its end may be missing."))
        # Only a bare array, and MXNet between two dumps, are meant to stay open.
        events.cut_short = "schemaVersion" in outside
    return events


def _columns(batch: list[Any], kinds: dict[tuple[Any, ...], int], details: dict[bytes, int]) -> tuple[Ints, Mask]:
    columns = np.full((7, len(batch)), -1, np.int64)
    columns[0] = _coded(map(_KIND, batch), kinds)
    stamps = [event.ts for event in batch]
    start, duration = np.array(stamps, dtype=np.float64), np.array([event.dur for event in batch], dtype=np.float64)
    timed = (np.abs(start) < _LATEST_US) & (duration >= 0) & (duration < _LATEST_US)
    start, duration = np.where(timed, start, 0), np.where(timed, duration, 0)
    whole = np.floor(start)
    if any(isinstance(stamp, Decimal) for stamp in stamps[-1:] + stamps[:50]):
        columns[1] = [int(stamp * 1000) if known else 0 for stamp, known in zip(stamps, timed.tolist(), strict=True)]
    elif ((start >= _EXACT_BELOW_US) & ((start != whole) | (duration % 1 != 0))).any():
        raise _NeedsDecimalsError
    else:
        columns[1] = whole.astype(np.int64) * 1000 + np.rint((start - whole) * 1000).astype(np.int64)
    columns[2] = columns[1] + np.rint(duration * 1000).astype(np.int64)
    columns[6] = 0
    given = [event.args for event in batch]
    has_args = [type(args) not in _NO_ARGS for args in given]
    places, found = np.flatnonzero(has_args), list(compress(given, has_args))
    columns[3, places] = _ids([args.correlation if args.launch is None else args.launch for args in found])
    columns[4, places] = _ids([args.sequence for args in found])
    columns[5, places] = _ids([args.serial for args in found])
    for args in found:
        args.correlation = args.launch = args.sequence = args.serial = None
    columns[6, places] = _coded(map(_ENCODE, found), details)
    if not timed.all():
        timed |= np.array([event.ph not in "XBE" for event in batch])
    return columns, timed


def _coded(keys: Iterable[Any], codes: dict[Any, int]) -> Ints:
    return np.fromiter(map(codes.__getitem__, keys), np.int64)


def _ids(values: list[Any]) -> Ints:
    if set(map(type, values)) <= {int, type(None)}:
        with suppress(OverflowError):
            return np.array([-1 if value is None else value for value in values], dtype=np.int64)
    return np.array([_id(value) for value in values], dtype=np.int64)


def _id(value: Any) -> int:
    if type(value) is int:
        return value if abs(value) < 2**63 else value % 2**62
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 19 else -1


def _name_kinds(events: Events, keys: list[tuple[Any, ...]]) -> None:
    texts = [[str("" if part is None else part) for part in key] for key in keys]
    processes, threads = {}, {}
    for row in np.flatnonzero(np.array([key[0] == "M" for key in texts], dtype=bool)[events.kind]).tolist():
        _, _, what, pid, tid = texts[events.kind[row]]
        if what == "process_name":
            processes[pid] = events.text(row, "name")
        elif what == "thread_name":
            threads[pid, tid] = events.text(row, "name")
    tracks = {pair: place for place, pair in enumerate(sorted({(key[3], key[4]) for key in texts}))}
    events.processes = list(processes.values())
    events.kinds = [
        Kind(
            ph, cat, name.translate(_UNESCAPED), processes.get(pid, pid), threads.get((pid, tid), tid), tracks[pid, tid]
        )
        for ph, cat, name, pid, tid in texts
    ]


def _pair_begins(events: Events) -> int:
    """Turn each pair of B and E into a span like any other. Gives the number of begins that have no end."""
    rows = np.flatnonzero(events.where(lambda kind: kind.phase in "BE"))
    open_spans: dict[int, list[int]] = {}
    as_span: dict[int, int] = {}
    for row in rows[np.argsort(events.start[rows], kind="stable")].tolist():
        kind = events.of(row)
        stack = open_spans.setdefault(kind.track, [])
        if kind.phase == "B":
            stack.append(row)
        elif stack:
            # A named end closes the latest begin of that name, which matters where times tie.
            named = (
                p for p in range(len(stack) - 1, max(-1, len(stack) - 9), -1) if events.of(stack[p]).name == kind.name
            )
            begin = stack.pop(next(named, -1))
            if (code := int(events.kind[begin])) not in as_span:
                as_span[code] = len(events.kinds)
                events.kinds.append(events.of(begin)._replace(phase="X"))
            events.kind[begin], events.end[begin] = as_span[code], events.start[row]
    return sum(map(len, open_spans.values()))
