"""The chain of causes that set each step's length. It is traced back from the step's finish, and adds up to it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from layerbook.analysis.graph.contraction import NodeTimes
from layerbook.analysis.graph.graph import EdgeType, Graph
from layerbook.model.arrays import (
    NONE,
    Floats,
    Ints,
    Mask,
    compact,
    distinct_rows,
    least_by_group,
    ranges,
    sums_by_group,
    through,
)
from layerbook.model.parts import Part


class Activity(NamedTuple):
    """A kernel, or what the host did."""

    name: str
    part: Part


_GAPS = Activity("Gaps between kernels", Part.QUEUED)
_LATENCY = Activity("Launch latency", Part.QUEUED)


class _Leg(NamedTuple):
    """A stretch of the path along one stream. Tasks go by their places in `in_streams`."""

    first: int
    last: int
    since_ns: float
    until_ns: float


class HostLeg(NamedTuple):
    """How much of each of some neighbouring slices lies on a path. Steps that run side by side may share slices."""

    slices: slice
    slice_ns: Floats


class CriticalPath(NamedTuple):
    """Through some steps."""

    task_ns: Floats  # how much of each task lies on it
    on_host: list[HostLeg]
    between_ns: dict[Activity, float]


def critical_path(graph: Graph, times: NodeTimes, steps: Mask) -> CriticalPath:
    walk = _Walk(graph, times)
    for begin, finish in zip(graph.tasks.begin[steps].tolist(), graph.tasks.finish[steps].tolist(), strict=True):
        walk.back(finish, float(times.node_end[begin]))

    task_ns, gaps_ns = _along_streams(walk)
    walk.between_ns[_GAPS] += gaps_ns
    return CriticalPath(task_ns, walk.host_legs, walk.between_ns)


def _along_streams(walk: _Walk) -> tuple[Floats, float]:
    """How much of each task lies on the path, and how much of the gaps between them."""
    first, last, since_ns, until_ns = np.array(walk.legs).reshape(-1, len(_Leg._fields)).T
    counts = (last - first + 1).astype(np.int64)
    places = ranges(first.astype(np.int64), last.astype(np.int64) + 1)
    start = np.maximum(walk.start[places], np.repeat(since_ns, counts))
    overlap_ns = (np.minimum(walk.end[places], np.repeat(until_ns, counts)) - start).clip(0)
    task_ns = sums_by_group(walk.graph.tasks.in_streams[places], overlap_ns, len(walk.start))
    return task_ns, (until_ns - since_ns).sum() - overlap_ns.sum()


def _last_to_allow(graph: Graph, times: NodeTimes, among: Mask) -> Ints:
    """Each node's cause: the one of some edges that allowed it last. Of several, that of the first type."""
    edges, rows = graph.edges, compact(np.flatnonzero(among))
    rows = rows[np.argsort(edges.type[rows], kind="stable")]
    earliness, target = -(times.node_end[edges.source[rows]] + graph.lag_ns[rows]).round(), edges.target[rows]
    if graph.is_host(target).any():  # few of its many cuts, so they are numbered anew
        target = distinct_rows(target)[1]
    return rows[least_by_group(target, earliness)]


class _Walk:
    """Goes back along the streams and the host, and changes lanes wherever a node had to wait for another lane."""

    def __init__(self, graph: Graph, times: NodeTimes) -> None:
        edges, in_streams = graph.edges, graph.tasks.in_streams
        task_count, self.graph, self._node_end = len(in_streams), graph, times.node_end
        self.cut_times = times.node_end[task_count:]
        self._place = np.empty(task_count, np.int32)
        self._place[in_streams] = np.arange(task_count)

        self._cause = compact(np.full(task_count, NONE))  # by place
        of_task = _last_to_allow(graph, times, ~graph.is_host(edges.target))
        self._cause[self._place[edges.target[of_task]]] = of_task
        begins_leg = (self._cause != NONE) & (through(edges.type, self._cause, 0) != EdgeType.STREAM_ORDER)
        self._leg_start = compact(np.maximum.accumulate(np.where(begins_leg, np.arange(task_count), 0)))
        # Only now, as finding the causes is the peak of a large trace's memory.
        self.start, self.end = times.task_start[in_streams], times.node_end[in_streams]

        # But the host may have come later by itself. It is held up at few of its cuts, and only those are kept.
        of_cut = _last_to_allow(graph, times, graph.is_host(edges.target))
        cuts, allowed = edges.target[of_cut] - task_count, times.node_end[edges.source[of_cut]] + graph.lag_ns[of_cut]
        holds_up = (cuts > 0) & (allowed > self.cut_times[cuts - 1] + graph.host_ns[cuts - 1])
        self._cause_of_cut = {0: NONE} | dict(zip(cuts[holds_up].tolist(), of_cut[holds_up].tolist(), strict=True))
        self._held_cuts = sorted(self._cause_of_cut)

        self._work_count = len(graph.timeline.trace.work)
        # In the budget, that part holds the host's other waiting too.
        self._waiting_host = Activity(graph.timeline.trace.label_of(Part.PYTHON), Part.PYTHON)

        self.legs: list[_Leg] = []
        self.host_legs: list[HostLeg] = []
        self.between_ns: dict[Activity, float] = defaultdict(float)

    def back(self, node: int, begin_ns: float) -> None:
        until_ns = float(self._node_end[node])
        while until_ns > begin_ns:
            along = self._on_stream if node < len(self.start) else self._on_host
            since_ns, edge = along(node, begin_ns, until_ns)
            if edge == NONE:
                return
            node = int(self.graph.edges.source[edge])
            until_ns = min(since_ns, max(begin_ns, float(self._node_end[node])))
            self.between_ns[self._lag_of(edge)] += since_ns - until_ns

    def _on_stream(self, task: int, begin_ns: float, until_ns: float) -> tuple[float, int]:
        """Notes the leg that ends with a task. Gives when it began, and the edge that let it."""
        last = int(self._place[task])
        first = int(self._leg_start[last])
        since_ns = min(until_ns, max(begin_ns, self.start[first]))
        first_in_step = bisect_left(self.end, since_ns, first, last)
        self.legs.append(_Leg(first_in_step, last, since_ns, until_ns))
        return since_ns, int(self._cause[first])

    def _on_host(self, node: int, begin_ns: float, until_ns: float) -> tuple[float, int]:
        """The same for the host, whose leg begins as it goes on after a wait."""
        last = node - len(self.start)
        first = self._held_cuts[bisect_right(self._held_cuts, last) - 1]
        since_ns = min(until_ns, max(begin_ns, self.cut_times[first]))
        first_in_step = bisect_left(self.cut_times, since_ns, first + 1, max(first + 1, last)) - 1
        slices = slice(first_in_step, last)
        start = self.cut_times[slices]
        overlap_ns = np.minimum(start + self.graph.host_ns[slices], until_ns) - np.maximum(start, since_ns)
        self.host_legs.append(HostLeg(slices, np.maximum(overlap_ns, 0)))
        return since_ns, self._cause_of_cut[first]

    def _lag_of(self, edge: int) -> Activity:
        edges = self.graph.edges
        if edges.target[edge] >= self._work_count:
            return self._waiting_host
        return _LATENCY if int(edges.type[edge]) == EdgeType.LAUNCH else _GAPS
