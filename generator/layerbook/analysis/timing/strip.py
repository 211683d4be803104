"""One step as lanes of boxes: its budget, each thread of the host, and each stream."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from layerbook.analysis.graph.own_time import own_stretches
from layerbook.analysis.timing.path_lanes import path_by_lane
from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import NONE, Ints, Mask
from layerbook.model.intervals import Intervals
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.parts import Part
from layerbook.model.run import Run
from layerbook.model.trace import SpanRole

MOST_BOXES = 400  # in a lane; more are merged
MOST_THREADS = 3
MOST_STREAMS = 5
BLOCKED = "blocked"  # a sort of box that is no part of the budget: while the host waits, the device works

_MUCH_SLOWER = 1.5
_SPAN_PARTS = {
    SpanRole.LOADING: Part.DATA_LOADING,
    SpanRole.COMPILING: Part.COMPILATION,
    SpanRole.COMMUNICATING: Part.COMMUNICATION,
}


class Box(NamedTuple):
    start: int
    end: int
    sort: str  # the key of a part, or BLOCKED
    name: str
    position: int = NONE  # of its layer
    merged: int = 1  # how many things it stands for; the other fields are then those of the one with most time


@dataclass
class Strip:
    step: int
    begin: int
    finish: int
    lanes: dict[str, list[Box]]
    lanes_left_out: int
    path: dict[str, Intervals]  # by lane: when the critical path runs along it


def steps_to_draw(run: Run) -> dict[str, int]:
    """By the word for each: the typical step of the run's kind, and the slowest where that is far slower."""
    own = [place for place, step in enumerate(run.step_rows) if step.counts_for(run.kind)]
    by_time = sorted(own, key=lambda place: run.step_rows[place].step_us)
    typical, slowest = by_time[(len(by_time) - 1) // 2], by_time[-1]
    has_stall = run.step_rows[slowest].step_us > _MUCH_SLOWER * run.step_rows[typical].step_us
    return {"typical": typical} | ({"slowest": slowest} if has_stall else {})


def strip_of(timing: Timing, step: int, call_layer: Ints) -> Strip:
    """All that ran within the step's wall time. A host that is ahead may be at a later step by then."""
    window = _Window(timing, step, call_layer)
    threads, streams = window.threads(), window.streams()
    lanes = {"Budget": window.budget()}
    thread_of_lane, stream_of_lane = _named("Host", threads, MOST_THREADS), _named("Stream", streams, MOST_STREAMS)
    lanes |= {name: threads[thread] for name, thread in thread_of_lane.items()}
    lanes |= {name: streams[stream] for name, stream in stream_of_lane.items()}
    left_out = len(threads) + len(streams) - len(thread_of_lane) - len(stream_of_lane)
    merged = {name: _merged(boxes, window.begin, window.finish) for name, boxes in lanes.items()}
    merged["Budget"] = _joined(merged["Budget"])
    path = path_by_lane(timing, step, thread_of_lane, stream_of_lane, (window.finish - window.begin) // MOST_BOXES)
    return Strip(step, window.begin, window.finish, merged, left_out, path)


def _named(word: str, lanes: dict[int, list[Box]], most: int) -> dict[str, int]:
    """The busiest first."""
    busiest = sorted(lanes, key=lambda lane: -sum(box.end - box.start for box in lanes[lane]))[:most]
    return {word if len(lanes) == 1 else f"{word} {number}": lane for number, lane in enumerate(busiest, 1)}


class _Window:
    def __init__(self, timing: Timing, step: int, call_layer: Ints) -> None:
        self._timing, self._call_layer = timing, call_layer
        self.begin, self.finish = int(timing.timeline.stepping.begin[step]), int(timing.timeline.stepping.finish[step])

    def _overlaps(self, start: Ints, end: Ints) -> Mask:
        return (start < self.finish) & (end > self.begin) & (end > start)

    def _box(self, start: int, end: int, sort: str, name: str, call: int = NONE) -> Box:
        position = int(self._call_layer[call]) if call != NONE else NONE
        return Box(max(int(start), self.begin), min(int(end), self.finish), sort, name, position)

    def budget(self) -> list[Box]:
        """It has no gaps: where the streams are empty, this says why."""
        timeline = self._timing.timeline
        first, last = timeline.cut_at(np.array([self.begin, self.finish]))
        part = timeline.part[first:last]
        changes = np.flatnonzero(np.diff(part, prepend=NONE))
        bounds = timeline.cuts[first + np.append(changes, len(part))].tolist()
        parts, label_of = map(Part, part[changes].tolist()), timeline.trace.label_of
        return [Box(bounds[place], bounds[place + 1], one.key, label_of(one)) for place, one in enumerate(parts)]

    def threads(self) -> dict[int, list[Box]]:
        """Later boxes are drawn over earlier ones."""
        trace = self._timing.trace
        calls, spans, runtime = trace.calls, trace.spans, trace.runtime
        lanes: dict[int, list[Box]] = {}
        apart = spans.role.where(lambda role: role in _SPAN_PARTS) & self._overlaps(spans.start, spans.end)
        covered: dict[int, list[tuple[int, int]]] = {}  # by thread: its spans, which hide all that lies within them
        for row in sorted(np.flatnonzero(apart).tolist(), key=lambda row: (spans.start[row], -spans.end[row])):
            thread, part = int(spans.thread[row]), _SPAN_PARTS[spans.role[row]]
            earlier = covered.setdefault(thread, [])
            if not earlier or earlier[-1][1] < spans.end[row]:
                earlier.append((int(spans.start[row]), int(spans.end[row])))
                lanes.setdefault(thread, []).append(self._box(spans.start[row], spans.end[row], part.key, part.label))

        drawn = self._overlaps(calls.start, calls.end) & np.isin(calls.thread, self._timing.timeline.host_threads)
        for thread, stretches in covered.items():
            drawn &= (calls.thread != thread) | ~Intervals.union(*np.array(stretches).T).holds(calls.start)
        sort = (Part.OPERATORS if trace.has_kernels else Part.COMPUTE).key
        timeline = self._timing.timeline
        own, owners = own_stretches(timeline, np.flatnonzero(drawn))
        starts, ends = timeline.cuts[own.first].tolist(), timeline.cuts[own.after].tolist()
        for start, end, call in zip(starts, ends, owners.tolist(), strict=True):
            if start < self.finish and end > self.begin:
                lanes.setdefault(int(calls.thread[call]), []).append(
                    self._box(start, end, sort, calls.label[call].name, call)
                )

        alone = self._overlaps(runtime.start, runtime.end) & (runtime.call == NONE)
        for row in np.flatnonzero(alone & np.isin(runtime.thread, self._timing.timeline.host_threads)).tolist():
            box = self._box(runtime.start[row], runtime.end[row], sort, runtime.name[row])
            lanes.setdefault(int(runtime.thread[row]), []).append(box)
        waits = self._timing.graph.waits
        waits = waits.take(self._overlaps(waits.since, waits.until) & (waits.call != NONE))
        for row, since, until in dict.fromkeys(
            map(tuple, np.column_stack([waits.call, waits.since, waits.until]).tolist())
        ):
            box = self._box(since, until, BLOCKED, runtime.name[row], int(runtime.call[row]))
            lanes.setdefault(int(runtime.thread[row]), []).append(box)
        return lanes

    def streams(self) -> dict[int, list[Box]]:
        trace, work = self._timing.trace, self._timing.trace.work
        lanes: dict[int, list[Box]] = {}
        for row in np.flatnonzero(self._overlaps(work.start, work.end)).tolist():
            part = Part.COMMUNICATION if trace.communicates[row] else Part.COPIES if work.is_copy[row] else Part.COMPUTE
            box = self._box(
                work.start[row], work.end[row], part.key, short_kernel_name(work.name[row]), int(work.call[row])
            )
            lanes.setdefault(int(work.stream[row]), []).append(box)
        return lanes


def _joined(boxes: list[Box]) -> list[Box]:
    """In a lane without gaps, neighbours that have come to share a colour are one box."""
    joined: list[Box] = []
    for box in sorted(boxes):
        if joined and joined[-1].sort == box.sort:
            joined[-1] = joined[-1]._replace(end=box.end, merged=joined[-1].merged + box.merged)
        else:
            joined.append(box)
    return joined


def _merged(boxes: list[Box], begin: int, finish: int) -> list[Box]:
    """Boxes that are narrower than a slot, and begin in the same one, become one.

    That is as wide as they are together, so that a lane looks no busier than it was.
    """
    if len(boxes) <= MOST_BOXES:
        return boxes
    slot_ns = (finish - begin) / MOST_BOXES
    slots: dict[int, list[Box]] = {}
    for box in boxes:
        if box.end - box.start < slot_ns:
            slots.setdefault(int((box.start - begin) / slot_ns), []).append(box)
    merged = []
    for group in slots.values():
        time_by_sort: Counter[str] = Counter()
        for box in group:
            time_by_sort[box.sort] += box.end - box.start
        ((sort, _),) = time_by_sort.most_common(1)
        main = max((box for box in group if box.sort == sort), key=lambda box: box.end - box.start)
        start = min(box.start for box in group)
        merged.append(main._replace(start=start, end=min(finish, start + time_by_sort.total()), merged=len(group)))
    return merged + [box for box in boxes if box.end - box.start >= slot_ns]
