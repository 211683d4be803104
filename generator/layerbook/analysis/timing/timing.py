"""All that a run's trace says about time, worked out once and as it is needed."""

from __future__ import annotations

from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from layerbook.analysis.graph.activities import Activities
from layerbook.analysis.graph.building import graph_of
from layerbook.analysis.graph.critical_path import Activity, CriticalPath, critical_path
from layerbook.analysis.graph.edits import Edit, ScalePart, ShortenWaits, edited
from layerbook.analysis.graph.graph import Graph
from layerbook.analysis.graph.replay import Replay
from layerbook.analysis.overhead import Correction, correction_to, without_profiler
from layerbook.analysis.timeline import Timeline
from layerbook.model.arrays import Floats, Ints, Mask, sums_by_group
from layerbook.model.parts import Part
from layerbook.model.records import SourceLine
from layerbook.model.run import Run
from layerbook.model.stepping import threads_of
from layerbook.model.trace import Trace

_WITHOUT_DEVICE = (Part.COMPUTE, Part.COMMUNICATION, Part.DATA_LOADING, Part.COMPILATION, Part.PYTHON)
# Of the profiled step. No profiler speeds a program up, so beyond a host's drift the time holds a stall.
_MOST_TIMED = 1.15


def budget_of_kind(run: Run, timing: Timing | None = None) -> dict[Part, float]:
    """Of the steps that a run's layers come from. Empty where its time is a declared latency, or it has no trace."""
    timing = None if "latency_us" in run.facts else timing or Timing.of(run)
    return timing.budget_over(np.array([step.counts_for(run.kind) for step in run.step_rows])) if timing else {}


class SourceTime(NamedTuple):
    source: SourceLine
    time_us: float


