"""A file to read: unpacked, decoded and bounded, whatever its name says."""

from __future__ import annotations

import codecs
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from layerbook.model.errors import TraceError
from layerbook.model.limits import LINE_MB, PACKING, ROWS, TABLE_MB, Limit

CHUNK_BYTES = 1 << 19  # small enough for a chunk's events to stay in the processor's cache
_HEAD_BYTES = 1 << 16
_SEARCHED_BYTES = 1 << 24
_ANY_PACKING_BYTES = 32_000_000
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class CutShortError(TraceError):
    """The compressed stream ends early. What came before it has been yielded."""


@dataclass
class Source:
    path: Path
    companions: tuple[Path, ...] = ()  # files beside it that a reader may open too
    steps: int | None = None  # declared by the user
    warmup_steps: int | None = None
    in_folder: bool = False  # read with the files around it, rather than named by itself

    @cached_property
    def raw_head(self) -> bytes:
        """The first bytes, unpacked."""
        with closing(self._unpacked(_HEAD_BYTES)) as chunks:
            return next(chunks, b"")

    @cached_property
    def encoding(self) -> str:
        start = self.raw_head[:200]
        if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32"
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > len(start) / 3 and not min(even, odd):
            return "utf-16-le" if odd else "utf-16-be"
        return "utf-8"

    @cached_property
    def head(self) -> str:
        """The first text, enough to tell most formats by."""
        return self.raw_head.decode(self.encoding, "replace").lstrip("\ufeff")

    @property
    def is_binary(self) -> bool:
        sample = self.head[:4096]
        return len(_CONTROL.findall(sample)) > len(sample) / 50

    def chunks(self, limit: Limit) -> Iterator[bytes]:
        """The content as UTF-8, a bounded piece at a time."""
        decoder = codecs.getincrementaldecoder(self.encoding)("replace")
        size = 0
        for chunk in self._unpacked(CHUNK_BYTES):
            first, size = not size, size + len(chunk)
            limit.check(size / 1e6)
            if self.encoding != "utf-8":
                chunk = decoder.decode(chunk).encode()
            yield chunk.removeprefix(codecs.BOM_UTF8) if first else chunk

    def holds(self, needle: bytes) -> bool:
        """Whether some ASCII stands in the first few megabytes."""
        with closing(self._unpacked(_SEARCHED_BYTES)) as chunks:
            return needle.decode() in next(chunks, b"").decode(self.encoding, "replace")

    @property
    def raw_text(self) -> str:
        """The whole content, for formats that are small by nature."""
        data = b"".join(self.chunks(TABLE_MB))
        try:
            return data.decode()
        except UnicodeDecodeError:  # what Excel writes on Windows
            return data.decode("cp1252", "replace")

    @cached_property
    def text(self) -> str:
        """The same without colours, and with one kind of space and line end."""
        return (
            _COLOUR.sub("", self.raw_text)
            .replace("\u00a0", " ")
            .replace("\r\r\n", "\n")
            .replace("\r\n", "\n")
            .replace("\r", "\n")
            .rstrip("\x1a\0")
        )

    @cached_property
    def lines(self) -> list[str]:
        ROWS.check(self.text.count("\n"))
        lines = self.text.split("\n")
        longest = max(lines, key=len)
        LINE_MB.check(len(longest) / 1e6, lines.index(longest) + 1)
        return lines

    def lines_with(self, pattern: re.Pattern[str]) -> list[str]:
        """The lines in which a pattern is found. A log can run for megabytes before its table."""
        return [line for line in self.lines if pattern.search(line[:200_000])] if pattern.search(self.text) else []

    def mentions(self, *words: str) -> bool:
        """Whether the text holds one of these in any case. Much quicker than a pattern."""
        return any(map(self._lower_text.__contains__, words))

    @cached_property
    def _lower_text(self) -> str:
        return self.text.lower()

    def readable_companions(self) -> list[Source]:
        """The companions that hold text of a table's size. Any other reports its fault as a file of its own."""
        found = []
        for source in map(Source, self.companions):
            with suppress(TraceError, OSError):
                if not source.is_binary and source.lines:
                    found.append(source)
        return found

    def _unpacked(self, size: int) -> Generator[bytes, None, None]:
        with self.path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            if not packed:
                yield from iter(lambda: file.read(size), b"")
                return
            yield from _gunzip(file, size)


def _gunzip(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The gzip module would lose a partial chunk at a break in the stream, and takes three times as long."""
    held, packed, member = bytearray(), b"", zlib.decompressobj(31)
    unpacked = 0
    try:
        while True:
            packed = packed or file.read(_HEAD_BYTES)
            if member.eof:
                if not packed:
                    break
                if not (packed := packed.lstrip(b"\0")):  # padding
                    continue
                member = zlib.decompressobj(31)
            piece = member.decompress(packed, size - len(held))
            if not (packed or piece or member.eof):
                break
            held += piece
            packed = member.unused_data if member.eof else member.unconsumed_tail
            if len(held) == size:
                if (unpacked := unpacked + size) > _ANY_PACKING_BYTES:
                    PACKING.check(unpacked / file.tell())
                yield bytes(held)
                held.clear()
    except zlib.error as error:
        raise TraceError(f"the gzip stream is damaged ({error}); copy or record the file again") from None
    if held:
        yield bytes(held)
    if not member.eof:
        raise CutShortError("the gzip stream is cut short; copy or record the file again")
