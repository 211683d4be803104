"""The waits of the steady steps: the calls that block the host, and how many waits had to be inferred."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.graph.edits import steady_edges
from layerbook.analysis.graph.graph import EdgeType, Graph
from layerbook.model.arrays import NONE, least_by_group

_WAITS = (EdgeType.EVENT_WAIT, EdgeType.BLOCKING_CALL, EdgeType.FULL_QUEUE, EdgeType.COLLECTIVE)


class BlockingCall(NamedTuple):
    call: int  # among the runtime calls
    since: int
    waited_ns: int
    work: int  # the last that it waited for


class WaitCounts(NamedTuple):
    recorded: int
    inferred: int
    recordable: int  # of the inferred: calls of which the profiler could have said what they wait for


def blocking_calls(graph: Graph) -> list[BlockingCall]:
    """In order. These are the waits that a program asks for, and could do without."""
    steady = graph.timeline.stretches(graph.timeline.in_host_steps)
    waits = graph.waits.take((graph.waits.type == EdgeType.BLOCKING_CALL) & steady.holds(graph.waits.since))
    waits = waits.take(least_by_group(waits.call, -graph.tasks.turn[waits.task]))
    columns = (waits.call, waits.since, waits.until - waits.since, waits.task)
    return list(map(BlockingCall._make, np.column_stack(columns).tolist()))


def wait_counts(graph: Graph) -> WaitCounts:
    """A call is one wait, however many streams it is for."""
    waits = graph.edges.take(steady_edges(graph, np.isin(graph.edges.type, _WAITS)))
    guessed = waits.take(~waits.is_recorded)
    in_call = guessed.call != NONE
    asked_for = in_call & np.isin(guessed.type, (EdgeType.EVENT_WAIT, EdgeType.BLOCKING_CALL))
    return WaitCounts(
        recorded=len(np.unique(waits.call[waits.is_recorded])),
        inferred=len(np.unique(guessed.call[in_call])) + int((~in_call).sum()),
        recordable=len(np.setdiff1d(guessed.call[asked_for], graph.timeline.trace.waits.runtime)),
    )
