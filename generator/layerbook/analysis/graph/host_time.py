"""The host's own time, without its waiting. It is by far the longest column of a graph.

A replay needs only its sums up to the *stops*: the few cuts at which anything else meets the host. Many scenarios edit
the host alike, and differ only on the device. So the sums are kept, and an edit is made only where they are not known.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from layerbook.model.arrays import Floats, Ints


class _Known:
    """Of one series of edits. What follows a further edit is forgotten with that edit."""

    def __init__(self) -> None:
        self.to_stops_ns: Floats | None = None
        self.after: WeakKeyDictionary[object, _Known] = WeakKeyDictionary()


class HostTime:
    def __init__(self, work_out: Callable[[], Floats], stops: Ints, known: _Known | None = None) -> None:
        self._work_out, self.stops, self._known = work_out, stops, known or _Known()

    @cached_property
    def slice_ns(self) -> Floats:
        slice_ns = self._work_out()
        del self._work_out  # which holds the time before the edit
        return slice_ns

    @property
    def to_stops_ns(self) -> Floats:
        """When the host would reach each stop, if it never had to wait."""
        if self._known.to_stops_ns is None:
            self._known.to_stops_ns = np.append(0, np.cumsum(np.add.reduceat(self.slice_ns, self.stops[:-1])))
        return self._known.to_stops_ns

    def scaled_between_stops(self, factor: Floats) -> HostTime:
        """With a factor for all the slices from each stop to the next. Its sums need no pass over those."""
        known = _Known()
        known.to_stops_ns = np.append(0, np.cumsum(np.diff(self.to_stops_ns) * factor))
        return HostTime(lambda: self.slice_ns * np.repeat(factor, np.diff(self.stops)), self.stops, known)

    def edited(self, edit: object, change: Callable[[Floats], Floats]) -> HostTime:
        """`change` gives a new column, and must be the same for the same `edit`."""
        return HostTime(lambda: change(self.slice_ns), self.stops, self._known.after.setdefault(edit, _Known()))
