"""All the batches of a trace, in order. For a large one, helper processes decode some of them.

Their kinds and arguments get their real numbers here, in the order of the file. So the result is the same with any
number of helpers.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from functools import partial

import msgspec
import numpy as np

from layerbook.readers.events.core.batch import Batch, Numbering, batch_of
from layerbook.readers.events.core.parcels import Parcel, helpers_of
from layerbook.readers.events.core.scanner import Scanner


def all_batches(scanner: Scanner, numbering: Numbering) -> Generator[Batch, None, None]:
    """After the last, the scanner has the file's report."""
    translators: dict[int, _Translator] = defaultdict(partial(_Translator, numbering))  # by helper
    done = 0
    with closing(helpers_of(scanner)) as helpers:
        for delivery in helpers.deliveries():
            if not delivery.is_text:
                parcel = msgspec.msgpack.decode(delivery.content, type=Parcel)
                yield translators[delivery.helper].batch(parcel)
                if parcel.report:
                    scanner.report = parcel.report
                    return
            elif (events := scanner.events_in(delivery.content)) is not None:
                yield batch_of(events, scanner.types, numbering)
            else:
                break
            done += 1
    # With no helpers, or from where they failed or met damage, this process goes on alone.
    for piece in scanner.batches(lambda number: number >= done):
        if isinstance(piece, list):
            yield batch_of(piece, scanner.types, numbering)


class _Translator:
    """From one helper's numbers to ours."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self._kinds, self._details = array("q"), array("q")

    def batch(self, parcel: Parcel) -> Batch:
        self._kinds.extend(map(self._numbering.kinds.__getitem__, parcel.new_kinds))
        self._details.extend(map(self._numbering.details.__getitem__, parcel.new_details))
        theirs = parcel.batch.columns
        kind, detail = _looked_up(theirs.kind, self._kinds), _looked_up(theirs.detail, self._details)
        return Batch(theirs._replace(kind=kind, detail=detail), parcel.batch.seen)


def _looked_up(packed: bytes, numbers: array[int]) -> bytes:
    return np.frombuffer(numbers, np.int64)[np.frombuffer(packed, np.int64)].tobytes()
