"""Builds a trace's graph, with the lags that make its replay give the recorded times."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.graph.graph import Edges, EdgeType, Graph, HostWaits, Tasks
from layerbook.analysis.graph.host_time import HostTime
from layerbook.analysis.graph.host_waits import blocked_slices, waits_for_device, waits_for_spans
from layerbook.analysis.graph.recorded import awaited_work
from layerbook.analysis.graph.stream_waits import handovers, stream_waits
from layerbook.analysis.graph.streams import Streams
from layerbook.analysis.graph.tasks import launches, step_bounds, stream_order, tasks_of
from layerbook.analysis.timeline import Timeline
from layerbook.model.arrays import Ints, Mask, begins_group, compact, least_by_group
from layerbook.model.trace import LONG_QUEUE_NS

_NEVER = np.iinfo(np.int64).max
# From a launch's return, and from the end of the kernel before, to a kernel's start. A trace's own median serves where
# it has one. But no more than this is a latency: a longer gap has a cause of its own, which a change may well remove.
_MOST_LATENCY_NS = {EdgeType.LAUNCH: 10_000, EdgeType.STREAM_ORDER: 5000}
_USUAL_LATENCY_NS = {EdgeType.LAUNCH: 5000, EdgeType.STREAM_ORDER: 1000}


def graph_of(timeline: Timeline) -> Graph:
    tasks = tasks_of(timeline)
    into_tasks, waits = _causes(timeline, tasks)
    blocked = blocked_slices(timeline, waits)
    source_end = _recorded_ends(timeline, tasks, waits, blocked)[into_tasks.source]
    into_tasks, lags_ns = _with_lags(into_tasks, tasks, source_end)
    into_host = Edges(waits.task, len(tasks) + timeline.cut_at(waits.until), waits.type, waits.is_recorded, waits.call)
    # Work may seem to end after the wait for it, since host and device have two clocks.
    host_lags_ns = np.minimum(0, waits.until - tasks.end[waits.task])
    host_ns = timeline.slice_ns.astype(np.float64)
    host_ns[blocked] = 0
    edges = _joined([into_tasks, into_host])
    return Graph(
        timeline=timeline,
        tasks=tasks,
        edges=edges._replace(source=compact(edges.source), target=compact(edges.target), call=compact(edges.call)),
        waits=waits,
        blocked=blocked,
        host=HostTime(host_ns, _stops_of(timeline, edges, len(tasks))),
        task_ns=(tasks.end - tasks.start).astype(np.float64),
        lag_ns=np.concatenate([lags_ns, host_lags_ns], dtype=np.float64),
    )


def _stops_of(timeline: Timeline, edges: Edges, task_count: int) -> Ints:
    """The host's first and last cut, those that an edge meets, and those at which it enters or leaves steady steps."""
    is_stop = np.append(begins_group(timeline.in_host_steps), True)
    for nodes in (edges.source, edges.target):
        is_stop[nodes[nodes >= task_count] - task_count] = True
    return compact(np.flatnonzero(is_stop))


def _causes(timeline: Timeline, tasks: Tasks) -> tuple[Edges, HostWaits]:
    """What each task may have waited for, and the tasks that the host waited for."""
    trace, order = timeline.trace, stream_order(timeline, tasks)
    causes = [order, launches(timeline, tasks, order)]
    all_waits = [waits_for_spans(timeline, tasks.spans, first_task=len(trace.work))]
    if trace.has_kernels:
        streams = Streams(trace)
        awaited = awaited_work(trace, streams)
        all_waits += waits_for_device(timeline, streams, awaited)
        causes += stream_waits(trace, streams, awaited)
        # Only what those leave unexplained is guessed from the times.
        causes.append(handovers(trace, streams, _ready_times(_joined(causes), tasks, timeline)[: len(trace.work)]))
    waits = HostWaits._make(map(np.concatenate, zip(*all_waits, strict=True)))
    waits = waits.take(tasks.start[waits.task] < waits.until)  # work of no duration cannot come before its wait
    return _joined([*causes, step_bounds(timeline, tasks)]), waits.take(np.argsort(waits.until, kind="stable"))


