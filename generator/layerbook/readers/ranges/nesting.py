"""Nests spans within their threads, and works out self times."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask, begins_group, compact, followed, last_up_to, through
from layerbook.model.codes import Coded
from layerbook.model.records import Operator
from layerbook.readers.ranges.table import Ranges

# Starts and durations that were rounded to microseconds let a child outlast its parent by this much.
_ROUNDING_NS = 1000
MANY_SPANS = 200  # on a thread: fewer are nested faster in a plain loop


@dataclass
class Forest:
    """Spans sorted by thread and start. So all that is within a span stands right after it."""

    rows: Ints  # each span's row in the table that it was nested from
    name: Coded[str]
    track: Ints
    start: Ints
    end: Ints
    parent: Ints  # a position in these arrays; NONE for outermost spans
    total_ns: Ints
    self_ns: Ints

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def child_counts(self) -> Ints:
        return np.bincount(self.parent[self.parent != NONE], minlength=len(self))

    @property
    def has_children(self) -> Mask:
        is_parent_of_next: Mask = np.roll(self.parent, -1) == np.arange(len(self))
        return is_parent_of_next

    @cached_property
    def _last_within(self) -> Ints:
        """For each span, the last one within it, or else itself."""
        last_child, children = np.arange(len(self)), np.flatnonzero(self.parent != NONE)
        last_child[self.parent[children]] = children  # of several writes, the last one stays
        return compact(followed(last_child))

    def around(self, track: Ints, start: Ints, end: Ints | None = None) -> Ints:
        """For each moment or stretch, the innermost span that holds it on its thread, or NONE."""
        found = np.full(len(start), NONE)
        if not len(self):
            return found
        bounds = _bounds_of_tracks(self.track)
        for place in np.flatnonzero(np.isin(self.track[bounds[:-1]], track)).tolist():
            first, last = bounds[place : place + 2]
            asked = track == self.track[first]
            latest = last_up_to(self.start[first:last], start[asked])
            found[asked] = np.where(latest != NONE, latest + first, NONE)
        reach = start if end is None else np.maximum(start, end - _ROUNDING_NS)
        pending = np.flatnonzero(found != NONE)
        while len(pending := pending[self.end[found[pending]] < reach[pending]]):
            found[pending] = self.parent[found[pending]]
            pending = pending[found[pending] != NONE]
        return found

    def outermost_of(self, chosen: Mask) -> Ints:
        """For each span, the outermost chosen one among itself and its ancestors, or NONE."""
        rows = np.flatnonzero(chosen)
        reach = np.maximum.accumulate(self._last_within[rows])
        outermost = rows[rows > np.append(NONE, reach)[:-1]]
        # Stretches of no owner take turns with those of one.
        bounds = np.column_stack([outermost, self._last_within[outermost] + 1]).ravel()
        owners = np.full(len(bounds) + 1, NONE)
        owners[1::2] = outermost
        return np.repeat(owners, np.diff(bounds, prepend=0, append=len(self)))

    def innermost_of(self, chosen: Mask) -> Ints:
        """For each span, the nearest chosen one among itself and its ancestors, or NONE."""
        nearest = followed(np.where(chosen | (self.parent == NONE), np.arange(len(self)), self.parent))
        return np.where(chosen[nearest], nearest, NONE)

    def holding(self, chosen: Mask) -> Mask:
        """The spans that have a chosen one within them, at any depth."""
        holds, above = np.zeros(len(self), bool), self.parent[chosen]
        while len(above := above[~through(holds, above, True)]):
            holds[above] = True
            above = self.parent[above]
        return holds


def nest(ranges: Ranges) -> Forest:
    rows = _in_order(ranges)
    track, start = ranges.thread[rows], ranges.start[rows]
    parent, end, total = _parents(track, start, ranges.end[rows])
    nested = parent != NONE
    children = np.zeros(len(rows), np.int64)
    np.add.at(children, parent[nested], total[nested])
    return Forest(rows, ranges.name.take(rows), track, start, end, parent, total, total - children)


def _in_order(ranges: Ranges) -> Ints:
    """By thread and start. Of spans that start together, the longest comes first, or else that entered first."""
    rows = np.lexsort((ranges.start, ranges.thread))
    track, start = ranges.thread[rows], ranges.start[rows]
    is_repeat = np.append(False, (start[1:] == start[:-1]) & (track[1:] == track[:-1]))[: len(rows)]
    tied = np.flatnonzero(is_repeat | np.roll(is_repeat, -1))
    # Failing all that, the name decides, and never the order in the file.
    some, tie = rows[tied], np.cumsum(~is_repeat[tied])
    names = ranges.name.take(some)
    alphabetical = np.argsort(sorted(range(len(names.values)), key=names.values.__getitem__))
    rows[tied] = some[np.lexsort((alphabetical[names.codes], ranges.serial[some], -ranges.end[some], tie))]
    return rows


def _bounds_of_tracks(track: Ints) -> Ints:
    """Where each begins, and where the last ends: `[4, 4, 7]` gives `[0, 2, 3]`."""
    firsts = np.flatnonzero(begins_group(track))
    return np.append(firsts, len(track)) if len(track) else firsts


def _parents(track: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints, Ints]:
    """Each span's parent, its end within that parent, and the time that counts as its own or its children's."""
    parent, is_settled = np.full(len(start), NONE), np.zeros(len(start), bool)
    bounds = _bounds_of_tracks(track)
    for place in np.flatnonzero(np.diff(bounds) >= MANY_SPANS).tolist():
        first, last = bounds[place : place + 2]
        within, is_settled[first:last] = _parents_by_depth(start[first:last], end[first:last])
        parent[first:last] = np.where(within == NONE, NONE, within + first)
    total, rest = end - start, np.flatnonzero(~is_settled)
    among_rest, end[rest], total[rest] = _parents_one_by_one(*(column[rest].tolist() for column in (track, start, end)))
    parent[rest] = through(rest, among_rest)
    return parent, end, total


def _parents_by_depth(start: Ints, end: Ints) -> tuple[Ints, Mask]:
    """For one thread, all at once. It is right for the trees in which no two spans cross, and says which those are."""
    count, place = len(start), np.arange(len(start))
    # A span's depth is the number of earlier spans that have not ended by its start.
    is_instant = end == start
    ends = np.sort(end[~is_instant])
    merged = np.argsort(np.append(ends, start), kind="stable")  # quicker than a search for each start among the ends
    ended = np.flatnonzero(merged >= len(ends)) - place + np.cumsum(is_instant) - is_instant
    depth = place - ended
    # A first child follows its parent. Any other has the same parent as the last span before it at its depth.
    by_depth = np.argsort(depth.astype(np.min_scalar_type(depth.max())), kind="stable")  # small numbers sort quickly
    is_first_child = np.diff(depth, prepend=0) > 0
    parents = np.append(NONE, by_depth[is_first_child[by_depth]] - 1)
    parent = np.empty(count, np.int64)
    parent[by_depth] = parents[np.cumsum(is_first_child[by_depth])]
    tree = np.cumsum(depth == 0)
    crosses = (depth > 0) & (end > through(end, parent))
    return parent, ~np.isin(tree, tree[crosses])


def _parents_one_by_one(tracks: list[int], starts: list[int], ends: list[int]) -> tuple[Ints, Ints, Ints]:
    """A span that outlasts the open one is its sibling. Within a parent, time that siblings share counts once."""
    parents, totals = [NONE] * len(starts), [0] * len(starts)
    counted_to = starts.copy()  # by span: up to where its time has been given to children
    stack: list[int] = []
    for place, (track, start, end) in enumerate(zip(tracks, starts, ends, strict=True)):
        while stack:
            top = stack[-1]
            limit = ends[top]
            if (
                start < limit
                and tracks[top] == track
                and (end <= limit or end - limit <= min(_ROUNDING_NS, limit - start))
            ):
                parents[place] = top
                if end > limit:
                    end = ends[place] = limit
                if (counted := counted_to[top]) > start:
                    start = counted_to[place] = min(end, counted)
                if end > counted:
                    counted_to[top] = end
                break
            stack.pop()
        totals[place] = end - start
        stack.append(place)
    return np.array(parents, np.int64), np.array(ends, np.int64), np.array(totals, np.int64)


def operator_table(forest: Forest, names: Coded[str]) -> list[Operator]:
    distinct, codes = names.values, names.codes
    # An operator that only dispatches to itself is one call, as in PyTorch's `key_averages()`.
    is_only_child = through(forest.child_counts, forest.parent) == 1
    own = ~((through(codes, forest.parent) == codes) & is_only_child)
    self_ns = np.bincount(codes, forest.self_ns, len(distinct)).tolist()
    total_ns = np.bincount(codes[own], forest.total_ns[own], len(distinct)).tolist()
    calls = np.bincount(codes[own], minlength=len(distinct)).tolist()
    operators = [Operator(name, self_ns[i] / 1000, total_ns[i] / 1000, calls[i]) for i, name in enumerate(distinct)]
    return sorted(operators, key=lambda operator: (-operator.self_us, operator.name))
