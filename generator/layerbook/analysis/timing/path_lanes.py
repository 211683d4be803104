"""Where the critical path of one step runs in its picture."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import Ints
from layerbook.model.intervals import Intervals


def path_by_lane(
    timing: Timing, step: int, thread_of_lane: dict[str, int], stream_of_lane: dict[str, int], least_gap_ns: int
) -> dict[str, Intervals]:
    """Gaps that would not show are closed, which also bounds the number of stretches."""
    timeline, trace, tasks = timing.timeline, timing.trace, timing.graph.tasks
    path = timing.path_of(np.arange(len(timeline.steady)) == step)
    begin, finish = timeline.stepping.begin[step], timeline.stepping.finish[step]

    def joined(start: Ints, end: Ints) -> Intervals:
        reaching = Intervals.union(start.clip(begin, finish), end.clip(begin, finish) + least_gap_ns)
        return Intervals(reaching.start, reaching.end - least_gap_ns)

    found, on_path = {}, np.flatnonzero(path.task_ns)
    work, spans = on_path[on_path < len(trace.work)], on_path[on_path >= len(trace.work)]
    for lane, stream in stream_of_lane.items():
        own = work[trace.work.stream[work] == stream]
        found[lane] = joined(tasks.start[own], tasks.end[own])
    # The graph has one host. A stretch is shown on the thread that was in an operator then, and else on the first.
    slices = np.zeros(timing.timeline.slice_count, bool)
    for leg in path.on_host:
        slices[leg.slices] |= leg.slice_ns > 0
    for place, (lane, thread) in reversed(list(enumerate(thread_of_lane.items()))):
        own_slices = slices & timeline.in_operators(np.array([thread])) if place else slices
        stretches = timeline.stretches(own_slices)
        own = spans[trace.spans.thread[tasks.spans[spans - len(trace.work)]] == thread]
        found[lane] = joined(np.append(stretches.start, tasks.start[own]), np.append(stretches.end, tasks.end[own]))
        slices = slices & ~timeline.during(found[lane].start, found[lane].end)
    return found
