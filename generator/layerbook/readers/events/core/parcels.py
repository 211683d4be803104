"""The helpers' side of decoding a large trace. Like all that it imports, it needs no numpy.

A helper numbers kinds and arguments by itself, and sends each as it first meets it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from layerbook.model.forks import spare_cores
from layerbook.readers.events.core.batch import Batch, Numbering, batch_of
from layerbook.readers.events.core.event_types import EventTypes
from layerbook.readers.events.core.scanner import Report, Scanner, Text
from layerbook.readers.events.core.sharing import Helpers, IsOwn
from layerbook.readers.source import CHUNK_BYTES, Source

_LEAST_CHUNKS = 3  # a shorter file is read before a helper would have started


class Parcel(msgspec.Struct, array_like=True):
    """A batch on its way from a helper."""

    batch: Batch
    new_kinds: list[tuple[Any, ...]]
    new_details: list[bytes]
    report: Report | None  # only with the last


class _Started(NamedTuple):
    source: Source
    types: EventTypes
    helpers: Helpers


_started: ContextVar[_Started | None] = ContextVar("started", default=None)


@contextmanager
def started_early(source: Source, types: EventTypes) -> Iterator[None]:
    """Helpers set to work on a large file now, for the first scanner within the block that reads it in this way."""
    with closing(_new_helpers(source, types)) as helpers:
        token = _started.set(_Started(source, types, helpers))
        try:
            yield
        finally:
            _started.reset(token)


def helpers_of(scanner: Scanner) -> Helpers:
    started = _started.get()
    if started and started.types is scanner.types and started.source.is_same_file(scanner.source):
        _started.set(None)
        return started.helpers
    return _new_helpers(scanner.source, scanner.types)


def _new_helpers(source: Source, types: EventTypes) -> Helpers:
    helpers, least_bytes = Helpers(), _LEAST_CHUNKS * CHUNK_BYTES
    if spare_cores() and len(source.first(least_bytes)) == least_bytes:
        helpers.start(partial(_parcels, source, types))
    return helpers


def _parcels(source: Source, types: EventTypes, is_own: IsOwn) -> Iterator[bytes | Text]:
    """Runs in a helper. It stops at the first piece that is not sound, which leaves that and the rest to its parent."""
    scanner, numbering = Scanner(source, types), Numbering()
    sent_kinds = sent_details = 0
    for piece in scanner.batches(is_own):
        if scanner.is_off_course:
            return
        if not isinstance(piece, list):
            yield piece
            continue
        batch = batch_of(piece, types, numbering)
        kinds, details = _newest(numbering.kinds, sent_kinds), _newest(numbering.details, sent_details)
        sent_kinds, sent_details = len(numbering.kinds), len(numbering.details)
        yield msgspec.msgpack.encode(Parcel(batch, kinds, details, scanner.report if scanner.is_at_end else None))


def _newest(numbers: dict[Any, int], known_count: int) -> list[Any]:
    return list(islice(reversed(numbers), len(numbers) - known_count))[::-1]
