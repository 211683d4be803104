"""When each call itself was running, as against the calls within it."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.timeline import Cuts, Timeline
from layerbook.model.arrays import NONE, Ints, begins_group, compact, in_order_once, ranges, repeated

_CALLS_AT_ONCE = 10_000  # the slices of all calls together would be the peak of a large trace's memory


def own_stretches(timeline: Timeline, rows: Ints) -> tuple[Cuts, Ints]:
    """With the call of each. A call from 0 to 9 that holds one from 2 to 5 has the stretches 0–2 and 5–9."""
    calls, cuts = timeline.trace.calls, timeline.call_cuts
    if (calls.host_ns[rows] == calls.end[rows] - calls.start[rows]).all():
        return cuts.take(rows), rows
    stretches = [_stretches(_owners(cuts, own)) for own in _by_thread(timeline, rows)]
    first, after, owner = map(np.concatenate, zip(*stretches, strict=True))
    by_call = np.argsort(owner, kind="stable")
    return Cuts(first, after).take(by_call), owner[by_call]


def slices_of_calls(timeline: Timeline, rows: Ints) -> tuple[Ints, Ints]:
    """Pairs of a slice and one of some calls that ran in it, other than through a call within it."""
    (first, after), call = own_stretches(timeline, rows)
    return ranges(first, after), np.repeat(call, after - first)


def call_by_slice(timeline: Timeline, rows: Ints) -> Ints:
    """The one of some calls that ran in each slice, or NONE. Where threads overlap, it is the one of the later row."""
    found = compact(repeated(NONE, len(timeline.cuts)))
    for own in _by_thread(timeline, rows):
        owner = _owners(timeline.call_cuts, own)
        np.maximum(found[: len(owner)], owner, out=found[: len(owner)])
    return found[:-1]


def _by_thread(timeline: Timeline, rows: Ints) -> list[Ints]:
    thread = timeline.trace.calls.thread[rows]
    return [rows[thread == one] for one in in_order_once(thread)]


def _owners(cuts: Cuts, rows: Ints) -> Ints:
    """Of one thread, up to a slice after its last call. Each slice goes to the call around it that began last."""
    rows = rows[np.lexsort((-cuts.after[rows], cuts.first[rows]))]
    owner = np.full(cuts.after[rows].max() + 1, NONE, np.int32)
    for some in np.array_split(rows, 1 + len(rows) // _CALLS_AT_ONCE):
        first, after = cuts.take(some)
        owner[ranges(first, after)] = np.repeat(some, after - first)  # of several writes, the last one stays
    return owner


def _stretches(owner: Ints) -> tuple[Ints, Ints, Ints]:
    """The first slice of each, the one after its last, and its call."""
    bounds = np.flatnonzero(begins_group(owner))
    owned = np.flatnonzero(owner[bounds] != NONE)
    return bounds[owned], bounds[owned + 1], owner[bounds[owned]]
