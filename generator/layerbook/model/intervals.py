"""Sets of moments, made from spans that may overlap. Times are in nanoseconds."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import NONE, Ints, Mask, last_up_to, through


class Intervals(Struct, frozen=True, eq=False):
    """In order, and apart from each other."""

    start: Ints
    end: Ints

    @classmethod
    def union(cls, start: Ints, end: Ints) -> Intervals:
        """The spans 0–5, 3–8 and 10–12 give 0–8 and 10–12."""
        if not len(start):
            return cls(start, end)
        if (start[1:] < start[:-1]).any():  # most come in order already
            order = np.argsort(start, kind="stable")
            start, end = start[order], end[order]
        reach = np.maximum.accumulate(end)
        gap_follows = start[1:] > reach[:-1]
        return cls(start[np.append(True, gap_follows)], reach[np.append(gap_follows, True)])

    def lasting(self, least_ns: int) -> Intervals:
        is_long = self.end - self.start >= least_ns
        return Intervals(self.start[is_long], self.end[is_long])

    def holds(self, moments: Ints) -> Mask:
        """An interval holds its start, and not its end."""
        latest = last_up_to(self.start, moments)
        held: Mask = (latest != NONE) & (moments < through(self.end, latest))
        return held

    def covered_ns(self, begin: Ints, finish: Ints) -> Ints:
        """How much of each window lies within the set."""
        return self._covered_before(finish) - self._covered_before(begin)

    def _covered_before(self, moments: Ints) -> Ints:
        if not len(self.start):
            return np.zeros(len(moments), np.int64)
        begun = np.searchsorted(self.start, moments, "right")
        whole_lengths = np.append(0, np.cumsum(self.end - self.start))[begun]
        still_to_come = np.where(begun > 0, np.maximum(0, self.end[begun - 1] - moments), 0)
        covered: Ints = whole_lengths - still_to_come
        return covered
