"""A file to read: its bytes, unpacked and bounded, whatever its name says."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

from layerbook.model.errors import TraceError
from layerbook.model.limits import PACKING, UNPACKED_MB, Limit
from layerbook.readers.text.view import TextView, encoding_of

# isal unpacked a trace of 35 MB in 20 ms, and zlib in 42. But isal is not built for every processor.
zlib: Any = import_module("isal.isal_zlib" if find_spec("isal") else "zlib")

CHUNK_BYTES = 1 << 19  # smaller ones cost more to hand between processes, and larger ones leave the processor's cache
_GZIP_SIGN = b"\x1f\x8b"
_HEAD_BYTES = 1 << 16
_ANY_PACKING_BYTES = 32_000_000


class CutShortError(TraceError):
    """The compressed stream ends early. What came before it has been yielded."""


class Source:
    """It offers no path. What a reader made of the files around it would escape the cache's key."""

    def __init__(self, file: Path, companions: Iterable[Path] = (), captures: Iterable[Path] = ()) -> None:
        self._file = file
        self._companions = tuple(companions)
        self.captures = [Source(capture) for capture in captures]  # of the graphs that it may replay
        self.name = file.name

    def is_same_file(self, other: Source) -> bool:
        return self._file.samefile(other._file)

    @cached_property
    def head(self) -> bytes:
        """Enough to tell most formats by."""
        return self.first(_HEAD_BYTES)

    @cached_property
    def text(self) -> TextView:
        return TextView(self, encoding_of)

    @cached_property
    def json(self) -> TextView:
        """The same for what may be JSON, whose first bytes give its encoding."""
        return TextView(self, json.detect_encoding)

    def first(self, size: int) -> bytes:
        with closing(self._unpacked(size)) as chunks:
            return next(chunks, b"")

    def chunks(self, limit: Limit) -> Iterator[bytes]:
        """The content, a bounded piece at a time."""
        size = 0
        for chunk in self._unpacked(CHUNK_BYTES):
            size += len(chunk)
            limit.check(size / 1e6)
            yield chunk

    @contextmanager
    def as_file(self, beside: Sequence[Source] = ()) -> Iterator[Path]:
        """Only for a library that must seek in it. Where it is packed, or needs others beside it, these are copies."""
        with self._file.open("rb") as file:
            is_packed = file.read(2) == _GZIP_SIGN
        if not is_packed and not beside:
            UNPACKED_MB.check(self._file.stat().st_size / 1e6)
            yield self._file
            return
        from tempfile import TemporaryDirectory  # slow to import, and seldom needed

        with TemporaryDirectory() as folder:
            for source in (self, *beside):
                with Path(folder, source.name).open("wb") as target:
                    target.writelines(source.chunks(UNPACKED_MB))
            yield Path(folder, self.name)

    @property
    def companions(self) -> list[Source]:
        return list(map(Source, self._companions))

    def readable_companions(self) -> list[Source]:
        """The companions that hold text of a table's size. Any other reports its fault as a file of its own."""
        found = []
        for source in self.companions:
            with suppress(TraceError, OSError):
                if not source.text.is_binary and source.text.lines:
                    found.append(source)
        return found

    def _unpacked(self, size: int) -> Generator[bytes, None, None]:
        with self._file.open("rb") as file:
            packed = file.read(2) == _GZIP_SIGN
            file.seek(0)
            if not packed:
                yield from iter(lambda: file.read(size), b"")
                return
            yield from _gunzip(file, size)


def _gunzip(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The gzip module would lose a partial chunk at a break in the stream."""
    held, packed, member = b"", b"", zlib.decompressobj(31)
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
                yield held
                held = b""
    except zlib.error as error:
        raise TraceError(f"the gzip stream is damaged ({error}); copy or record the file again") from None
    if held:
        yield held
    if not member.eof:
        raise CutShortError("the gzip stream is cut short; copy or record the file again")
