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

from layerbook.readers.events.core.batch import Batch, Numbering, batches_of
from layerbook.readers.events.core.event_types import EventTypes
from layerbook.readers.events.core.scanner import Scanner
from layerbook.readers.events.core.sharing import Helpers, IsOwn
from layerbook.readers.source import CHUNK_BYTES, Source

_FIRST_SHARED_PIECE = 12  # a shorter file is read before a helper would have caught up


class Parcel(msgspec.Struct, array_like=True):
    """A batch on its way from a helper."""

    batch: Batch
    new_kinds: list[tuple[Any, ...]]
    new_details: list[bytes]


class _Started(NamedTuple):
    source: Source
    types: EventTypes
    helpers: Helpers


_started: ContextVar[_Started | None] = ContextVar("started", default=None)


@contextmanager
def started_early(source: Source, types: EventTypes) -> Iterator[None]:
    """Helpers set to work on a large file now, for the first scanner within the block that reads it in this way."""
    with closing(_new_helpers(source, types)) as helpers:
        if len(source.first(_FIRST_SHARED_PIECE * CHUNK_BYTES)) == _FIRST_SHARED_PIECE * CHUNK_BYTES:
            helpers.start()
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
    return Helpers(partial(_parcels, source, types), _FIRST_SHARED_PIECE)


def _parcels(source: Source, types: EventTypes, is_own: IsOwn) -> Iterator[bytes]:
    """Runs in a helper. It stops at the first piece that is not sound, which leaves that and the rest to its parent."""
    scanner, numbering = Scanner(source, types), Numbering()
    sent_kinds = sent_details = 0
    for batch in batches_of(scanner.batches(is_own), types, numbering):
        if scanner.is_off_course:
            return
        if batch is not None:
            kinds, details = _newest(numbering.kinds, sent_kinds), _newest(numbering.details, sent_details)
            sent_kinds, sent_details = len(numbering.kinds), len(numbering.details)
            yield msgspec.msgpack.encode(Parcel(batch, kinds, details))


def _newest(numbers: dict[Any, int], known_count: int) -> list[Any]:
    return list(islice(reversed(numbers), len(numbers) - known_count))[::-1]
