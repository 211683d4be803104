"""Steps for a trace that marks none, from the way that its calls repeat."""

from __future__ import annotations

import numpy as np

from layerbook.model.trace import Calls, Mark

_MOST_SET_UP_CALLS = 5000  # by which a declared step may be shorter than an even share


def split_evenly(calls: Calls, count: int) -> list[Mark]:
    """Marks where the busiest thread does the same `count` times over; else no marks.

    The first step may do more than the others, as it does when it sets things up.
    """
    threads, calls_by_thread = np.unique(calls.thread, return_counts=True)
    own = np.flatnonzero(calls.thread == threads[calls_by_thread.argmax()])
    own = own[np.argsort(calls.start[own], kind="stable")]
    operators = calls.label.map(lambda label: label.type or label.name).codes[own]
    alike = count - 1 if count > 2 else count  # of two steps, the first must be like the second to prove anything
    longest = len(own) // count
    for period in range(longest, max(longest // 2, longest - _MOST_SET_UP_CALLS), -1):
        last_steps = operators[len(own) - alike * period :].reshape(alike, period)
        # The first test is the quick one.
        if (last_steps[:, 0] == last_steps[0, 0]).all() and (last_steps == last_steps[0]).all():
            later_starts = calls.start[own[len(own) - (count - 1) * period :: period]].tolist()
            return _marks_from([int(calls.start.min()), *later_starts], int(calls.end.max()))
    return []


def _marks_from(starts: list[int], last_end: int) -> list[Mark]:
    """Each step lasts until the next begins."""
    ends = [*(start - 1 for start in starts[1:]), last_end]
    return [Mark(str(number), start, end) for number, (start, end) in enumerate(zip(starts, ends, strict=True), 1)]
