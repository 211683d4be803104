"""Where the host waits for the device or for a collective: as recorded, and else as inferred."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.graph.graph import EdgeType, HostWaits
from layerbook.analysis.graph.recorded import Awaited
from layerbook.analysis.graph.streams import Streams
from layerbook.analysis.timeline import LEAST_WAIT_NS, Timeline
from layerbook.model.arrays import NONE, Ints, Mask, last_up_to, through
from layerbook.model.parts import Part
from layerbook.model.trace import RuntimeRole, Trace

_CLOCK_SKEW_NS = 5000  # by which work may seem to end after the call that waited for it
_LONG_PAUSE_NS = 1_000_000  # a shorter one may end with some work by chance
_POLLING_SHARE = 0.02  # of a pause: how near it and its kernel must end
_FULL_QUEUE = 500  # launches; a driver holds about a thousand before it makes the next one wait
_SLOW_LAUNCH = 2  # times a quick one


def waits_for_device(timeline: Timeline, streams: Streams, awaited: Awaited) -> list[HostWaits]:
    trace = timeline.trace
    in_calls = _in_blocking_calls(trace, streams, awaited)
    of_host = np.isin(trace.runtime.thread[in_calls.call], timeline.host_threads)
    waits = [in_calls.take(of_host), _passed_on(in_calls.take(~of_host), timeline), _for_room(trace, streams)]
    return [*waits, _polling(timeline, streams, explained=np.concatenate([some.until for some in waits]))]


def _waits(task: Ints, since: Ints, until: Ints, sort: EdgeType, call: Ints) -> HostWaits:
    return HostWaits(task, since, until, np.full(len(task), sort, np.int8), np.zeros(len(task), bool), call)


def _in_blocking_calls(trace: Trace, streams: Streams, awaited: Awaited) -> HostWaits:
    runtime, work = trace.runtime, trace.work

    def calls_in_role(role: RuntimeRole) -> Mask:
        return runtime.role.where(lambda own: own == role)

    # A copy holds its call even where that returns a little sooner, as it does from pageable memory.
    copies = np.flatnonzero(through(calls_in_role(RuntimeRole.BLOCKING_COPY), work.launch, False))
    known = [
        (work.launch[copies], copies),
        (awaited.call[awaited.stream == NONE], awaited.work[awaited.stream == NONE]),
    ]
    known.append(_for_all_streams(trace, streams, np.flatnonzero(calls_in_role(RuntimeRole.DEVICE_SYNC))))

    is_vague = calls_in_role(RuntimeRole.STREAM_SYNC) | calls_in_role(RuntimeRole.EVENT_SYNC)
    is_vague[trace.waits.runtime[trace.waits.on_stream != NONE]] = False
    guessed = _guessed(trace, streams, np.flatnonzero(is_vague))

    call, task = map(np.concatenate, zip(*known, guessed, strict=True))
    is_recorded = ~is_vague[call]
    has_begun = work.start[task] < runtime.end[call]
    call, task, is_recorded = call[has_begun], task[has_begun], is_recorded[has_begun]
    done = runtime.start.copy()
    np.maximum.at(done, call, work.end[task])
    until = np.minimum(done, runtime.end)[call]
    return _waits(task, runtime.start[call], until, EdgeType.BLOCKING_CALL, call)._replace(is_recorded=is_recorded)


def _may_be_meant(trace: Trace, streams: Streams, calls: Ints, work: Ints) -> Mask:
    """Only work that had been launched when a call began, and had ended when it returned."""
    launched, ended = through(streams.launched, work), through(trace.work.end, work)
    in_time: Mask = (launched <= trace.runtime.start[calls]) & (ended <= trace.runtime.end[calls] + _CLOCK_SKEW_NS)
    in_time &= work != NONE
    return in_time


def _for_all_streams(trace: Trace, streams: Streams, calls: Ints) -> tuple[Ints, Ints]:
    """Pairs of a call and some work. Another device's streams drop out, as their work goes on."""
    last = streams.last_given_to_each(trace.runtime.start[calls])
    place, stream = np.nonzero(_may_be_meant(trace, streams, calls[:, None], last))
    return calls[place], last[place, stream]


def _guessed(trace: Trace, streams: Streams, calls: Ints) -> tuple[Ints, Ints]:
    """For calls that do not say which stream or event they wait for: whichever work ended last within each."""
    runtime = trace.runtime
    start = runtime.start[calls]
    candidates = np.column_stack([streams.last_ended(runtime.end[calls]), streams.last_given_to_each(start)])
    candidates[~_may_be_meant(trace, streams, calls[:, None], candidates)] = NONE
    ends = through(trace.work.end, candidates, np.iinfo(np.int64).min)
    meant = candidates[np.arange(len(calls)), ends.argmax(axis=1)]
    # But a program that waits for a stream mostly means the one that it has just used.
    own_last = streams.launched_by(runtime.thread[calls], start, after=False)
    of_stream = runtime.role.take(calls).where(lambda role: role == RuntimeRole.STREAM_SYNC)
    meant = np.where(of_stream & _may_be_meant(trace, streams, calls, own_last), own_last, meant)
    return calls[meant != NONE], meant[meant != NONE]


