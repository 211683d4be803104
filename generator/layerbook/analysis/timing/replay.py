"""Works a trace's steps out again with some durations changed.

The host is one timeline: its threads keep their recorded order among each other, as Python's lock and autograd's
hand-overs make them. Its slices shrink or grow, and it is held up wherever it waits for the device. Each piece of
device work starts once all that it depends on has happened. Daydream (ATC 2020) and Lumos (MLSys 2025) show the method.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from layerbook.analysis.timing.dependencies import Dependencies, Streams, dependencies_of
from layerbook.analysis.timing.device import DeviceReplay
from layerbook.analysis.timing.own_time import own_stretches
from layerbook.analysis.timing.timeline import Timeline
from layerbook.analysis.timing.waits import Wait, waits_of
from layerbook.model.arrays import Floats, Ints, Mask
from layerbook.model.parts import Part

_MOST_LEVELS = 100  # of factors on the host's calls: each costs a pass


@dataclass
class Change:
    """Factors on durations: 0.5 is twice as fast, and 0 takes a thing away."""

    host: dict[Part, float] = field(default_factory=dict)  # on all the host's time of a sort, hidden or not
    slices: Floats | None = None  # on the host's time, slice by slice
    calls: Floats | None = None  # on what each call computes: its device work, or its own time on the CPU
    work: Floats | None = None
    synchronisation: float = 1.0  # on the waiting in blocking calls; 0 lets the host go on

    @property
    def is_plain(self) -> bool:
        """It has no factors for single slices, calls or pieces of work."""
        return self.slices is None and self.calls is None and self.work is None

    @property
    def is_none(self) -> bool:
        return self.is_plain and not self.host and self.synchronisation == 1


class Replay:
    """Built once for a trace, and then asked about any number of changes. Only steady steps are changed."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self._trace = timeline, timeline.trace
        self.waits: list[Wait] = []
        self.dependencies: Dependencies | None = None
        if self._trace.has_kernels:
            streams = Streams(self._trace)
            self.waits = waits_of(timeline, streams)
            self.dependencies = dependencies_of(self._trace, streams)
            self._device = DeviceReplay(timeline, self.dependencies, self.waits)

    @cached_property
    def recorded_us(self) -> float:
        stepping = self.timeline.stepping
        return float((stepping.finish - stepping.begin)[self.timeline.steady].mean()) / 1000

    @cached_property
    def blocked(self) -> Mask:
        """The slices in which the host does nothing but wait for the device."""
        timeline, threads = self.timeline, self.timeline.host_threads
        waiting_threads = self._trace.runtime.thread[[wait.call for wait in self.waits]]
        start, moment = np.array([(wait.start, wait.moment) for wait in self.waits], np.int64).reshape(-1, 2).T
        waiting, working = np.zeros(len(timeline.slice_ns), bool), np.zeros(len(timeline.slice_ns), bool)
        for thread in np.unique(waiting_threads).reshape(-1, 1):
            own = timeline.during(start[waiting_threads == thread], moment[waiting_threads == thread])
            waiting |= own
            working |= timeline.in_operators(thread) & ~own
        return waiting & ~working & ~timeline.in_operators(np.setdiff1d(threads, waiting_threads))

    @cached_property
    def changeable(self) -> Mask:
        """The slices of the host's part in the steady steps."""
        timeline = self.timeline
        if not self._trace.has_kernels:
            return timeline.in_steady_steps
        return timeline.during(timeline.mark_start[timeline.steady], timeline.mark_end[timeline.steady])

    def step_us(self, change: Change) -> float:
        """The mean steady step."""
        timeline, stepping = self.timeline, self.timeline.stepping
        slice_ns = self.host_slices_ns(change)
        # When the host would reach each cut, if it never had to wait.
        unhindered: Floats = np.zeros(len(timeline.cuts))
        np.cumsum(slice_ns, out=unhindered[1:])
        if not self._trace.has_kernels:
            begin, finish = (np.take(unhindered, timeline.cut_at(ends)) for ends in (stepping.begin, stepping.finish))
            return float((finish - begin)[timeline.steady].mean()) / 1000
        steps_ns = self._device.steps_ns(unhindered, self.work_ns(change), self.patience(change))
        return max(float(steps_ns[timeline.steady].mean()) / 1000, self.least_step_us(slice_ns))

    def least_step_us(self, slice_ns: Floats) -> float:
        """A lead that the host had before the steady steps would otherwise pay for a slow host for ever."""
        return min(float(slice_ns.sum(where=self.changeable) / self.timeline.steady.sum()) / 1000, self.recorded_us)

    def patience(self, change: Change) -> Floats:
        """The factor on each wait. Only those that the program asked for, in steady steps, can be done without."""
        cuts = self.timeline.cut_at(np.array([wait.moment for wait in self.waits], np.int64))
        is_changed = np.append(self.changeable, False)[np.maximum(cuts - 1, 0)]
        asked_for = np.array([wait.is_asked_for for wait in self.waits], bool)
        return np.where(is_changed & asked_for, change.synchronisation, 1.0)

    def host_slices_ns(self, change: Change) -> Floats:
        by_sort: Floats = np.array([change.host.get(part, 1.0) for part in Part], dtype=np.float64)
        if not self._trace.has_kernels:  # there the operators are the computing
            by_sort[Part.COMPUTE] *= by_sort[Part.OPERATORS]
        factor: Floats = by_sort[self.timeline.host]
        if change.slices is not None:
            factor = factor * change.slices
        if change.calls is not None:
            factor = factor * self._factors_of_host_calls(change.calls)
        fixed_ns, changeable_ns = self._slices_ns
        scaled: Floats = fixed_ns + factor * changeable_ns
        return scaled

    @cached_property
    def _slices_ns(self) -> tuple[Floats, Floats]:
        """The host's own time in each slice, as that which no change touches and the rest."""
        own_ns = np.where(self.blocked, 0.0, self.timeline.slice_ns)
        return np.where(self.changeable, 0.0, own_ns), np.where(self.changeable, own_ns, 0.0)

    @cached_property
    def _computing(self) -> tuple[Ints, Ints, Ints]:
        """The start, end and call of each stretch in which a call computes on the CPU."""
        calls = self._trace.calls
        on_host = calls.label.where(lambda label: label.on_host) | (not self._trace.has_kernels)
        return own_stretches(calls, np.flatnonzero(on_host))

    def _factors_of_host_calls(self, by_call: Floats) -> Floats:
        """By slice. Where threads compute side by side, a slice shrinks only as far as its slowest call does."""
        start, end, call = self._computing
        wanted = by_call[call]
        levels = np.unique(wanted)
        if len(levels) > _MOST_LEVELS:
            wanted = np.round(wanted * _MOST_LEVELS) / _MOST_LEVELS
            levels = np.unique(wanted)
        factor = np.ones(len(self.timeline.slice_ns))
        for level in levels if (levels != 1).any() else ():  # the largest is written last
            factor[self.timeline.during(start[wanted == level], end[wanted == level])] = level
        return factor

    def work_ns(self, change: Change) -> Floats:
        work = self._trace.work
        factor = np.ones(len(work)) if change.work is None else change.work
        if change.calls is not None:
            factor = factor * change.calls[work.call]
        scaled: Floats = (work.end - work.start) * np.where(self.timeline.steady_calls[work.call], factor, 1.0)
        return scaled
