"""When each call itself was running, as against the calls within it."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.timeline import Cuts, Timeline
from layerbook.model.arrays import NONE, Ints, begins_group, in_order_once, ranges


def own_stretches(timeline: Timeline, rows: Ints) -> tuple[Cuts, Ints]:
    """With the call of each. A call from 0 to 9 that holds one from 2 to 5 has the stretches 0–2 and 5–9."""
    calls, cuts = timeline.trace.calls, timeline.call_cuts
    if (calls.host_ns[rows] == calls.end[rows] - calls.start[rows]).all():
        return cuts.take(rows), rows
    stretches = [_of_thread(cuts, rows[calls.thread[rows] == thread]) for thread in in_order_once(calls.thread[rows])]
    first, after, owner = map(np.concatenate, zip(*stretches, strict=True))
    by_call = np.argsort(owner, kind="stable")  # where threads overlap, the critical path names the last of these
    return Cuts(first, after).take(by_call), owner[by_call]


def slices_of_calls(timeline: Timeline, rows: Ints) -> tuple[Ints, Ints]:
    """Pairs of a slice and one of some calls that ran in it, other than through a call within it."""
    (first, after), call = own_stretches(timeline, rows)
    return ranges(first, after), np.repeat(call, after - first)


def _of_thread(cuts: Cuts, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Each slice goes to the call around it that began last."""
    rows = rows[np.lexsort((-cuts.after[rows], cuts.first[rows]))]
    first, after = cuts.take(rows)
    owner = np.full(after.max() + 1, NONE, np.int32)
    owner[ranges(first, after)] = np.repeat(rows, after - first)  # of several writes, the last one stays
    bounds = np.flatnonzero(begins_group(owner))
    owned = np.flatnonzero(owner[bounds] != NONE)
    return bounds[owned], bounds[owned + 1], owner[bounds[owned]]
