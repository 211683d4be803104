"""What can be done to a graph. Edits compose: each works on what those before it left. Only steady steps change.

A factor of 0.5 is twice as fast, and 0 takes the time away.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

import numpy as np
from msgspec import Struct

from layerbook.analysis.graph.graph import DROPPED, EdgeType, Graph
from layerbook.analysis.graph.own_time import slices_of_calls
from layerbook.model.arrays import NONE, Floats, Ints, Mask, least_by_group, ranges, sums_by_group
from layerbook.model.parts import Part

_LONGEST_START_NS = 20_000  # from a launch, or from the kernel before, until a kernel runs: usually 1 to 10 µs


class Edit(Protocol):
    def applied(self, graph: Graph) -> Graph: ...


def edited(graph: Graph, edits: Iterable[Edit]) -> Graph:
    for edit in edits:
        graph = edit.applied(graph)
    return graph


def _with_tasks_scaled(graph: Graph, tasks: Ints | slice, factor: Floats | float) -> Graph:
    task_ns = graph.task_ns.copy()
    task_ns[tasks] *= np.where(graph.tasks.is_steady[tasks], factor, 1)
    return replace(graph, task_ns=task_ns)


class ScalePart(Struct, frozen=True):
    """All the host's time of one sort, whether the device hides it or not."""

    part: Part
    factor: float

    def applied(self, graph: Graph) -> Graph:
        trace = graph.timeline.trace
        if self.part == Part.COMMUNICATION:  # most of which is on helper threads
            graph = _with_tasks_scaled(graph, len(trace.work) + np.arange(len(graph.tasks.spans)), self.factor)
        # Without a device, the operators are the computing.
        part = Part.COMPUTE if self.part == Part.OPERATORS and not trace.has_kernels else self.part
        return ScaleHost(graph.timeline.host == part, self.factor).applied(graph)


class ScaleHost(Struct, frozen=True, eq=False, weakref=True):
    """The host's own time in some slices."""

    slices: Mask
    factor: Floats | float

    def applied(self, graph: Graph) -> Graph:
        timeline = graph.timeline

        def scaled(host_ns: Floats) -> Floats:
            scaled_ns = host_ns * self.factor
            np.putmask(scaled_ns, ~(self.slices & timeline.in_host_steps), host_ns)
            return scaled_ns

        return replace(graph, host=graph.host.edited(self, scaled))


class ScaleWholeHost(Struct, frozen=True):
    """All the host's own time."""

    factor: float

    def applied(self, graph: Graph) -> Graph:
        is_steady = graph.timeline.in_host_steps[graph.host.stops[:-1]]
        return replace(graph, host=graph.host.scaled_between_stops(np.where(is_steady, self.factor, 1.0)))


class ScaleWork(Struct, frozen=True, eq=False):
    factor: Floats  # for each piece of device work

    def applied(self, graph: Graph) -> Graph:
        return _with_tasks_scaled(graph, slice(len(self.factor)), self.factor)


class ScaleTasks(Struct, frozen=True, eq=False):
    tasks: Ints
    factor: float

    def applied(self, graph: Graph) -> Graph:
        return _with_tasks_scaled(graph, self.tasks, self.factor)


class ScaleCalls(Struct, frozen=True, eq=False):
    """What calls compute: their device work, or their own time on the CPU."""

    factor: Floats  # for each call

    def applied(self, graph: Graph) -> Graph:
        timeline, trace = graph.timeline, graph.timeline.trace
        graph = ScaleWork(self.factor[trace.work.call]).applied(graph)
        computes = trace.calls.label.where(lambda label: label.on_host) | (not trace.has_kernels)
        factor = np.where(timeline.steady_calls, self.factor, 1)
        if (factor[computes] == 1).all():
            return graph
        # Where threads compute side by side, a slice shrinks only as far as its slowest call does.
        slices, call = slices_of_calls(timeline, np.flatnonzero(computes))
        slowest = np.full(timeline.slice_count, -np.inf)
        np.maximum.at(slowest, slices, factor[call])
        # A call that sets a compiler off is no faster for faster arithmetic.
        return ScaleHost((slowest >= 0) & (timeline.host != Part.COMPILATION), slowest.clip(0)).applied(graph)


class DropEdges(Struct, frozen=True, eq=False):
    edges: Mask

    def applied(self, graph: Graph) -> Graph:
        edges, dropped, lag_ns = graph.edges, steady_edges(graph, self.edges), graph.lag_ns.copy()
        in_stream = edges.type[dropped] == EdgeType.STREAM_ORDER
        lag_ns[dropped[~in_stream]] = DROPPED
        graph = replace(graph, lag_ns=lag_ns)
        # Work that nothing follows on its stream any longer must still be done by the finish of its step.
        rows = dropped[in_stream]
        rows = rows[graph.tasks.step[edges.source[rows]] != NONE]
        if not len(rows):
            return graph
        target, sort = edges.target.copy(), edges.type.copy()
        target[rows], sort[rows] = graph.tasks.finish[graph.tasks.step[edges.source[rows]]], EdgeType.STEP_BOUND
        return replace(graph, edges=edges._replace(target=target, type=sort))


