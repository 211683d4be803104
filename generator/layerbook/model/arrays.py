"""The kinds of numpy array that Layerbook uses, and its index tricks, each under a name."""

from __future__ import annotations

from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Enums = NDArray[np.int8]  # members of an `IntEnum`, at a byte each
Value = TypeVar("Value", bound=np.generic)

# In a column of row numbers: no row. It is out of range for any table, so indexing with it raises, where -1 would
# quietly give the last row. `through` is the way to look such a column up.
NONE = -(2**31)
_SMALL_TABLE = 1 << 16  # rows; to set one up costs next to nothing
_MANY_SEARCHES = 1000  # for fewer, no shortcut pays for its own calls


def through(values: NDArray[Value], rows: Ints, otherwise: Any = NONE) -> NDArray[Value]:
    """`values[rows]`, with `otherwise` for no row: `through([7, 8], [1, NONE], 0)` is `[8, 0]`."""
    if not len(values):
        return np.full(np.shape(rows), otherwise, values.dtype)
    is_none, value_type = rows == NONE, np.result_type(values, np.where(True, otherwise, values[:0]))
    if not is_none.any():  # the usual case, which needs one pass
        return values.take(rows).astype(value_type, copy=False)
    # Clipping NONE spares a second column of rows. A row beyond the end must still raise.
    mode: Literal["clip", "raise"] = "clip" if rows.max() < len(values) else "raise"
    found: NDArray[Value] = values.take(rows, mode=mode).astype(value_type, copy=False)
    np.putmask(found, is_none, otherwise)
    return found


def followed(leads_to: Ints) -> Ints:
    """Where each row leads in the end, which is to a row that leads to itself: `[0, 0, 1, 3]` gives `[0, 0, 0, 3]`."""
    while not np.array_equal(further := leads_to.take(leads_to), leads_to):  # each round looks twice as far
        leads_to = further
    return leads_to


def repeated(value: Any, size: int) -> NDArray[Any]:
    """A column of one value, which takes no memory and cannot be written to."""
    one = np.array([value])
    one.flags.writeable = False
    return np.ndarray(size, one.dtype, buffer=one, strides=(0,))  # as `np.broadcast_to` gives, far more slowly


def compact(rows: Ints) -> Ints:
    """Row numbers in 32 bits, for those that are kept long and never multiplied. Any table's fit, and so does NONE."""
    return cast(Ints, rows.astype(np.int32))


def last_up_to(in_order: Ints, limits: Ints) -> Ints:
    """The last place whose value is at most each limit: `[5, 7]` with the limits `[4, 6]` gives `[NONE, 0]`."""
    if limits.ndim == 1 and len(limits) > _MANY_SEARCHES + len(in_order) and (limits[1:] >= limits[:-1]).all():
        # It is quicker to look the few values up among the limits. Between two of them, all limits have one answer.
        lengths = np.diff(np.searchsorted(limits, in_order), prepend=0, append=len(limits))
        return np.repeat(np.append(NONE, np.arange(len(in_order))), lengths)
    count = np.searchsorted(in_order, limits, "right")
    return np.where(count > 0, count - 1, NONE)


def begins_group(*columns: Ints | Mask) -> Mask:
    """The first row, and each that differs from the one before it: `[4, 4, 7]` gives `[True, False, True]`."""
    begins = np.zeros(len(columns[0]), bool)
    begins[:1] = True
    for column in columns:
        begins[1:] |= column[1:] != column[:-1]
    return begins


def in_order_once(values: Ints) -> Ints:
    """`[7, 5, 7]` gives `[5, 7]`. `np.unique` hashes, which is slower than a sort where most values differ."""
    in_order = np.sort(values)
    return in_order[begins_group(in_order)]


def places_among(chosen: Mask) -> Ints:
    """Each chosen row's place among the chosen: `[True, False, True]` gives `[0, NONE, 1]`."""
    rows, places = chosen.nonzero()[0], np.full(len(chosen), NONE)
    places[rows] = np.arange(len(rows))
    return places


def occurrence(keys: Ints) -> Ints:
    """How often each key has stood before: `[5, 7, 5, 5]` gives `[0, 0, 1, 2]`."""
    order = np.argsort(keys, kind="stable")
    in_order = keys[order]
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(in_order, in_order)
    return counts


