"""When each call itself was running, as against the calls within it."""

from __future__ import annotations

import numpy as np

from layerbook.model.arrays import NONE, Ints, in_order_once, ranges
from layerbook.model.trace import Calls


def own_stretches(calls: Calls, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Starts, ends and calls. A call from 0 to 9 that holds one from 2 to 5 has the stretches 0–2 and 5–9."""
    if (calls.host_ns[rows] == calls.end[rows] - calls.start[rows]).all():
        return calls.start[rows], calls.end[rows], rows
    stretches = [_of_thread(calls, rows[calls.thread[rows] == thread]) for thread in np.unique(calls.thread[rows])]
    start, end, owner = map(np.concatenate, zip(*stretches, strict=True))
    by_call = np.argsort(owner, kind="stable")  # as above: where threads overlap, their order decides who is named
    return start[by_call], end[by_call], owner[by_call]


def _of_thread(calls: Calls, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """The time between any two bounds goes to the call around it that began last."""
    rows = rows[np.lexsort((-calls.end[rows], calls.start[rows]))]
    bounds = in_order_once(np.append(calls.start[rows], calls.end[rows]))
    first, after = np.searchsorted(bounds, calls.start[rows]), np.searchsorted(bounds, calls.end[rows])
    owner = np.full(len(bounds) - 1, NONE)
    owner[ranges(first, after)] = np.repeat(rows, after - first)  # of several writes, the last one stays
    is_owned = owner != NONE
    return bounds[:-1][is_owned], bounds[1:][is_owned], owner[is_owned]
