"""How much of a stretch of time some spans cover, where they may overlap."""

from __future__ import annotations

import numpy as np

from layerbook.model.run import Ints
from layerbook.readers.events.core.timeline import Calls


def covered_us(start: Ints, end: Ints, begin: Ints, finish: Ints) -> list[float]:
    """For each window, how much of it lies within at least one span."""
    if not len(start):
        return [0.0] * len(begin)
    order = np.argsort(start)
    start, reach = start[order], np.maximum.accumulate(end[order])
    start = np.maximum(start, np.append(start[0], reach[:-1]))  # each span now holds only what it adds
    before = np.append(0, np.cumsum(reach - start))

    def up_to(moments: Ints) -> Ints:
        whole = np.searchsorted(reach, moments, "right")
        partial = np.maximum(0, moments - start[np.minimum(whole, len(start) - 1)])
        covered: Ints = before[whole] + np.where(whole < len(start), partial, 0)
        return covered

    return [nanoseconds / 1000 for nanoseconds in (up_to(finish) - up_to(begin)).tolist()]


def host_covered_us(calls: Calls, begin: Ints, finish: Ints) -> list[float]:
    """How much of each window some thread spent in a layer."""
    whole = np.nan_to_num(calls.host_ns).astype(np.int64) >= calls.end - calls.start
    covered = np.array(covered_us(calls.start[whole], calls.end[whole], begin, finish))
    # An opened wrapper holds other calls, and counts only with its own time.
    step = np.searchsorted(begin, calls.start[~whole], "right") - 1
    inside = (step >= 0) & (calls.start[~whole] <= finish[step])
    np.add.at(covered, step[inside], calls.host_ns[~whole][inside] / 1000)
    return [float(value) for value in covered]
