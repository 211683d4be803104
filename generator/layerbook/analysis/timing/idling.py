"""Why a device waits for its host: the budget's `queued`, `operators` and `python`, split by how long each stretch is.

Many short stretches are the price of launching. A long one is something else, and needs other advice.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import NONE, Mask, through
from layerbook.model.parts import Part
from layerbook.model.trace import LONG_QUEUE_NS

LONG_PYTHON_NS = 500_000
LONG_CALL_NS = 1_000_000  # for each launch that it makes


class Idling(NamedTuple):
    """Slices of the host's time, hidden by the device or not; and of the device's."""

    launching: Mask  # short operators, and the Python between them
    own_python: Mask
    slow_calls: Mask
    waiting_for_host: Mask  # the device idles in one of those three
    stuck: Mask  # the device idles for long, though it has been given work


def idling_of(timing: Timing) -> Idling:
    timeline, trace = timing.timeline, timing.trace
    stalls = trace.profiler_stalls  # no call's fault, and a note tells of them
    working = ~timing.graph.blocked & ~timeline.during(stalls.start, stalls.end)
    in_operators, in_python = working & (timeline.host == Part.OPERATORS), working & (timeline.host == Part.PYTHON)
    # A graph's launch stands for all its kernels, and a call such as an optimiser's may launch hundreds.
    launching_call = np.where(
        trace.work.launch != NONE, through(trace.runtime.call, trace.work.launch), trace.work.call
    )
    launches = np.bincount(launching_call[launching_call != NONE], minlength=len(trace.calls))
    calls, least_ns = trace.calls, LONG_CALL_NS * np.maximum(1, launches)
    long = np.flatnonzero((calls.host_ns >= least_ns) & (calls.thread != NONE))
    slow = long[timeline.stretches(in_operators).covered_ns(calls.start[long], calls.end[long]) >= least_ns[long]]
    slow_calls = in_operators & timeline.during(calls.start[slow], calls.end[slow])
    own_python = timeline.in_long_stretches(in_python, LONG_PYTHON_NS)
    stuck = timeline.in_long_stretches(timing.in_part(Part.QUEUED), LONG_QUEUE_NS)
    return Idling(
        launching=(in_operators & ~slow_calls) | (in_python & ~own_python),
        own_python=own_python,
        slow_calls=slow_calls,
        waiting_for_host=timing.in_part(Part.OPERATORS)
        | timing.in_part(Part.PYTHON)
        | (timing.in_part(Part.QUEUED) & ~stuck),
        stuck=stuck,
    )
