"""Fills the columns of `Events` from the scanner's batches. This is where reading a large trace spends its time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import compress, count
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask
from layerbook.model.limits import EVENTS
from layerbook.model.notes import Code, Note
from layerbook.model.privacy import public_name
from layerbook.model.units import counted
from layerbook.readers.events.core.pairs import pair_begins
from layerbook.readers.events.core.scanner import Scanner
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.source import Source
from layerbook.readers.text.jsontext import without_lone_surrogates

_KEPT_PHASES = frozenset("XBEiICOM")  # no arrows
_ASYNC_PHASES = {"b": "B", "e": "E", "S": "B", "F": "E"}
_KIND_FIELDS = ("ph", "cat", "name", "pid", "tid")
_KIND = attrgetter(*_KIND_FIELDS)
_NO_ARGS = frozenset([list, str, type(None)])
_ENCODE = msgspec.json.Encoder().encode
# Arguments that differ for nearly every event get columns. Without them, most events' other arguments are the same.
_IDS = {
    "correlation": "correlation",
    "launch": "correlation_id",  # XProf's name for the same
    "sequence": "Sequence number",
    "serial": "External id",
    "address": "Addr",
}
_EXACT_BELOW_US = 2.0**43  # a float holds three decimals up to here
_LATEST_US = 4e15  # in nanoseconds, sums of two such times still fit 64 bits
# A Windows path written raw may parse all the same, with control characters where `\n` or `\t` stood.
_UNESCAPED = str.maketrans({"\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f"})


class _NeedsDecimalsError(Exception):
    """Times are too large for floats to hold their nanoseconds."""


class _RawKind(NamedTuple):
    ph: str
    cat: str
    name: str
    pid: str
    tid: str


class _Columns(NamedTuple):
    """Those of `Events`, for one batch."""

    kind: Ints
    start: Ints
    end: Ints
    correlation: Ints
    sequence: Ints
    serial: Ints
    address: Ints
    detail: Ints


class _Numbering:
    """Gives each new kind, and each new set of arguments, the next number. The look-ups run without any Python code."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
        self.details: dict[bytes, int] = defaultdict(count(1).__next__, {b"{}": 0})


def decode_events(source: Source, arguments: Iterable[str]) -> Events:
    """Of each event's `args`, only the keys among `arguments` are kept."""
    try:
        return _decode(source, _event_type(arguments, float))
    except _NeedsDecimalsError:  # far slower, and rarely needed
        return _decode(source, _event_type(arguments, Decimal))


def _event_type(arguments: Iterable[str], time_type: Any) -> Any:
    """A struct for msgspec, which skips all that it does not name, and leaves the arguments' values unparsed."""
    keys_by_field = {f"a{place}": key for place, key in enumerate(sorted({"name", *arguments}))}
    args_fields: list[Any] = [(name, msgspec.Raw, msgspec.Raw()) for name in keys_by_field]
    args_fields += [(name, Any, None) for name in _IDS]
    args: Any = msgspec.defstruct("Args", args_fields, rename=keys_by_field | _IDS, omit_defaults=True, gc=False)
    label: Any = str | int | float | None
    fields: list[Any] = [(name, label, "") for name in _KIND_FIELDS]
    fields += [("ts", time_type | None, None), ("dur", float | None, 0.0), ("args", args | list | str | None, None)]
    fields += [(name, msgspec.Raw, msgspec.Raw()) for name in ("id", "id2")]
    return msgspec.defstruct("Event", fields, gc=False)


def _decode(source: Source, event_type: Any) -> Events:
    scanner, numbering = Scanner(source, event_type), _Numbering()
    batches = [np.empty((len(_Columns._fields), 0), np.int64)]
    seen = impossible = 0
    for batch in scanner.batches():
        seen += len(batch)
        EVENTS.check(seen)
        kept = [event for event in batch if event.ph in _KEPT_PHASES or (event.ph in _ASYNC_PHASES and _as_pair(event))]
        columns, sound = _batch_columns(kept, numbering)
        batches.append(np.stack(columns)[:, sound])
        impossible += int((~sound).sum())
    columns = _Columns(*np.concatenate(batches, axis=1))
    del batches
    events = Events(
        **columns._asdict(),
        kinds=[],
        details=list(numbering.details),
        outside=without_lone_surrogates(scanner.outside.decode(errors="replace")),
        processes=[],
        cut_short=scanner.cut_short,
        notes=[],
    )
    _name_kinds(events, list(numbering.kinds))
    events.notes = _notes(scanner, impossible, unended=pair_begins(events))
    if not scanner.closed and not scanner.cut_short:
        # Only a bare array, and MXNet between two dumps, are meant to stay open.
        events.cut_short = "schemaVersion" in events.outside
    return events


def _as_pair(event: Any) -> bool:
    """Makes an asynchronous begin or end a plain one, on a thread for its id. No producer's category matches it."""
    event.ph, event.tid = _ASYNC_PHASES[event.ph], f"async {event.cat} {bytes(event.id) or bytes(event.id2)!r}"
    event.cat = f"async {event.cat}"
    return True


