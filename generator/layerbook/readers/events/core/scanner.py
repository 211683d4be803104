"""Decodes a trace's event array a bounded chunk at a time. Sound chunks decode whole; others event by event."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from layerbook.model.errors import TraceError
from layerbook.model.limits import LINE_MB, UNPACKED_MB
from layerbook.readers.events.core.repair import leading_object, mend
from layerbook.readers.source import CutShortError, Source

_ARRAY = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
# Where one event probably ends and the next begins. It may also lie within a string or a nested list.
_BOUNDARY = re.compile(rb'\}\s*+,\s*+(?=\{\s*+"(?:ph|cat|name|pid|tid|ts|dur|args|id|s|bp|tts)"\s*:)')
_FAILURES = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_KEPT_OUTSIDE = 1 << 20


@dataclass
class Scanner:
    source: Source
    event_type: Any
    outside: bytes = b""  # what stands before and after the array
    closed: bool = False
    cut_short: bool = False
    repaired: int = 0
    skipped: int = 0
    _one: Any = field(init=False)

    def batches(self) -> Iterator[list[Any]]:
        self._one, many = msgspec.json.Decoder(self.event_type, strict=False), self._list_decoder()
        held = b""
        for chunk in self._array_chunks():
            held += chunk
            if boundary := _last_boundary(held):
                whole, held = memoryview(held)[: boundary.start() + 1], held[boundary.end() :]
                try:
                    yield many.decode(b"".join((b"[", whole, b"]")))
                except _FAILURES:
                    events, left = self._salvage(bytes(whole), final=False)
                    held = left + b"," + held if left else held
                    yield events
            if self.closed:
                self.outside, held = self.outside + held, b""
            LINE_MB.check(len(held) / 1e6)
        if not self.closed:
            yield self._salvage(held, final=True)[0]

    def _list_decoder(self) -> Any:
        listed: Any = list
        return msgspec.json.Decoder(listed[self.event_type], strict=False)

    def _array_chunks(self) -> Iterator[bytes]:
        """The content from the first event on, until the array closes."""
        opened = False
        try:
            for chunk in self.source.chunks(UNPACKED_MB):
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
        pieces = [piece + b"}" for piece in _BOUNDARY.split(data)]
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
            text = piece.decode(errors="replace")
        while text := text.lstrip(" \t\r\n,"):
            if text.startswith("]"):
                self.closed, self.outside = True, self.outside + text.encode()
                return
            found = leading_object(text)
            if not found and (found := leading_object(mend(text))):
                self.repaired += 1
            if not found:
                self.closed = last and bool(re.search(r"\}\s*\]\s*(?:\}\s*$|$|,\s*\"\w+\"\s*:)", text))
                self.cut_short |= last and not self.closed
                self.skipped += max(1, len(re.findall(r'"ph"\s*:', text)))
                return
            event, text = found
            try:
                events.append(self._one.decode(_ENCODER.encode(event)))
            except _FAILURES:
                self.skipped += 1


def _last_boundary(data: bytes) -> re.Match[bytes] | None:
    for window in (1 << 13, len(data)):
        if found := list(_BOUNDARY.finditer(data, max(0, len(data) - window))):
            return found[-1]
    return None