def rows_by_group(group: Ints, group_count: int) -> list[Ints]:
    """The rows of each group, in order: `[1, NONE, 0, 1]` gives `[[2], [0, 3]]`."""
    order = np.argsort(group, kind="stable")
    bounds = np.searchsorted(group[order], np.arange(group_count + 1))
    return [order[bounds[one] : bounds[one + 1]] for one in range(group_count)]


def sums_by_group(group: Ints, values: Floats | Ints | Mask, group_count: int) -> Floats:
    """Rows of no group, and NaN, count for nothing: groups `[1, NONE, 1]` with values `[2, 9, 3]` give `[0, 5]`."""
    kept = (group != NONE) & ~np.isnan(values)
    if not kept.all():
        group, values = group[kept], values[kept]
    return np.bincount(group, values, group_count).astype(np.float64, copy=False)


def least_by_group(group: Ints, values: Floats | Ints) -> Ints:
    """The first row with each group's least value: groups `[1, 0, 1]` with values `[5, 9, 2]` give `[1, 2]`."""
    least = np.full(group.max(initial=0) + 1, np.inf)
    np.minimum.at(least, group, values.astype(np.float64, copy=False))
    rows = np.flatnonzero(values == least[group])
    first = np.full(len(least), NONE)
    first[group[rows[::-1]]] = rows[::-1]  # of several writes, the last one stays
    found: Ints = first[first != NONE]
    return found


def ranges(first: Ints, after: Ints) -> Ints:
    """Several ranges, one after the other: from `[2, 7]` up to `[4, 8]` gives `[2, 3, 7]`."""
    first, after = first[after > first], after[after > first]
    counts = after - first
    # Each number is one more than the one before it, but for the leap at the start of a range.
    leaps = np.ones(counts.sum(), np.int64)
    leaps[np.cumsum(counts) - counts] = first - np.append(0, after[:-1] - 1)[: len(first)]
    return np.cumsum(leaps, out=leaps)


def distinct_rows(*columns: Ints | Mask) -> tuple[Ints, Ints]:
    """Where each combination of values first occurs, and each row's place among those.

    The columns `[5, 7, 5]` and `[1, 1, 1]` give `[0, 1]` and `[0, 1, 0]`.
    """
    rows = np.arange(len(columns[0]))
    if not len(rows):
        return rows, rows.copy()
    key, key_count = _keys(columns)
    by_key = np.empty(key_count, np.int64)
    by_key[key[::-1]] = rows[::-1]  # of several writes, the last one stays
    firsts = np.flatnonzero(by_key.take(key) == rows)
    by_key[key[firsts]] = np.arange(len(firsts))
    return firsts, by_key.take(key)


def _keys(columns: tuple[Ints | Mask, ...]) -> tuple[Ints, int]:
    """A number for each combination, and a bound on those that is small enough for a table.

    Each column is one digit of that number. Most hold small codes, and then nothing needs to be sorted.
    """
    size = len(columns[0])
    key, key_count, most = np.zeros(size, np.int64), 1, max(4 * size, _SMALL_TABLE)

    def ranks(values: Ints | Mask) -> tuple[Ints, int]:
        distinct = in_order_once(cast(Ints, values))
        return np.searchsorted(distinct, values), len(distinct)

    for column in columns:
        least, greatest = int(column.min()), int(column.max())
        if least == greatest:
            continue
        if least == NONE and np.array_equal(column < 0, column == NONE):  # row numbers, which are small but for that
            column, least = np.maximum(column, -1), -1
        digit, base = ranks(column) if greatest - least >= most else (column - np.int64(least), greatest - least + 1)
        key *= base
        key += digit
        key_count *= base
        if key_count > most:
            key, key_count = ranks(key)
    return key, key_count


def running_max_by_group(values: Floats, group: Ints) -> Floats:
    """The rows of a group stand together: values `[2, 1, 0, 3]` in groups `[0, 0, 1, 1]` give `[2, 2, 0, 3]`."""
    largest, reach = values.copy(), 1
    while (is_same := group[reach:] == group[:-reach]).any():  # each round looks twice as far back
        np.maximum(largest[reach:], np.where(is_same, largest[:-reach], -np.inf), out=largest[reach:])
        reach *= 2
    return largest


def last_place_of(wanted: Ints, ids: Ints) -> Ints:
    """Where each stands last among some ids, and NONE is never found: `[7, 9]` in `[7, 8, 7]` gives `[2, NONE]`."""
    by_id = np.argsort(ids, kind="stable")
    place = through(by_id, last_up_to(ids[by_id], wanted))
    return np.where((through(ids, place) == wanted) & (wanted != NONE), place, NONE)
