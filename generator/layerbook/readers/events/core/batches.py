"""All the batches of a trace, in order. For a large one, helper processes decode some of them.

A helper numbers kinds and arguments by itself, and sends each as it first meets it. They get their real numbers in the
order of the file, so the result is the same with any number of helpers.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from layerbook.readers.events.core.batch import Batch, Columns, Numbering, batch_of
from layerbook.readers.events.core.scanner import Scanner
from layerbook.readers.events.core.sharing import Helpers, IsOwn

FIRST_SHARED_PIECE = 6  # a shorter file is read before a helper would have caught up


class _Parcel(msgspec.Struct, array_like=True):
    """A batch on its way from a helper."""

    rows: bytearray
    seen: int
    impossible: int
    new_kinds: list[tuple[Any, ...]]
    new_details: list[bytes]


def all_batches(scanner: Scanner, numbering: Numbering) -> Generator[Batch, None, None]:
    helpers = Helpers(partial(_parcels, scanner), FIRST_SHARED_PIECE)
    translators: dict[int, _Translator] = defaultdict(partial(_Translator, numbering))  # by helper
    delivered: list[Batch] = []

    def is_left_to_us(piece: int) -> bool:
        if scanner.is_off_course:
            helpers.dismiss()
        for result in helpers.results_up_to(piece):
            # Even a batch that comes too late brings numbers that the helper's next ones use.
            batch = translators[result.helper].batch(msgspec.msgpack.decode(result.content, type=_Parcel))
            if result.piece == piece:
                delivered.append(batch)
        return not delivered

    try:
        for events in scanner.batches(is_left_to_us):
            yield delivered.pop() if events is None else batch_of(events, numbering)
    finally:
        helpers.dismiss()


def _parcels(like: Scanner, is_own: IsOwn) -> Iterator[bytes]:
    """Runs in a helper. It stops at the first piece that is not sound, which leaves that and the rest to its parent."""
    scanner, numbering = Scanner(like.source, like.event_type), Numbering()
    sent_kinds = sent_details = 0
    for events in scanner.batches(is_own):
        if scanner.is_off_course:
            return
        if events is not None:
            batch = batch_of(events, numbering)
            kinds, details = _newest(numbering.kinds, sent_kinds), _newest(numbering.details, sent_details)
            sent_kinds, sent_details = len(numbering.kinds), len(numbering.details)
            yield msgspec.msgpack.encode(
                _Parcel(bytearray(batch.rows.tobytes()), batch.seen, batch.impossible, kinds, details)
            )


def _newest(numbers: dict[Any, int], known_count: int) -> list[Any]:
    return list(islice(reversed(numbers), len(numbers) - known_count))[::-1]


class _Translator:
    """From one helper's numbers to ours."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self._kinds, self._details = array("q"), array("q")

    def batch(self, parcel: _Parcel) -> Batch:
        self._kinds.extend(map(self._numbering.kinds.__getitem__, parcel.new_kinds))
        self._details.extend(map(self._numbering.details.__getitem__, parcel.new_details))
        rows = np.frombuffer(parcel.rows, np.int64).reshape(len(Columns._fields), -1)
        columns = Columns(*rows)
        columns.kind[:] = np.frombuffer(self._kinds, np.int64)[columns.kind]
        columns.detail[:] = np.frombuffer(self._details, np.int64)[columns.detail]
        return Batch(rows, parcel.seen, parcel.impossible)
