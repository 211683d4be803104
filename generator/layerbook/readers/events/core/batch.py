"""Turns a batch of decoded events into packed columns.

This is where reading a large trace spends its time, so each pass over the events is as plain as it can be. It needs no
numpy, so that a helper can be at work before that is imported.
"""

from __future__ import annotations

import math
import struct
from collections import defaultdict
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

import msgspec

from layerbook.readers.events.core.event_types import IDS, XPROF_CORRELATION, EventTypes, Usual

NO_ID = -1  # the producers' own way to say so
LATEST_US = 4e15  # in nanoseconds, sums of two such times still fit 64 bits

_KEPT_PHASES = frozenset("XBEiICOM")
_ASYNC_PHASES = {"b": "B", "e": "E", "S": "B", "F": "E"}
_ENCODE_LINES = msgspec.json.Encoder().encode_lines


class Packed(NamedTuple):
    """Columns of 64-bit numbers: integers, but for the two in microseconds."""

    kind: bytes
    start_us: bytes  # NaN where it is missing
    duration_us: bytes
    exact_start_ns: bytes  # empty unless times are decoded as decimals
    serial: bytes  # these five are the `IDS`, each empty where no event has it
    sequence: bytes
    correlation: bytes
    address: bytes
    awaited: bytes
    detail: bytes


class Batch(NamedTuple):
    columns: Packed
    seen: int  # with the events that are not kept


class Numbering:
    """Gives each new kind, and each new set of arguments, the next number."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
        # By their JSON without its braces. An event with no arguments has the number 0.
        self.details: dict[bytes, int] = defaultdict(count(1).__next__, {b"": 0})


def batch_of(events: list[Any], types: EventTypes, numbering: Numbering) -> Batch:
    """This empties `events`. The next piece's then get their memory, while it is still in the processor's cache."""
    number_of, span = numbering.kinds, types.span
    if events and isinstance(events[0], Usual):  # one decoder made all of them
        kept = [event for event in events if type(event) is span]
        kinds = [number_of["X", event.cat, event.name, event.pid, event.tid] for event in kept]
    else:
        kept = _without_arrows(events)
        kinds = [number_of[event.ph, event.cat, event.name, event.pid, event.tid] for event in kept]
    stamps = [event.ts for event in kept]
    columns = Packed(
        _integers(kinds),
        _floats(stamps),
        _floats([event.dur for event in kept]),
        _integers(list(map(_exact_ns, stamps))) if types.time is Decimal else b"",
        *_of_arguments(kept, numbering),
    )
    seen = len(events)
    kept.clear()
    events.clear()
    return Batch(columns, seen)


def _without_arrows(events: list[Any]) -> list[Any]:
    for event in [event for event in events if event.ph in _ASYNC_PHASES]:
        _make_pair(event)
    return [event for event in events if event.ph in _KEPT_PHASES]


def _make_pair(event: Any) -> None:
    """Makes an asynchronous begin or end a plain one, on a thread for its id. No producer's category matches it."""
    event.ph, event.tid = _ASYNC_PHASES[event.ph], f"async {event.cat} {bytes(event.id) or bytes(event.id2)!r}"
    event.cat = f"async {event.cat}"


def _of_arguments(events: list[Any], numbering: Numbering) -> list[bytes]:
    """The columns from `serial` to `detail`. What the ids leave of the arguments is the detail."""
    no_args: dict[str, Any] = {}
    all_args = [event.args if type(event.args) is dict else no_args for event in events]
    keys = set[str]().union(*all_args)
    if XPROF_CORRELATION in keys:
        keys.add("correlation")
        for args in all_args:
            if (correlation := args.pop(XPROF_CORRELATION, NO_ID)) != NO_ID:
                args["correlation"] = correlation
    ids = [_ids([args.pop(key, NO_ID) for args in all_args]) if key in keys else b"" for key in IDS]
    return [*ids, _integers(list(map(numbering.details.__getitem__, _within_braces(all_args))))]


def _within_braces(all_args: list[dict[str, Any]]) -> list[bytes]:
    """The JSON of each, which is quicker to write for all at once.

    A value keeps the line breaks that it has in the file. But it has none within a string, and a comma between objects.
    """
    lines = _ENCODE_LINES(all_args)
    return lines[len(b"{") : -len(b"}\n")].split(b"}\n{") if lines else []


def _integers(values: list[int]) -> bytes:
    return struct.Struct(f"{len(values)}q").pack(*values)  # faster than `array`, and than numpy


def _floats(values: list[Any]) -> bytes:
    pack = struct.Struct(f"{len(values)}d").pack
    try:
        return pack(*values)
    except struct.error:
        return pack(*(math.nan if value is None else float(value) for value in values))


def _ids(values: list[Any]) -> bytes:
    """Nearly always plain integers. Some producers write them as text, or beyond 64 bits."""
    try:
        return _integers(values)
    except struct.error:
        return _integers(list(map(_id, values)))


def _id(value: Any) -> int:
    if type(value) is int:
        return value if abs(value) < 2**63 else value % 2**62
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 19 else NO_ID


def _exact_ns(stamp: Decimal | None) -> int:
    return int(stamp * 1000) if stamp is not None and abs(float(stamp)) < LATEST_US else 0