def _batch_columns(batch: list[Any], numbering: _Numbering) -> tuple[_Columns, Mask]:
    """The columns, and which events are sound. Only spans need a time."""
    start, end, sound = _times(batch)
    if not sound.all():
        sound |= np.array([event.ph not in "XBE" for event in batch])
    has_args = [type(event.args) not in _NO_ARGS for event in batch]
    rows_with_args, all_args = np.flatnonzero(has_args), [event.args for event in compress(batch, has_args)]

    def spread(values: Ints, absent: int) -> Ints:
        column = np.full(len(batch), absent, np.int64)
        column[rows_with_args] = values
        return column

    correlation = _ids([args.correlation if args.launch is None else args.launch for args in all_args])
    sequence = _ids([args.sequence for args in all_args])
    serial = _ids([args.serial for args in all_args])
    address = _ids([args.address for args in all_args])
    for args in all_args:
        args.correlation = args.launch = args.sequence = args.serial = args.address = None
    columns = _Columns(
        kind=_coded(map(_KIND, batch), numbering.kinds),
        start=start,
        end=end,
        correlation=spread(correlation, NONE),
        sequence=spread(sequence, NONE),
        serial=spread(serial, NONE),
        address=spread(address, NONE),
        detail=spread(_coded(map(_ENCODE, all_args), numbering.details), 0),
    )
    return columns, sound


def _times(batch: list[Any]) -> tuple[Ints, Ints, Mask]:
    """Starts and ends in nanoseconds, and which of them are possible. The others are 0."""
    stamps = [event.ts for event in batch]
    start_us = np.array(stamps, dtype=np.float64)
    duration_us = np.array([event.dur for event in batch], dtype=np.float64)
    possible = (np.abs(start_us) < _LATEST_US) & (duration_us >= 0) & (duration_us < _LATEST_US)
    start_us, duration_us = np.where(possible, start_us, 0), np.where(possible, duration_us, 0)
    whole_us = np.floor(start_us)
    if any(isinstance(stamp, Decimal) for stamp in stamps[-1:] + stamps[:50]):
        exact = [int(stamp * 1000) if known else 0 for stamp, known in zip(stamps, possible.tolist(), strict=True)]
        start = np.array(exact, dtype=np.int64)
    elif ((start_us >= _EXACT_BELOW_US) & ((start_us != whole_us) | (duration_us % 1 != 0))).any():
        raise _NeedsDecimalsError
    else:  # the whole part is scaled as an integer, which loses no digit
        start = whole_us.astype(np.int64) * 1000 + np.rint((start_us - whole_us) * 1000).astype(np.int64)
    return start, start + np.rint(duration_us * 1000).astype(np.int64), possible


def _coded(keys: Iterable[Any], codes: dict[Any, int]) -> Ints:
    return np.fromiter(map(codes.__getitem__, keys), np.int64)


def _ids(values: list[Any]) -> Ints:
    """Nearly always plain integers. Some producers write them as text, or beyond 64 bits."""
    if set(map(type, values)) <= {int, type(None)}:
        with suppress(OverflowError):
            return np.array([-1 if value is None else value for value in values], dtype=np.int64)
    return np.array([_id(value) for value in values], dtype=np.int64)


def _id(value: Any) -> int:
    if type(value) is int:
        return value if abs(value) < 2**63 else value % 2**62
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 19 else -1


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
        )
        for raw in raw_kinds
    ]


def _name_of(raw: _RawKind) -> str:
    """Two sorts are cleaned only once they have been read.

    A frame's path tells the framework's code from the user's. And ONNX Runtime ends a node's name in what was timed.
    """
    name = raw.name if raw.name.isprintable() else raw.name.translate(_UNESCAPED)
    return name if raw.cat in ("python_function", "Node") else public_name(name)


def impossible_spans_note(count: int) -> Note:
    return Note(Code.EVENTS_SKIPPED, f"Skipped {counted(count, 'span')} with a negative, missing or absurd time.")


def _notes(scanner: Scanner, impossible: int, unended: int) -> list[Note]:
    notes = []
    if scanner.repaired:
        text = f"The JSON of {counted(scanner.repaired, 'event')} was invalid, and was repaired."
        notes.append(Note(Code.JSON_REPAIRED, text))
    # The event in which a file breaks off is no further loss.
    if lost := max(0, scanner.skipped - scanner.cut_short):
        notes.append(Note(Code.EVENTS_SKIPPED, f"Skipped {counted(lost, 'event')} whose JSON is beyond repair."))
    if impossible:
        notes.append(impossible_spans_note(impossible))
    if unended:
        notes.append(Note(Code.UNENDED_SPANS, f"Skipped {counted(unended, 'span')} that began and never ended."))
    if not scanner.closed and not scanner.cut_short:
        notes.append(Note(Code.LIST_NOT_CLOSED, "The list of events is not closed, so its end may be missing."))
    return notes