def steady_edges(graph: Graph, among: Mask) -> Ints:
    """Those whose target is in a steady step. The host reaches a cut at the end of the slice before it."""
    is_steady = np.concatenate([graph.tasks.is_steady, [False], graph.timeline.in_host_steps])  # by node
    rows = np.flatnonzero(among)
    steady: Ints = rows[is_steady.take(graph.edges.target[rows])]
    return steady


class ShortenWaits(Struct, frozen=True):
    """The waiting in blocking calls. With a factor of 0, the host goes on whatever the device does."""

    factor: float

    def applied(self, graph: Graph) -> Graph:
        blocks = graph.edges.type == EdgeType.BLOCKING_CALL
        if not self.factor:
            return DropEdges(blocks).applied(graph)
        waits, spared_ns = graph.waits, np.zeros(len(blocks))
        spared_ns[graph.is_host(graph.edges.target)] = (1 - self.factor) * (waits.until - waits.since)
        rows, lag_ns = steady_edges(graph, blocks), graph.lag_ns.copy()
        lag_ns[rows] -= spared_ns[rows]
        return replace(graph, lag_ns=lag_ns)


def short_gaps(graph: Graph) -> Mask:
    """The edges whose lag is the cost of starting a kernel. A longer one has another cause, and outlives it."""
    gaps: Mask = graph.lag_ns <= _LONGEST_START_NS
    return gaps


class ShortenLags(Struct, frozen=True, eq=False):
    """The lags of some edges, to at most a length."""

    edges: Mask
    most_ns: float

    def applied(self, graph: Graph) -> Graph:
        rows, lag_ns = steady_edges(graph, self.edges), graph.lag_ns.copy()
        lag_ns[rows] = np.minimum(lag_ns[rows], self.most_ns)
        return replace(graph, lag_ns=lag_ns)


class Replace(Struct, frozen=True, eq=False):
    """Each group of kernels becomes one, which stands where its last stood. The others go, and their gaps too."""

    group: Ints  # for each piece of device work, or NONE
    factor: Floats  # on each group's summed time. With 0, no kernel is left
    host: ScaleHost  # what becomes of their launches, and of their other time on the host

    @classmethod
    def by_nothing(cls, graph: Graph, calls: Mask) -> Replace:
        timeline, trace = graph.timeline, graph.timeline.trace
        on_host = timeline.in_rows(timeline.call_cuts, calls & timeline.steady_calls)
        return cls(np.where(calls[trace.work.call], 0, NONE), np.zeros(1), ScaleHost(on_host, 0))

    def applied(self, graph: Graph) -> Graph:
        members = np.flatnonzero((self.group != NONE) & graph.tasks.is_steady[: len(self.group)])
        group, task_ns = self.group[members], graph.task_ns.copy()
        summed_ns = sums_by_group(group, task_ns[members], len(self.factor))
        last = members[least_by_group(group, -graph.tasks.turn[members])]
        task_ns[members], task_ns[last] = 0, (summed_ns * self.factor)[self.group[last]]
        # A task of no duration and no lag still hands on what it waited for.
        is_gone = np.zeros(len(task_ns) + len(graph.timeline.cuts), bool)
        is_gone[members] = task_ns[members] == 0
        no_gaps = ShortenLags(is_gone.take(graph.edges.target) & short_gaps(graph), 0)
        return edited(replace(graph, task_ns=task_ns), [no_gaps, self.host])


class AddLaunches(Struct, frozen=True, eq=False, weakref=True):
    """Further operators within calls, such as casts. Each takes the host as long as a usual call with one kernel."""

    slices: Ints  # the first of each call that gets some
    added_ns: Floats

    @classmethod
    def to_calls(cls, graph: Graph, count: Floats) -> AddLaunches:
        """`count` is for each call."""
        timeline, calls = graph.timeline, graph.timeline.trace.calls
        first, after = timeline.call_cuts
        is_seen = timeline.steady_calls & (after > first)
        has_one = is_seen & (np.bincount(timeline.trace.work.call, minlength=len(calls)) == 1)
        counts = (after - first)[has_one]
        slice_ns = graph.host_ns[ranges(first[has_one], after[has_one])]
        usual_ns = np.median(np.add.reduceat(slice_ns, np.cumsum(counts) - counts)) if has_one.any() else 0
        gains = np.flatnonzero(is_seen & (count != 0))
        return cls(first[gains], usual_ns * count[gains])

    def applied(self, graph: Graph) -> Graph:
        return replace(graph, host=graph.host.edited(self, self._added_to))

    def _added_to(self, host_ns: Floats) -> Floats:
        longer_ns = host_ns.copy()
        np.add.at(longer_ns, self.slices, self.added_ns)
        return longer_ns
