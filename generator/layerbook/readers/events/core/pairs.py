"""Turns each pair of a begin and an end into a span like any other."""

from __future__ import annotations

import numpy as np

from layerbook.readers.events.core.table import Events

_SEARCHED_BEGINS = 8  # how far down a thread's stack an end looks for its name


def pair_begins(events: Events) -> int:
    """Changes the rows of the begins in place. Gives the number of begins that have no end."""
    rows = np.flatnonzero(events.where(lambda kind: kind.phase in "BE"))
    open_by_track: dict[int, list[int]] = {}
    span_kinds: dict[int, int] = {}  # by the kind of the begin
    for row in rows[np.argsort(events.start[rows], kind="stable")].tolist():
        kind = events.of(row)
        stack = open_by_track.setdefault(kind.track, [])
        if kind.phase == "B":
            stack.append(row)
        elif stack:
            begin = stack.pop(_place_of_begin(events, stack, kind.name))
            begin_kind = int(events.kind[begin])
            if begin_kind not in span_kinds:
                span_kinds[begin_kind] = len(events.kinds)
                events.kinds.append(events.of(begin)._replace(phase="X"))
            events.kind[begin], events.end[begin] = span_kinds[begin_kind], events.start[row]
    return sum(map(len, open_by_track.values()))


def _place_of_begin(events: Events, stack: list[int], name: str) -> int:
    """A named end closes the latest begin of that name, which matters where times tie. Any other closes the latest."""
    for back in range(1, min(len(stack), _SEARCHED_BEGINS) + 1):
        if events.of(stack[-back]).name == name:
            return -back
    return -1