def _passed_on(by_helpers: HostWaits, timeline: Timeline) -> HostWaits:
    """A server may leave the waiting to a helper thread, and itself wait for that thread, which no trace shows.

    The sign is a long pause of the host's that ends soon after the helper's call does.
    """
    if not len(by_helpers.task):
        return by_helpers
    pauses = timeline.stretches(timeline.host == Part.PYTHON)
    pause = last_up_to(pauses.start, by_helpers.until - 1)
    since = np.maximum(by_helpers.since, through(pauses.start, pause))
    paused_ns, resumed_ns = by_helpers.until - since, through(pauses.end, pause) - by_helpers.until
    holds_host = (pause != NONE) & (paused_ns >= _LONG_PAUSE_NS) & (resumed_ns >= 0) & (resumed_ns < paused_ns)
    return by_helpers._replace(since=since, is_recorded=np.zeros(len(since), bool)).take(holds_host)


def _polling(timeline: Timeline, streams: Streams, explained: Ints) -> HostWaits:
    """A library such as DeepEP spins on a flag that its kernel sets, and calls nothing meanwhile.

    The sign is a long pause after a collective's launch, which ends just as that very kernel does. With other kernels,
    such a coincidence is too likely.
    """
    trace, work = timeline.trace, timeline.trace.work
    pauses = timeline.stretches((timeline.host == Part.PYTHON) & trace.communicates.any()).lasting(_LONG_PAUSE_NS)
    launched = np.flatnonzero(work.launch != NONE)
    launched = launched[np.argsort(streams.launched[launched], kind="stable")]
    last = through(launched, last_up_to(streams.launched[launched], pauses.start))
    paused_ns, work_end = pauses.end - pauses.start, through(work.end, last)
    until = np.minimum(work_end, pauses.end)
    spins = np.abs(work_end - pauses.end) <= _POLLING_SHARE * paused_ns
    spins &= through(trace.communicates, last, False) & ~np.isin(until, explained)
    return _waits(last[spins], pauses.start[spins], until[spins], EdgeType.COLLECTIVE, work.launch[last[spins]])


def _for_room(trace: Trace, streams: Streams) -> HostWaits:
    """A launch that is slow while hundreds are pending waits for room. That is the device's time, not the host's."""
    runtime, work = trace.runtime, trace.work
    is_launch = runtime.role.where(lambda role: role == RuntimeRole.LAUNCH)
    calls = np.flatnonzero(is_launch)
    call_ns = runtime.end[calls] - runtime.start[calls]
    calls = calls[call_ns > _SLOW_LAUNCH * (np.percentile(call_ns, 10) if len(calls) else 0)]
    singly = through(is_launch, work.launch, True)  # a graph's kernels take one place between them
    launched, ended = np.sort(streams.launched[singly]), np.sort(work.end[singly])
    pending = np.searchsorted(launched, runtime.start[calls]) - np.searchsorted(ended, runtime.start[calls])
    calls = calls[pending >= _FULL_QUEUE]
    freeing = streams.last_ended(runtime.end[calls])
    freed = (freeing != NONE) & (through(work.end, freeing) > runtime.start[calls])
    calls, freeing = calls[freed], freeing[freed]
    return _waits(freeing, runtime.start[calls], work.end[freeing], EdgeType.FULL_QUEUE, calls)


def waits_for_spans(timeline: Timeline, spans: Ints, first_task: int) -> HostWaits:
    """No trace shows a thread that waits for gloo. The sign is a pause in which a collective ends.

    One that ends while the host works must still have ended by the end of its step. But a send or a receive is a span
    of the host's own thread, which ends only as that thread's wait for it returns, however short that was.
    """
    end = timeline.trace.spans.end[spans]
    pauses = timeline.stretches((timeline.host == Part.COMMUNICATION) & bool(len(spans)))
    pause_start = through(pauses.start, last_up_to(pauses.start, end - 1))
    is_awaited = pauses.holds(end - 1) & (end - pause_start >= LEAST_WAIT_NS)
    step_ends = np.append(np.sort(timeline.mark_end), timeline.cuts[-1])
    is_own = np.isin(timeline.trace.spans.thread[spans], timeline.host_threads)
    until = np.where(is_awaited | is_own, end, step_ends[np.searchsorted(step_ends[:-1], end)])
    since = np.where(is_awaited, pause_start, until)
    return _waits(first_task + np.arange(len(spans)), since, until, EdgeType.COLLECTIVE, np.full(len(spans), NONE))


def blocked_slices(timeline: Timeline, waits: HostWaits) -> Mask:
    """Those in which one of the host's threads waits, and no other is in an operator."""
    threads = through(timeline.trace.runtime.thread, waits.call)
    waiting, working = timeline.during(waits.since, waits.until), np.zeros(timeline.slice_count, bool)
    waiting_threads = np.unique(threads[threads != NONE])
    for thread in waiting_threads.reshape(-1, 1):
        own = timeline.during(waits.since[threads == thread], waits.until[threads == thread])
        working |= timeline.in_operators(thread) & ~own
    if len(waiting_threads):
        working |= timeline.in_operators(np.setdiff1d(timeline.host_threads, waiting_threads))
    return waiting & ~working
