"""The dependency graph of a trace.

The host is one row of stretches, which are the timeline's slices: its threads keep their recorded order among each
other, as Python's lock and autograd's hand-overs make them. All else is a task: a piece of device work, a collective on
a helper thread, or a step's begin or finish, which take no time.

A node is a task, or a cut between two of the host's stretches. The tasks are numbered first. An edge says that its
target cannot begin until a lag after its source has ended. Thread order needs no edges, as each cut follows the last.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from layerbook.analysis.graph.host_time import HostTime
from layerbook.analysis.timeline import Timeline
from layerbook.model.arrays import Enums, Floats, Ints, Mask

DROPPED = -np.inf  # as the lag of an edge that an edit has taken away


class EdgeType(IntEnum):
    """Where several edges allow a task to start at the same moment, the critical path takes the first of these."""

    STREAM_ORDER = 0
    EVENT_WAIT = 1  # one stream waits for another
    LAUNCH = 2
    BLOCKING_CALL = 3  # the host waits in a call of the program's, which it could do without
    FULL_QUEUE = 4  # a launch waits for room in the driver's queue
    COLLECTIVE = 5  # the host waits for a collective, in no recorded call
    STEP_BOUND = 6


class Edges(NamedTuple):
    source: Ints
    target: Ints
    type: Enums
    is_recorded: Mask  # else it is inferred
    call: Ints  # the runtime call that makes the target wait, or NONE

    def take(self, rows: Ints | Mask) -> Edges:
        return Edges._make(column[rows] for column in self)


class HostWaits(NamedTuple):
    """A row for each task that the host waited for. It counts even where that had ended already."""

    task: Ints
    since: Ints
    until: Ints  # when the last task of that wait ended, within the time of its call
    type: Enums
    is_recorded: Mask
    call: Ints  # the runtime call, or NONE

    def take(self, rows: Ints | Mask) -> HostWaits:
        return HostWaits._make(column[rows] for column in self)


class Tasks(Struct, frozen=True, eq=False):
    """The trace's work, row for row; then its collectives on the host; then each step's begin and finish, in turn."""

    start: Ints  # as recorded, but never before the end of the task before it on its stream
    end: Ints
    in_streams: Ints  # all tasks: the work stream by stream, each in order, and then the others
    turn: Ints  # each one's place in an order in which every edge leads forwards
    step: Ints  # or NONE
    is_steady: Mask  # its step is
    is_collective: Mask
    spans: Ints  # the rows of the trace's spans that follow its work
    begin: Ints  # by step
    finish: Ints

    def __len__(self) -> int:
        return len(self.start)


@dataclass(frozen=True, eq=False)
class Graph:
    """An edit gives a copy with other values in the last three fields, and rarely with other edges."""

    timeline: Timeline
    tasks: Tasks
    edges: Edges
    waits: HostWaits
    blocked: Mask  # the slices in which the host does nothing but wait

    host: HostTime
    task_ns: Floats
    lag_ns: Floats  # by edge

    @property
    def host_ns(self) -> Floats:
        """By slice."""
        return self.host.slice_ns

    def is_host(self, nodes: Ints) -> Mask:
        return nodes >= len(self.tasks)
