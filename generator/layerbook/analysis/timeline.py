"""A trace's time, cut wherever anything begins or ends, so that each slice has one state."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Floats, Ints, Mask, begins_group, compact, in_order_once, through
from layerbook.model.collectives import POINT_TO_POINT
from layerbook.model.intervals import Intervals
from layerbook.model.parts import Part
from layerbook.model.stepping import Stepping, threads_of
from layerbook.model.trace import SpanRole, Trace

LEAST_WAIT_NS = 100_000  # a shorter pause beside an open collective is the Python between two operators


class Cuts(NamedTuple):
    """For each row of a table: its first slice, and the one after its last."""

    first: Ints
    after: Ints

    def take(self, rows: Ints) -> Cuts:
        return Cuts(self.first[rows], self.after[rows])


class Timeline:
    """Slice `i` lasts from `cuts[i]` to `cuts[i + 1]`. A mask or a column over the slices says what held in each."""

    def __init__(self, trace: Trace, stepping: Stepping, steady: Mask) -> None:
        self.trace, self.stepping, self.steady = trace, stepping, steady
        self.mark_start = np.array([mark.start for mark in stepping.marks])
        self.mark_end = np.array([mark.end for mark in stepping.marks])
        tables = (trace.calls, trace.work, trace.runtime, trace.spans)
        of_tables = [times for table in tables for times in (table.start, table.end)]
        self.cuts, by_column = _cuts_of([*of_tables, self.mark_start, self.mark_end, stepping.begin, stepping.finish])
        by_table = [Cuts(*by_column[2 * place : 2 * place + 2]) for place in range(len(tables))]
        self.call_cuts, self.work_cuts, self.runtime_cuts, self.span_cuts = by_table
        self.slice_count = len(self.cuts) - 1

    @property
    def slice_ns(self) -> Ints:
        """Not kept, as there are six slices to each kernel."""
        return np.diff(self.cuts)

    def cut_at(self, moments: Ints) -> Ints:
        return np.searchsorted(self.cuts, moments)

    def during(self, start: Ints, end: Ints) -> Mask:
        """The slices within any of some spans. Their union is looked up, which is far fewer where they nest."""
        joined = Intervals.union(start[start < end], end[start < end])
        bounds = self.cut_at(np.column_stack([joined.start, joined.end]).ravel())
        lengths = np.diff(bounds.clip(max=self.slice_count), prepend=0, append=self.slice_count)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)

    def in_rows(self, cuts: Cuts, chosen: Mask) -> Mask:
        """The slices within any of some rows of a table. For many rows, this is far quicker than `during`."""
        rows = np.flatnonzero(chosen & (cuts.first < cuts.after))
        if not len(rows):
            return np.zeros(self.slice_count, bool)
        open_rows = np.bincount(cuts.first[rows], minlength=len(self.cuts))
        np.subtract.at(open_rows, cuts.after[rows], 1)
        return np.cumsum(open_rows, out=open_rows)[:-1] > 0

    def stretches(self, slices: Mask) -> Intervals:
        """Neighbouring slices joined."""
        bounds = self.cuts[np.flatnonzero(np.diff(slices, prepend=False, append=False))]
        return Intervals(bounds[::2], bounds[1::2])

    def in_long_stretches(self, slices: Mask, least_ns: int) -> Mask:
        found = self.stretches(slices).lasting(least_ns)
        return self.during(found.start, found.end)

    def ns_in(self, slices: Mask) -> float:
        found = self.stretches(slices)
        return float((found.end - found.start).sum())

    def us_by_step(self, slices: Mask) -> Floats:
        """The time of some slices within each step."""
        return self.stretches(slices).covered_ns(self.stepping.begin, self.stepping.finish) / 1000

    @cached_property
    def in_steady_steps(self) -> Mask:
        return self.during(self.stepping.begin[self.steady], self.stepping.finish[self.steady])

    @cached_property
    def in_host_steps(self) -> Mask:
        """The host's part in the steady steps. It may run well ahead of a device."""
        if not self.trace.has_kernels:
            return self.in_steady_steps
        return self.during(self.mark_start[self.steady], self.mark_end[self.steady])

    @cached_property
    def steady_calls(self) -> Mask:
        return through(self.steady, self.stepping.call_step, False)

    @cached_property
    def host_threads(self) -> Ints:
        """The threads that drive the device. Others, such as one that pins memory or polls, do not hold it up."""
        trace = self.trace
        launching = np.append(through(trace.runtime.thread, trace.work.launch), trace.calls.thread[trace.work.call])
        if not (launching != NONE).any():
            threads = np.concatenate([trace.calls.thread, trace.spans.thread, trace.runtime.thread])
            return np.setdiff1d(threads, self._collectives_threads)
        # A layer that computes on the CPU is part of the model too.
        computing = trace.calls.thread[trace.calls.label.where(lambda label: label.on_host)]
        return in_order_once(np.concatenate([launching, computing, threads_of(self.stepping.marks)]))

    @property
    def _collectives_threads(self) -> Ints:
        """Gloo's workers. The operators with which they pack and unpack a collective are part of it."""
        collectives = self.trace.collectives
        spans = collectives.span[collectives.message.where(lambda message: message.name not in POINT_TO_POINT)]
        return np.setdiff1d(self.trace.spans.thread[spans[spans != NONE]], threads_of(self.stepping.marks))

    def in_spans(self, role: SpanRole, threads: Ints) -> Mask:
        spans = self.trace.spans
        chosen = spans.role.where(lambda one: one == role) & np.isin(spans.thread, threads)
        return self.in_rows(self.span_cuts, chosen)

    def in_operators(self, threads: Ints) -> Mask:
        """Or in runtime calls. On the CPU, the call of a collective only waits for it."""
        calls, runtime = self.trace.calls, self.trace.runtime
        own_calls, own_runtime = np.isin(calls.thread, threads), np.isin(runtime.thread, threads)
        if not self.trace.has_kernels:
            own_calls &= ~calls.is_collective
        in_calls = self.in_rows(self.call_cuts, own_calls) | self.in_rows(self.runtime_cuts, own_runtime)
        return in_calls | self.in_spans(SpanRole.DISPATCH, threads)

    @cached_property
    def host(self) -> Ints:
        """What the host did in each slice, as a `Part`, whether or not the device was busy meanwhile."""
        trace, threads = self.trace, self.host_threads
        loading, compiling = self.in_spans(SpanRole.LOADING, threads), self.in_spans(SpanRole.COMPILING, threads)
        communicating = self.in_spans(SpanRole.COMMUNICATING, trace.spans.thread)
        if trace.has_kernels:
            stalls = trace.profiler_stalls
            states = {
                Part.DATA_LOADING: loading,
                Part.COMPILATION: compiling,
                Part.OPERATORS: self.in_operators(threads) & ~self.during(stalls.start, stalls.end),
                Part.COMMUNICATION: communicating,
            }
        else:
            collectives = trace.calls.is_collective
            communicating |= self.in_rows(self.call_cuts, collectives)
            # FSDP and DTensor wait for a collective within a node of autograd, or another call that holds calls.
            holds_none = trace.calls.host_ns == trace.calls.end - trace.calls.start
            working = holds_none & ~collectives & np.isin(trace.calls.thread, threads)
            paused = communicating & ~self.in_rows(self.call_cuts, working)
            states = {
                Part.COMPUTE: self._computing() & ~self._waits_among(paused),
                Part.COMMUNICATION: communicating,
                Part.DATA_LOADING: loading,
                Part.COMPILATION: compiling,
            }
        return _first_of(states, np.full(self.slice_count, Part.PYTHON, np.int8))

    def _waits_among(self, paused: Mask) -> Mask:
        """The long pauses that last until a collective ends. In any other, autograd frees tensors or the like."""
        pauses, spans = self.stretches(paused), self.trace.spans
        ends = np.sort(spans.end[spans.role.where(lambda role: role == SpanRole.COMMUNICATING)])
        is_wait = np.searchsorted(ends, pauses.end, "right") > np.searchsorted(ends, pauses.start, "right")
        is_wait &= pauses.end - pauses.start >= LEAST_WAIT_NS
        return self.during(pauses.start[is_wait], pauses.end[is_wait])

    def _computing(self) -> Mask:
        """A loader's own operators are loading. But a loader on another thread takes nothing from the model's."""
        spans = self.trace.spans
        loading_threads = np.unique(spans.thread[spans.role.where(lambda role: role.is_apart_from_model)])
        computing = self.in_operators(np.setdiff1d(self.host_threads, loading_threads))
        for thread in loading_threads.reshape(-1, 1):
            apart = self.in_spans(SpanRole.LOADING, thread) | self.in_spans(SpanRole.COMPILING, thread)
            computing |= self.in_operators(thread) & ~apart
        return computing

    @cached_property
    def part(self) -> Ints:
        """The `Part` of the budget that each slice belongs to."""
        trace, work = self.trace, self.trace.work
        if not trace.has_kernels:
            return self.host

        def running(chosen: Mask) -> Mask:
            return self.in_rows(self.work_cuts, chosen & trace.on_busiest_device)

        since_launch = Cuts(through(self.runtime_cuts.after, work.launch), self.work_cuts.first)
        states = {
            Part.COMPUTE: running(~work.is_copy & ~trace.communicates),
            Part.COMMUNICATION: running(trace.communicates),
            Part.COPIES: running(work.is_copy),
            Part.QUEUED: self.in_rows(since_launch, (work.launch != NONE) & trace.on_busiest_device),
        }
        return _first_of(states, self.host.copy())


def _cuts_of(columns: list[Ints]) -> tuple[Ints, list[Ints]]:
    """The moments of some columns, once each and in order; and for each column, the places of its own among those."""
    moments = np.concatenate(columns)
    order = np.argsort(moments, kind="stable")  # which merges the stretches that are in order already, as most are
    moments = moments[order]
    is_new, cut = begins_group(moments), np.empty(len(order), np.int64)
    cut[order] = np.cumsum(is_new) - 1
    return moments[is_new], np.split(compact(cut), np.cumsum(list(map(len, columns[:-1]))))


def _first_of(states: dict[Part, Mask], otherwise: Ints) -> Ints:
    """Writes into `otherwise`, which takes a byte for each slice."""
    for part, holds in reversed(states.items()):
        np.putmask(otherwise, holds, np.int8(part))
    return otherwise
