"""Decodes a trace's event array a bounded chunk at a time. Sound chunks decode whole; others event by event."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, count
from typing import Any, cast

import msgspec

from layerbook.model.errors import TraceError
from layerbook.model.heap import keep_freed_blocks
from layerbook.model.limits import LINE_MB, UNPACKED_MB
from layerbook.readers.events.core.event_types import EventTypes
from layerbook.readers.events.core.repair import checked_text, mend, object_at
from layerbook.readers.source import CHUNK_BYTES, CutShortError, Source

_ARRAY = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
# Where one event probably ends and the next begins. It may also lie within a string or a nested list.
_BOUNDARY = re.compile(rb'\}\s*+,\s*+(?=\{\s*+"(?:ph|cat|name|pid|tid|ts|dur|args|id|s|bp|tts)"\s*:)')
_ANY_BOUNDARY = re.compile(rb"\}\s*+,\s*+(?=\{)")  # for events that open with another key
_SEARCHES = ((_BOUNDARY, 1 << 10), (_BOUNDARY, 1 << 13), (_BOUNDARY, 1 << 20), (_ANY_BOUNDARY, 1 << 13))  # last bytes
_CONTENT = re.compile(r"[^ \t\r\n,]")
_LONG_EVENT = 1 << 16
_MOST_MENDED = 20  # in a stretch without boundaries
_FAILURES = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_KEPT_OUTSIDE = 1 << 20

Text = tuple[bytes | memoryview, ...]  # a piece that is not decoded. Joined, its parts are a list in JSON


class Report(msgspec.Struct):
    """What a scanner has met besides sound events."""

    outside: bytes = b""  # what stands before and after the array
    closed: bool = False
    cut_short: bool = False
    repaired: int = 0
    skipped: int = 0


class Scanner:
    def __init__(self, source: Source, types: EventTypes) -> None:
        self.source, self.types, self.report = source, types, Report()
        self.is_off_course = False  # its pieces are no longer those that a scanner which skipped some would find
        self.is_at_end = False  # the piece that it gave last ends the file, and so its report is whole
        listed: Any = list
        self._one, self._usual, self._general = (
            msgspec.json.Decoder(one, strict=False)
            for one in (types.general, listed[types.usual], listed[types.general])
        )

    def batches(self, is_wanted: Callable[[int], bool]) -> Iterator[list[Any] | Text]:
        """The events of each piece of the array. One that is not wanted gives its text, and passes for sound."""
        keep_freed_blocks(8 * CHUNK_BYTES)
        held, numbers, report = b"", count(), self.report
        for chunk in self._array_chunks():
            # A chunk nearly always has a boundary of its own, and then is copied only once.
            if not (boundary := _last_boundary(chunk)):
                held, chunk = b"", held + chunk
                boundary = _last_boundary(chunk)
            if not boundary:
                held = chunk
            else:
                parts, held = (held, memoryview(chunk)[: boundary.start() + 1]), chunk[boundary.end() :]
                text = (b"[", *parts, b"]")
                if not is_wanted(next(numbers)):
                    yield text
                elif (events := self.events_in(b"".join(text))) is not None:
                    yield events
                else:
                    self.is_off_course = True
                    events, left = self._salvage(b"".join(parts), final=False)
                    held = left + b"," + held if left else held
                    yield events
            if report.closed:
                report.outside, held = report.outside + held, b""
            LINE_MB.check(len(held) / 1e6)
        if not report.closed:
            self.is_at_end = True
            yield self._salvage(held, final=True)[0]

    def events_in(self, piece: bytes | memoryview) -> list[Any] | None:
        """None unless all are sound."""
        # The first try stops at the first unusual event, and so wastes little where those are many.
        for decoder in (self._usual, self._general):
            with suppress(*_FAILURES):
                return cast(list[Any], decoder.decode(piece))
        return None

    def _array_chunks(self) -> Iterator[bytes]:
        """The content from the first event on, until the array closes."""
        opened, report = False, self.report
        try:
            for chunk in self.source.json.chunks(UNPACKED_MB):
                if opened and not report.closed:
                    yield chunk
                elif opened:
                    report.outside = (report.outside + chunk)[: 4 * _KEPT_OUTSIDE]
                elif start := _ARRAY.search(seen := report.outside + chunk):
                    opened, report.outside = True, seen[: start.start()][:_KEPT_OUTSIDE]
                    yield seen[start.end() :]
                else:
                    report.outside = seen[:_KEPT_OUTSIDE] + seen[_KEPT_OUTSIDE:][-100:]
        except CutShortError:
            report.cut_short = True
        if not opened:
            raise TraceError(
                "the file is cut short before its first event" if report.cut_short else "it lists no events"
            )

    def _salvage(self, data: bytes, *, final: bool) -> tuple[list[Any], bytes]:
        """The events of a stretch, and its unfinished end."""
        parts = (_ANY_BOUNDARY.split(part) if len(part) > _LONG_EVENT else [part] for part in _BOUNDARY.split(data))
        pieces = [piece + b"}" for piece in chain.from_iterable(parts)]
        pieces[-1] = pieces[-1][:-1]
        events: list[Any] = []
        held: list[bytes] = []
        depth, has_phase, report = 0, False, self.report
        for place, piece in enumerate(pieces):
            held.append(piece)
            depth += piece.count(b"{") - piece.count(b"}")
            has_phase |= b'"ph"' in piece
            last = place == len(pieces) - 1
            if depth > 0 and last and not final:
                return events, b",".join(held)
            # An open brace means that the boundary lay inside an event, unless a second `ph` follows.
            if depth > 0 and not last and not (has_phase and b'"ph"' in pieces[place + 1]):
                continue
            self._take(b",".join(held), events, last=final and last)
            if report.closed:
                report.outside += b"".join(b"," + rest for rest in pieces[place + 1 :])
                break
            held, depth, has_phase = [], 0, False
        return events, b""

    def _take(self, piece: bytes, events: list[Any], *, last: bool) -> None:
        try:
            events.append(self._one.decode(piece))
            return
        except _FAILURES:
            text, position, mended, report = checked_text(piece), 0, 0, self.report
        while start := _CONTENT.search(text, position):
            if start[0] == "]":
                report.closed, report.outside = True, report.outside + text[start.start() :].encode()
                return
            if not (found := object_at(text, start.start())):
                text, mended = text[start.start() :], mended + 1
                if mended < _MOST_MENDED and (found := object_at(better := mend(text), 0)):
                    text, report.repaired = better, report.repaired + 1
            if not found:
                report.closed = last and bool(re.search(r"\}\s*\]\s*(?:\}\s*$|$|,\s*\"\w+\"\s*:)", text))
                report.cut_short |= last and not report.closed
                report.skipped += max(1, len(re.findall(r'"ph"\s*:', text)))
                return
            event, position = found
            try:
                events.append(self._one.decode(_ENCODER.encode(event)))
            except _FAILURES:
                report.skipped += 1


def _last_boundary(data: bytes) -> re.Match[bytes] | None:
    for boundary, window in _SEARCHES:
        if found := list(boundary.finditer(data, max(0, len(data) - window))):
            return found[-1]
    return None