class Timing:
    """Times are in microseconds, and means over the steady steps: those of every kind, or of one."""

    def __init__(self, timeline: Timeline, run: Run) -> None:
        self.timeline, self._run, self._steps_per_row = timeline, run, run.steps_per_row
        self._predicted_us: dict[tuple[Edit, ...], float] = {}
        self._activities: dict[bool, Activities] = {}

    @classmethod
    def of(cls, run: Run, kind: str | None = None) -> Timing | None:
        """Of one kind of step, or else of all. None for a table, and for an export of format 1."""
        if run.trace is None or run.stepping is None:
            return None
        steady = np.array([step.state == "steady" and kind in (None, step.kind) for step in run.step_rows])
        return cls(Timeline(run.trace, run.stepping, steady), run)

    @property
    def trace(self) -> Trace:
        return self.timeline.trace

    @property
    def has_stacks(self) -> bool:
        return len(self.trace.frames) > 0

    @cached_property
    def graph(self) -> Graph:
        """As recorded."""
        return graph_of(self.timeline)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.graph)

    @cached_property
    def step_us(self) -> float:
        return sum(self.budget.values())

    @cached_property
    def budget_by_step(self) -> dict[Part, Floats]:
        """For all steps, steady or not."""
        parts = Part if self.trace.has_kernels else _WITHOUT_DEVICE
        return {part: self.timeline.us_by_step(self.in_part(part)) / self._steps_per_row for part in parts}

    @cached_property
    def budget(self) -> dict[Part, float]:
        """The parts add up to the mean step."""
        return self.budget_over(self.timeline.steady)

    def budget_over(self, steps: Mask) -> dict[Part, float]:
        return {part: float(times[steps].mean()) for part, times in self.budget_by_step.items()}

    def in_part(self, part: Part) -> Mask:
        slices: Mask = self.timeline.part == part
        return slices

    def time_us(self, slices: Mask) -> float:
        return float(self.timeline.us_by_step(slices)[self.timeline.steady].mean()) / self._steps_per_row

    def per_step(self, amount: float) -> float:
        """Of something that was added up over the steady steps."""
        return amount / int(self.timeline.steady.sum()) / self._steps_per_row

    def predict_us(self, *edits: Edit) -> float:
        """Several rules ask for the same plain edits, so each of those is replayed once."""
        if edits in self._predicted_us:
            return self._predicted_us[edits]
        predicted_us = self.step_us_of(edited(self.graph, edits))
        if all(isinstance(edit, ScalePart | ShortenWaits) for edit in edits):  # the others hold large arrays
            self._predicted_us[edits] = predicted_us
        return predicted_us

    def step_us_of(self, graph: Graph) -> float:
        return self.replay.step_us(graph) / self._steps_per_row

    def device_us_of(self, graph: Graph) -> float | None:
        """The summed time of a mean step's kernels, without collectives and copies. None without a device."""
        if not self.trace.has_kernels:
            return None
        return self.per_step(float(graph.task_ns.take(self._steady_kernels).sum())) / 1000

    @cached_property
    def _steady_kernels(self) -> Ints:
        trace = self.trace
        return np.flatnonzero(self.timeline.steady_calls[trace.work.call] & ~trace.work.is_copy & ~trace.communicates)

    @cached_property
    def unprofiled(self) -> Graph:
        """Without the profiler's own cost, as far as that is known."""
        return edited(self.graph, without_profiler(self.graph, self._correction))

    @cached_property
    def timed_step_us(self) -> float | None:
        """The mean step of every kind, where the program was also timed with no profiler, and that time can be."""
        timed_us = self.declared_timed_us
        is_possible = timed_us and timed_us <= _MOST_TIMED * fmean(step.step_us for step in self._run.steady_steps)
        return timed_us if is_possible else None

    @cached_property
    def declared_timed_us(self) -> float | None:
        run, marks = self._run, self.trace.marks
        timed_us = run.fact("unprofiled_step_us")
        if not timed_us or not self.trace.traits.has_measured_cost or run.basis != "step":
            return None
        if self.timeline.stepping.cut_from is None:
            return float(timed_us)
        # What was timed is a whole `generate`, of which a step is one pass.
        profiled_us = fmean(mark.end - mark.start for mark in marks) / 1000
        return float(timed_us) / profiled_us * fmean(step.step_us for step in run.steady_steps)

    @cached_property
    def _correction(self) -> Correction | None:
        if not self.timed_step_us:
            return None
        of_all = self if self.timeline.steady.sum() == len(self._run.steady_steps) else Timing.of(self._run)
        assert of_all
        return correction_to(self.timed_step_us, of_all.graph, of_all.step_us_of)

    @cached_property
    def unprofiled_step_us(self) -> float | None:
        """None where the profiler's cost is not known."""
        return None if self.unprofiled is self.graph else self.step_us_of(self.unprofiled)

    @cached_property
    def profiler_share(self) -> float:
        """The profiler's time on the host, whether the device hides it or not, over the step."""
        taken_ns = float(self.graph.host.to_stops_ns[-1] - self.unprofiled.host.to_stops_ns[-1])
        return self.per_step(taken_ns) / 1000 / (self.step_us or 1)

    def path_of(self, steps: Mask, graph: Graph | None = None) -> CriticalPath:
        """The critical path through some steps, as recorded or in an edited graph."""
        graph = graph or self.graph
        return critical_path(graph, self.replay.node_times(graph), steps)

    def path_us(self, steps: Mask, graph: Graph | None = None, *, by_operator: bool = True) -> dict[Activity, float]:
        """What lies on that path, the longest first. It adds up to the mean of those steps."""
        count = int(steps.sum()) * self._steps_per_row
        if by_operator not in self._activities:  # before the path, as both take much memory for a while
            self._activities[by_operator] = Activities(self.graph, by_operator=by_operator)
        times_ns = self._activities[by_operator].ns_on(self.path_of(steps, graph))
        return {one: time_ns / count / 1000 for one, time_ns in times_ns.items()}

    @cached_property
    def critical_path_us(self) -> dict[Activity, float]:
        return self.path_us(self.timeline.steady)

    def sources(self, slices: Mask, threads: Ints | None = None) -> list[SourceTime]:
        """The user's functions that some slices were spent in, the costliest first. Empty without stacks."""
        frames = self.trace.frames
        if not len(frames):
            return []
        own = np.isin(frames.thread, self._main_thread if threads is None else threads)
        inside_ns = self.timeline.stretches(slices).covered_ns(frames.start[own], frames.end[own])
        times_us = sums_by_group(frames.source.codes[own], inside_ns / 1000, len(frames.source.values)).tolist()
        found = [
            SourceTime(source, self.per_step(time)) for source, time in zip(frames.source.values, times_us, strict=True)
        ]
        return sorted((one for one in found if one.time_us), key=lambda one: -one.time_us)

    def source_at(self, thread: int, moment: int) -> SourceLine | None:
        frames = self.trace.frames
        if not len(frames):
            return None
        first, last = np.searchsorted(frames.thread, [thread, thread + 1])
        latest = int(first + np.searchsorted(frames.start[first:last], moment, "right")) - 1
        return frames.source[latest] if latest >= first and moment < frames.end[latest] else None

    def sources_of_part(self, part: Part) -> list[SourceTime]:
        return self.sources(self.in_part(part) & self.timeline.in_steady_steps)

    @cached_property
    def _main_thread(self) -> Ints:
        """The one whose frames speak for the host. While autograd's thread works, this one stands in `backward()`."""
        frames, timeline = self.trace.frames, self.timeline
        marking = np.intersect1d(threads_of(timeline.stepping.marks), frames.thread)
        candidates = marking if len(marking) else np.intersect1d(timeline.host_threads, frames.thread)
        stretch_counts = [(frames.thread == thread).sum() for thread in candidates]
        return candidates[np.argsort(stretch_counts)[-1:]]
