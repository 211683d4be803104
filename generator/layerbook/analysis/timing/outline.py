"""A replay of one rank in which the ends of its collectives are left open, since those depend on the other ranks.

A replay only adds durations and takes the latest of several moments. So any moment is the latest of a few terms, each
the end of some collective plus a lag. Of a rank, a job needs only those terms, and only for a few moments.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from layerbook.analysis.timing.replay import Change, Replay
from layerbook.model.arrays import Floats, Ints, Mask, rows_by_group
from layerbook.model.parts import Part

START = -1  # in place of a collective: the start of the recording
MOST_TERMS = 6  # few are ever needed: about one for the host, and one for each stream
_LEAST_WAIT_NS = 100_000  # a shorter pause beside an open collective is the Python between two operators

Terms = dict[int, float]  # a collective, and the lag after its end
Moment = tuple[Terms, float]  # and a lag on top of all of them, so that most moments can share their terms


class Outline(NamedTuple):
    """A row for the start of each collective, then for each step's begin, then for each step's finish.

    A row comes later than it was recorded by the most of its terms: how much later the collective `source` ends, plus
    `slack_ns`. With nothing changed, the largest slack of each row is 0.
    """

    source: Ints  # rows by terms
    slack_ns: Floats  # minus infinity where a row has fewer terms
    least_step_us: float


class _HostWait(NamedTuple):
    moment: int
    needs: list[tuple[int, int]]  # a piece of work, and by how much it may end after the wait


class _Algebra:
    def __init__(self, recorded_end: list[int]) -> None:
        self._recorded_end = recorded_end  # by collective; the last is for START
        self.arrivals: dict[int, Terms] = {}

    def latest(self, one: Moment, other: Moment) -> Moment:
        (terms, lag), (other_terms, other_lag) = one, other
        if terms is other_terms:
            return terms, max(lag, other_lag)
        merged, shift = dict(terms), other_lag - lag
        for source, own_lag in other_terms.items():
            if source not in merged or own_lag + shift > merged[source]:
                merged[source] = own_lag + shift
        return (self._pruned(merged) if len(merged) > max(len(terms), len(other_terms)) else merged), lag

    def _pruned(self, terms: Terms) -> Terms:
        """A term never decides where a later collective, which could not start before it, has as much in hand."""
        kept = dict(terms)
        for later, later_lag in terms.items():
            for source, lag in self.arrivals.get(later, {}).items():
                if source in kept and kept[source] <= lag + later_lag:
                    del kept[source]
        if len(kept) > MOST_TERMS:  # then those that came earliest in the recording are the least likely to matter
            by_moment = sorted(kept, key=lambda source: (source != START, -self._recorded_end[source] - kept[source]))
            return {source: kept[source] for source in by_moment[:MOST_TERMS]}
        return kept


class Outliner:
    """`pieces` are the collectives by start: rows of the trace's work, or of its spans counted on from those."""

    def __init__(self, replay: Replay, pieces: Ints) -> None:
        self._replay, self._timeline, self._pieces = replay, replay.timeline, pieces
        trace = self._timeline.trace
        self._start, self._end = (
            np.append(trace.work.start, trace.spans.start),
            np.append(trace.work.end, trace.spans.end),
        )
        self._spans = pieces[pieces >= len(trace.work)]

    def outline(self, change: Change) -> Outline:
        """What happens while the host waits is replayed as if before the wait. The unchanged replay takes that out."""
        unchanged = self._raw_outline(Change())
        changed = unchanged if change.is_none else self._raw_outline(change)
        return changed._replace(slack_ns=changed.slack_ns - unchanged.slack_ns.max(axis=1, keepdims=True))

    def _raw_outline(self, change: Change) -> Outline:
        timeline, replay = self._timeline, self._replay
        span_waits, blocked = self._waits_for_spans()
        slice_ns = np.where(blocked, 0.0, replay.host_slices_ns(change))
        unhindered = np.append(0.0, np.cumsum(slice_ns))
        device_waits = [
            _HostWait(wait.moment, list(zip(wait.work, wait.skews_ns(self._end), strict=True)))
            for wait, patience in zip(replay.waits, replay.patience(change).tolist(), strict=True)
            if patience
        ]
        waits = sorted(device_waits + span_waits, key=lambda wait: wait.moment)
        moments = np.array([wait.moment for wait in waits], np.int64)

        origin = int(timeline.cuts[0])
        recorded_end = [*(self._end[self._pieces] - origin).tolist(), 0]
        algebra = _Algebra(recorded_end)
        ends, delays = self._run(algebra, waits, unhindered, replay.work_ns(change))

        def host_at(moment: int) -> Moment:
            terms, lag = delays[int(np.searchsorted(moments, moment, "right"))]
            return terms, lag + float(unhindered[timeline.cut_at(np.array(moment))])

        arrivals: list[Moment] = [(algebra.arrivals[number], 0.0) for number in range(len(self._pieces))]
        begins, finishes = self._step_windows(algebra, ends, host_at)
        recorded = (
            np.concatenate([self._start[self._pieces], timeline.stepping.begin, timeline.stepping.finish]) - origin
        )
        source = np.full((len(recorded), MOST_TERMS), START)
        slack_ns = np.full(source.shape, -np.inf)
        for row, ((terms, lag), then) in enumerate(zip(arrivals + begins + finishes, recorded.tolist(), strict=True)):
            source[row, : len(terms)] = list(terms)
            slack_ns[row, : len(terms)] = [recorded_end[one] + own + lag - then for one, own in terms.items()]
        return Outline(source, slack_ns, replay.least_step_us(slice_ns) if timeline.trace.has_kernels else 0.0)

    def _waits_for_spans(self) -> tuple[list[_HostWait], Mask]:
        """No trace shows a thread that waits for gloo. The sign is a pause in which a collective ends.

        One that ends while the host works must still have ended by the end of its step.
        """
        timeline, end = self._timeline, self._end[self._spans]
        pauses = timeline.stretches(timeline.host == Part.COMMUNICATION)
        pause_start = np.append(pauses.start, 0)[np.searchsorted(pauses.start, end) - 1]
        is_awaited = pauses.holds(end - 1) & (end - pause_start >= _LEAST_WAIT_NS)
        step_ends = np.append(np.sort(timeline.mark_end), timeline.cuts[-1])
        moment = np.where(is_awaited, end, step_ends[np.searchsorted(step_ends[:-1], end)])
        waits = [
            _HostWait(when, [(piece, 0)]) for when, piece in zip(moment.tolist(), self._spans.tolist(), strict=True)
        ]
        return waits, timeline.during(pause_start[is_awaited], end[is_awaited])

    def _run(
        self, algebra: _Algebra, waits: list[_HostWait], unhindered: Floats, work_ns: Floats
    ) -> tuple[dict[int, Moment], list[Moment]]:
        """As `Replay` does: when each piece ends, and how far the host has been held up after each number of waits."""
        timeline, needs, work_count = self._timeline, self._replay.dependencies, len(work_ns)
        # A span has no cause but the host's call.
        anchor, anchor_lag, is_anchored = (
            self._start.copy(),
            np.zeros(len(self._start)),
            np.ones(len(self._start), bool),
        )
        if needs:
            anchor[:work_count], anchor_lag[:work_count] = needs.anchor, needs.anchor_lag_ns
            is_anchored[:work_count] = needs.is_anchored
        moments = np.array([wait.moment for wait in waits], np.int64)
        ready = np.where(is_anchored, unhindered[timeline.cut_at(anchor)] + anchor_lag, -np.inf).tolist()
        waits_before = np.searchsorted(moments, anchor, "right").tolist()
        wait_at, durations = unhindered[timeline.cut_at(moments)].tolist(), work_ns.tolist()
        number_of = {piece: number for number, piece in enumerate(self._pieces.tolist())}

        pieces = np.append(np.arange(work_count), self._spans)
        turns = np.append(np.arange(-len(waits), 0), pieces)  # waits are the negative numbers, and go first in a tie
        ends: dict[int, Moment] = {}
        delays: list[Moment] = [({START: 0.0}, 0.0)]
        for turn in turns[np.argsort(np.append(moments, self._start[pieces]), kind="stable")].tolist():
            if turn < 0:
                delay = delays[-1]
                for terms, lag, skew in ((*ends[one], skew) for one, skew in waits[turn].needs if one in ends):
                    delay = algebra.latest(delay, (terms, lag - skew - wait_at[turn]))
                delays.append(delay)
                continue
            terms, lag = delays[waits_before[turn]]
            start = (terms, lag + ready[turn]) if is_anchored[turn] else None
            for earlier, lag_ns in needs.edges(turn) if needs and turn < work_count else ():
                free = (ends[earlier][0], ends[earlier][1] + lag_ns)
                start = algebra.latest(free, start) if start else free
            terms, lag = start or delays[0]
            if turn in number_of:
                algebra.arrivals[number_of[turn]] = {source: own + lag for source, own in terms.items()}
                ends[turn] = ({number_of[turn]: 0.0}, 0.0)
            else:
                ends[turn] = (terms, lag + durations[turn])
        return ends, delays

    def _step_windows(
        self, algebra: _Algebra, ends: dict[int, Moment], host_at: Callable[[int], Moment]
    ) -> tuple[list[Moment], list[Moment]]:
        """As `step_windows` has them."""
        trace, stepping = self._timeline.trace, self._timeline.stepping
        work = trace.work

        def after(moment: Moment, rows: Ints) -> Moment:
            """Only the last of each stream can matter."""
            rows = rows[np.argsort(-work.end[rows], kind="stable")]
            for row in rows[np.unique(work.stream[rows], return_index=True)[1]].tolist():
                moment = algebra.latest(moment, ends[row])
            return moment

        free = after(host_at(stepping.marks[0].start), np.flatnonzero(trace.backlog))
        if (first := trace.held_back) is not None:
            free = (ends[first][0], ends[first][1] - int(work.end[first] - work.start[first]))
        begins, finishes = [], []
        work_by_step = rows_by_group(stepping.call_step[work.call], len(stepping.marks))
        for mark, rows in zip(stepping.marks, work_by_step, strict=True):
            begins.append(algebra.latest(host_at(mark.start), free))
            free = algebra.latest(after(host_at(mark.end), rows), free)
            finishes.append(free)
        return begins, finishes
