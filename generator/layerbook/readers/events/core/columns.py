"""From the packed columns of all batches to those of `Events`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask, compact, repeated
from layerbook.readers.events.core.batch import LATEST_US, NO_ID, Packed

_PACKED_NO_ID = np.int64(NO_ID).tobytes()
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


def joined(batches: list[Packed]) -> Packed:
    """Empties the list, so as to hold only one column twice. Columns that grew in place would be moved many times."""
    all_parts, sizes = list(zip(*batches, strict=True)), [len(batch.kind) // len(_PACKED_NO_ID) for batch in batches]
    batches.clear()
    return Packed._make(_column_of(all_parts.pop(0), sizes) for _ in Packed._fields)


def _column_of(parts: tuple[bytes, ...], sizes: list[int]) -> bytearray:
    """One that no batch has takes no memory. One that only some have is filled up for the others."""
    if not any(parts):
        return bytearray()
    return bytearray().join(part or _PACKED_NO_ID * size for part, size in zip(parts, sizes, strict=True))


def columns_of(packed: Packed, needs_time: Mask) -> tuple[Columns, int]:
    """With the number of spans that were left out for their times. `needs_time` is by kind.

    The result shares the memory of what is packed, which must be writable.
    """
    start, end, is_sound = times_of(packed)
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
