"""Finds the steps of a trace, times them, and tells the steady ones from warm-up and stubs."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from layerbook.model.codes import numbered
from layerbook.model.errors import TraceError
from layerbook.model.run import Floats, Ints, StepState
from layerbook.readers.events.core.timeline import Calls, Mark, Work

_STUB_SHARE = 0.1  # of the calls in a usual step
_WARM_UP_FACTOR = 1.5  # times the median of the later steps


def overlapping(marks: list[Mark]) -> bool:
    """Whether steps ran at the same time on several threads, as a server's do."""
    return any(later.start < earlier.end and later.track != earlier.track for earlier, later in pairwise(marks))


def step_of(marks: list[Mark], moments: Ints, tracks: Ints) -> Ints:
    """The step that holds each moment, or -1."""
    start, end, track = (np.array([getattr(mark, key) for mark in marks]) for key in ("start", "end", "track"))
    steps = np.full(len(moments), -1)
    apart = overlapping(marks)
    for one in np.unique(track) if apart else [None]:
        own, asked = np.flatnonzero((track == one) | (not apart)), (tracks == one) | (not apart)
        latest = np.searchsorted(start[own], moments[asked], "right") - 1
        steps[asked] = np.where((latest >= 0) & (moments[asked] <= end[own[latest]]), own[latest], -1)
    return steps


def split_evenly(calls: Calls, count: int) -> list[Mark]:
    """Marks for a trace that has none, where its busiest thread does the same `count` times over; else no marks.

    The first step may do more than the others, as it does when it sets things up.
    """
    own = np.flatnonzero(calls.track == np.bincount(calls.track + 1).argmax() - 1)
    own = own[np.argsort(calls.start[own], kind="stable")]
    _, codes = numbered(calls.labels[call].type or calls.labels[call].name for call in own)
    repeats = count - 1 if count > 2 else count
    longest = len(codes) // count
    for period in range(longest, max(longest // 2, longest - 5000), -1):
        tail = codes[len(codes) - repeats * period :].reshape(repeats, period)
        if (tail[:, 0] == tail[0, 0]).all() and (tail == tail[0]).all():
            starts = [int(calls.start.min()), *calls.start[own[len(own) - (count - 1) * period :: period]].tolist()]
            ends = [*(start - 1 for start in starts[1:]), int(calls.end.max())]
            return [Mark(str(n), start, end) for n, (start, end) in enumerate(zip(starts, ends, strict=True), 1)]
    return []


def windows(marks: list[Mark], work: Work | None, work_step: Ints) -> tuple[Ints, Ints]:
    """When each step begins and finishes, GPU completion included.

    Where the GPU runs behind the host, a step begins once the one before it has finished. Else the backlog would
    count again in every step.
    """
    begin, finish = np.array([mark.start for mark in marks]), np.array([mark.end for mark in marks])
    if work is None:
        return begin, finish
    np.maximum.at(finish, work_step[work_step >= 0], work.end[work_step >= 0])
    if not overlapping(marks):
        backlog = (
            work.end[work.launched_earlier].max(initial=begin[0]) if work.launched_earlier is not None else begin[0]
        )
        finish = np.maximum.accumulate(finish)
        begin = np.minimum(finish, np.maximum(begin, np.append(backlog, finish[:-1])))
    return begin, finish


def states(step_us: Floats, call_counts: Ints, warm_up: int | None, *, cold: bool, cut_short: bool) -> list[StepState]:
    usual = np.median(call_counts[call_counts > 0]) if len(call_counts) > 2 else call_counts.max()
    found: list[StepState] = ["stub" if count < max(1, _STUB_SHARE * usual) else "steady" for count in call_counts]
    if cut_short:  # the last step that has events cannot be shown to have all of them
        found[int(np.flatnonzero(call_counts)[-1])] = "incomplete"
    whole = [step for step, state in enumerate(found) if state == "steady"]
    if not whole:
        raise TraceError("the file is cut short, and no whole step can be saved; copy or record it again")
    if warm_up is None:
        warm_up = _slow_start(step_us[whole], int(cold and len(whole) > 1))
    elif warm_up >= len(whole):
        raise TraceError(f"`warmup_steps` is {warm_up}, which leaves none of the trace's {len(whole)} steps")
    for step in whole[:warm_up]:
        found[step] = "warm-up"
    return found


def _slow_start(step_us: Floats, least: int) -> int:
    """How many of the first steps are far slower than the later ones. Never more than half."""
    count = least
    while count < len(step_us) // 2 and step_us[count] > _WARM_UP_FACTOR * np.median(step_us[count + 1 :]):
        count += 1
    return count