def _ready_times(known: Edges, tasks: Tasks, timeline: Timeline) -> Ints:
    """When the last of each task's known causes ended."""
    gap_ns = tasks.start[known.target] - np.append(tasks.end, timeline.cuts)[known.source]
    return tasks.start - _least_gap_ns(known, gap_ns, len(tasks))


def _joined(parts: list[Edges]) -> Edges:
    return Edges._make(map(np.concatenate, zip(*parts, strict=True)))


def _least_gap_ns(edges: Edges, gap_ns: Ints, task_count: int) -> Ints:
    least = np.full(task_count, _NEVER // 2)
    np.minimum.at(least, edges.target, gap_ns)
    return least


def _recorded_ends(timeline: Timeline, tasks: Tasks, waits: HostWaits, blocked: Mask) -> Ints:
    """When a replay reaches each node. That is as recorded, but for the cuts within a wait, which it passes at once."""
    node_end = np.concatenate([tasks.end, timeline.cuts[:1], timeline.slice_ns])
    host = node_end[len(tasks) :]  # worked out in place, as it is by far the longest column
    host[1:][blocked] = 0
    np.cumsum(host, out=host)
    delay_ns, cut = np.zeros(len(host), np.int64), timeline.cut_at(waits.until)
    np.maximum.at(delay_ns, cut, np.minimum(tasks.end[waits.task], waits.until) - host[cut])
    host += np.maximum.accumulate(delay_ns, out=delay_ns)
    return node_end


def _with_lags(edges: Edges, tasks: Tasks, source_end: Ints) -> tuple[Edges, Ints]:
    gap_ns = tasks.start[edges.target] - source_end
    if not (is_possible := _is_possible(edges, tasks, gap_ns)).all():
        edges, gap_ns = edges.take(is_possible), gap_ns[is_possible]
    return edges, _lags_ns(edges, tasks, gap_ns)


def _is_possible(edges: Edges, tasks: Tasks, gap_ns: Ints) -> Mask:
    """An edge that the recorded times contradict is left out. So all lead forwards, and there is no circle."""
    from_task = np.flatnonzero(edges.source < len(tasks))
    is_possible: Mask = (gap_ns >= 0) | (edges.type == EdgeType.EVENT_WAIT)
    is_possible[from_task] &= tasks.turn[edges.source[from_task]] < tasks.turn[edges.target[from_task]]
    return is_possible


def _lags_ns(edges: Edges, tasks: Tasks, gap_ns: Ints) -> Ints:
    """Of a task's causes, the one that came last keeps the whole gap that was recorded. The others keep a usual lag."""
    usual_ns = np.zeros(len(EdgeType), np.int64)
    for sort, most_ns in _MOST_LATENCY_NS.items():  # the launch first, as a gap on a stream may be only its latency
        last = least_by_group(edges.target, gap_ns - usual_ns[edges.type])
        seen_ns = gap_ns[last[(edges.type[last] == sort) & edges.is_recorded[last]]]
        usual_ns[sort] = np.clip(np.median(seen_ns), 0, most_ns) if len(seen_ns) else _USUAL_LATENCY_NS[sort]
    usual_ns[EdgeType.EVENT_WAIT] = usual_ns[EdgeType.STREAM_ORDER]

    lag_ns = np.minimum(gap_ns, usual_ns[edges.type])
    last = least_by_group(edges.target, gap_ns - usual_ns[edges.type])
    lag_ns[last] = gap_ns[last]
    # Work that the trace lacks holds the stream for as long whichever cause comes last, so no change saves that time.
    least_ns = _least_gap_ns(edges, gap_ns, len(tasks))[edges.target]
    is_stuck = (least_ns >= LONG_QUEUE_NS) & (edges.type != EdgeType.STEP_BOUND)
    return np.where(is_stuck, least_ns, lag_ns)
