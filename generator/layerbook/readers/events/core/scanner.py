"""Decodes a trace's event array a bounded chunk at a time. Sound chunks decode whole; others event by event."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import msgspec

from layerbook.model.errors import TraceError
from layerbook.model.limits import LINE_MB, UNPACKED_MB
from layerbook.readers.events.core.event_types import EventTypes
from layerbook.readers.events.core.repair import checked_text, mend, object_at
from layerbook.readers.source import CutShortError, Source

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


@dataclass
class Scanner:
    source: Source
    types: EventTypes
    outside: bytes = b""  # what stands before and after the array
    closed: bool = False
    cut_short: bool = False
    is_off_course: bool = False  # its pieces are no longer those that a scanner which skipped some would find
    repaired: int = 0
    skipped: int = 0
    _one: Any = field(init=False)

    def batches(self, is_wanted: Callable[[int], bool]) -> Iterator[list[Any] | None]:
        """The events of each piece of the array. One whose number is not wanted gives None, and passes for sound."""
        self._one, decode_list = msgspec.json.Decoder(self.types.general, strict=False), _list_decoder(self.types)
        # Once it has freed a large block, glibc stops handing each chunk's memory back to the system.
        bytes(1 << 24)
        held, numbers = b"", count()
        for chunk in self._array_chunks():
            # A chunk nearly always has a boundary of its own, and then is not copied unless it is wanted.
            if not (boundary := _last_boundary(chunk)):
                held, chunk = b"", held + chunk
                boundary = _last_boundary(chunk)
            if not boundary:
                held = chunk
            else:
                parts, held = (held, memoryview(chunk)[: boundary.start() + 1]), chunk[boundary.end() :]
                try:
                    yield decode_list(b"".join((b"[", *parts, b"]"))) if is_wanted(next(numbers)) else None
                except _FAILURES:
                    self.is_off_course = True
                    events, left = self._salvage(b"".join(parts), final=False)
                    held = left + b"," + held if left else held
                    yield events
            if self.closed:
                self.outside, held = self.outside + held, b""
            LINE_MB.check(len(held) / 1e6)
        if not self.closed:
            self.is_off_course = True
            yield self._salvage(held, final=True)[0]

    def _array_chunks(self) -> Iterator[bytes]:
        """The content from the first event on, until the array closes."""
        opened = False
        try:
            for chunk in self.source.json.chunks(UNPACKED_MB):
                if opened and not self.closed:
                    yield chunk
                elif opened:
                    self.outside = (self.outside + chunk)[: 4 * _KEPT_OUTSIDE]
                elif start := _ARRAY.search(seen := self.outside + chunk):
                    opened, self.outside = True, seen[: start.start()][:_KEPT_OUTSIDE]
                    yield seen[start.end() :]
                else:
                    self.outside = seen[:_KEPT_OUTSIDE] + seen[_KEPT_OUTSIDE:][-100:]
        except CutShortError:
            self.cut_short = True
        if not opened:
            raise TraceError("the file is cut short before its first event" if self.cut_short else "it lists no events")

    def _salvage(self, data: bytes, *, final: bool) -> tuple[list[Any], bytes]:
        """The events of a stretch, and its unfinished end."""
        parts = (_ANY_BOUNDARY.split(part) if len(part) > _LONG_EVENT else [part] for part in _BOUNDARY.split(data))
        pieces = [piece + b"}" for piece in chain.from_iterable(parts)]
        pieces[-1] = pieces[-1][:-1]
        events: list[Any] = []
        held: list[bytes] = []
        depth, has_phase = 0, False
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
            if self.closed:
                self.outside += b"".join(b"," + rest for rest in pieces[place + 1 :])
                break
            held, depth, has_phase = [], 0, False
        return events, b""

    def _take(self, piece: bytes, events: list[Any], *, last: bool) -> None:
        try:
            events.append(self._one.decode(piece))
            return
        except _FAILURES:
            text, position, mended = checked_text(piece), 0, 0
        while start := _CONTENT.search(text, position):
            if start[0] == "]":
                self.closed, self.outside = True, self.outside + text[start.start() :].encode()
                return
            if not (found := object_at(text, start.start())):
                text, mended = text[start.start() :], mended + 1
                if mended < _MOST_MENDED and (found := object_at(better := mend(text), 0)):
                    text, self.repaired = better, self.repaired + 1
            if not found:
                self.closed = last and bool(re.search(r"\}\s*\]\s*(?:\}\s*$|$|,\s*\"\w+\"\s*:)", text))
                self.cut_short |= last and not self.closed
                self.skipped += max(1, len(re.findall(r'"ph"\s*:', text)))
                return
            event, position = found
            try:
                events.append(self._one.decode(_ENCODER.encode(event)))
            except _FAILURES:
                self.skipped += 1


def _list_decoder(types: EventTypes) -> Callable[[bytes], list[Any]]:
    listed: Any = list
    usual, general = (msgspec.json.Decoder(listed[one], strict=False) for one in (types.usual, types.general))

    def decode(text: bytes) -> Any:
        try:
            return usual.decode(text)
        except msgspec.ValidationError:  # it stops at the first other event, so where those are many it stops early
            return general.decode(text)

    return decode


def _last_boundary(data: bytes) -> re.Match[bytes] | None:
    for boundary, window in _SEARCHES:
        if found := list(boundary.finditer(data, max(0, len(data) - window))):
            return found[-1]
    return None
