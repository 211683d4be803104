"""Which of the spans that a program named `step 3` or `iteration` mark its steps."""

from __future__ import annotations

import re

import numpy as np

from layerbook.model.arrays import Ints, rows_by_group
from layerbook.model.intervals import Intervals
from layerbook.readers.events.core.table import Events

STEP_NAME = re.compile(r"(?i)(?P<word>(?:train_?|profiler)?(?:step|iteration|iter))[ _#:-]*(?P<number>\d*)")

_MOST_OF_THE_WORK = 0.5


def step_spans(events: Events, candidates: Ints, others: Ints) -> Ints:
    """Only spans of one name are steps, since `step` may as well be the optimiser's, within `iteration 7`.

    They must hold most of the time of the `others`, or else be numbered. Where several names qualify, the one with the
    most spans wins, so that the steps within one `iteration` count; of as many, the outer ones.
    """
    names = events.coded(candidates, lambda kind: re.sub(r"\d+", "0", kind.name.lower()))
    work = Intervals.union(events.start[others], events.end[others])
    work_ns = int((work.end - work.start).sum())
    best, best_rank = candidates[:0], (False, 0, 0)
    for name, places in zip(names.values, rows_by_group(names.codes, len(names.values)), strict=True):
        rows = outermost(events, candidates[places])
        spans = Intervals.union(events.start[rows], events.end[rows])
        holds_work = bool(work.covered_ns(spans.start, spans.end).sum() >= _MOST_OF_THE_WORK * work_ns)
        rank = (holds_work, len(rows), int((spans.end - spans.start).sum()))
        if (holds_work or name.endswith("0")) and rank > best_rank:
            best, best_rank = rows, rank
    return best


def outermost(events: Events, rows: Ints) -> Ints:
    """By start, without those that lie within another on their thread."""
    reach: dict[int, int] = {}  # by thread
    kept = []
    for row in rows[np.lexsort((-events.end[rows], events.start[rows]))].tolist():
        thread, end = events.of(row).track, int(events.end[row])
        if thread not in reach or end > reach[thread]:
            reach[thread] = end
            kept.append(row)
    return np.array(kept, dtype=np.int64)
