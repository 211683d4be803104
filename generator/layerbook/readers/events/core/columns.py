"""From the packed columns of all batches to those of `Events`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask, compact, repeated
from layerbook.readers.events.core.batch import LATEST_US, NO_ID, Packed

_PACKED_NO_ID = np.int64(NO_ID).tobytes()
_BLOCK_ROWS = 1 << 14
_EXACT_BELOW_US = 2.0**43  # a float holds three decimals up to here


class NeedsDecimalsError(Exception):
    """Times are too large for floats to hold their nanoseconds."""


class Columns(NamedTuple):
    kind: Ints
    start: Ints
    end: Ints
    correlation: Ints
    sequence: Ints
    serial: Ints
    address: Ints
    awaited: Ints
    detail: Ints


class Growing:
    """Takes batch after batch. Its columns grow in place, where arrays would be held twice to be joined."""

    def __init__(self) -> None:
        self._columns: list[Any] = [bytearray() for _ in Packed._fields]
        self.packed = Packed(*self._columns)

    def add(self, batch: Packed) -> None:
        """A column that no batch has takes no memory. One that only some have is filled up for the others."""
        earlier_rows, new_rows = (len(one.kind) // len(_PACKED_NO_ID) for one in (self.packed, batch))
        for column, more in zip(self._columns, batch, strict=True):
            if more and not column:
                column += _PACKED_NO_ID * earlier_rows
            if more or column:
                column += more or _PACKED_NO_ID * new_rows


def columns_of(packed: Packed, needs_time: Mask) -> tuple[Columns, int]:
    """With the number of spans that were left out for their times. `needs_time` is by kind.

    The result shares the memory of what is packed, which must be writable.
    """
    start, end, is_sound = _times_in_place(packed)
    ids = (packed.correlation, packed.sequence, packed.serial, packed.address, packed.awaited)
    kind, detail = _integers(packed.kind), compact(_integers(packed.detail))
    columns = Columns._make([kind, start, end, *(_ids(column, len(kind)) for column in ids), detail])
    if not is_sound.all():
        is_sound |= ~needs_time[columns.kind]
    left_out = len(is_sound) - int(np.count_nonzero(is_sound))
    return Columns._make(column[is_sound] for column in columns) if left_out else columns, left_out


def _integers(column: bytes) -> Ints:
    return np.frombuffer(column, np.int64)


def _ids(column: bytes, size: int) -> Ints:
    if not column:
        return repeated(NONE, size)
    ids = _integers(column)
    np.putmask(ids, ids == NO_ID, NONE)
    return ids


def _times_in_place(packed: Packed) -> tuple[Ints, Ints, Mask]:
    """As `times_of`, over the microseconds. It goes block by block, so that its many passes stay within the cache."""
    start, end = _integers(packed.start_us), _integers(packed.duration_us)
    possible = np.empty(len(start), bool)
    for first in range(0, len(start), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        block = Packed._make(_integers(column)[rows].data for column in packed)
        start[rows], end[rows], possible[rows] = times_of(block)
    return start, end, possible


def times_of(packed: Packed) -> tuple[Ints, Ints, Mask]:
    """Starts and ends in nanoseconds, and which of them are possible. The others are 0."""
    start_us, duration_us = np.frombuffer(packed.start_us), np.frombuffer(packed.duration_us)
    possible = (np.abs(start_us) < LATEST_US) & (duration_us >= 0) & (duration_us < LATEST_US)
    if not possible.all():
        start_us, duration_us = np.where(possible, start_us, 0), np.where(possible, duration_us, 0)
    whole_us = np.floor(start_us)
    if packed.exact_start_ns:
        start = _integers(packed.exact_start_ns) * possible
    elif ((start_us >= _EXACT_BELOW_US) & ((start_us != whole_us) | (duration_us != np.floor(duration_us)))).any():
        raise NeedsDecimalsError
    else:  # the whole part is scaled as an integer, which loses no digit
        start = whole_us.astype(np.int64) * 1000 + np.rint((start_us - whole_us) * 1000).astype(np.int64)
    return start, start + np.rint(duration_us * 1000).astype(np.int64), possible
