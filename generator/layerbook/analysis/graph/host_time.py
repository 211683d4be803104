"""The host's own time, without its waiting. It is by far the longest column of a graph.

A replay needs only its sums up to the *stops*: the few cuts at which anything else meets the host. Many scenarios edit
the host alike, and differ only on the device. So the sums are kept, and an edit is made only where they are not known.
"""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from layerbook.model.arrays import Floats, Ints

_Change = Callable[[Floats], Floats]


class _Known:
    """Of one series of edits. What follows a further edit is forgotten with that edit."""

    def __init__(self) -> None:
        self.to_stops_ns: Floats | None = None
        self.after: WeakKeyDictionary[object, _Known] = WeakKeyDictionary()


class HostTime:
    def __init__(
        self, slice_ns: Floats, stops: Ints, pending: tuple[_Change, ...] = (), known: _Known | None = None
    ) -> None:
        """The `pending` changes are yet to be made to `slice_ns`."""
        self._slice_ns, self.stops, self._pending, self._known = slice_ns, stops, pending, known or _Known()

    @property
    def slice_ns(self) -> Floats:
        for change in self._pending:
            self._slice_ns = change(self._slice_ns)
        self._pending = ()
        return self._slice_ns

    @property
    def to_stops_ns(self) -> Floats:
        """When the host would reach each stop, if it never had to wait."""
        if self._known.to_stops_ns is None:
            self._known.to_stops_ns = np.append(0, np.cumsum(np.add.reduceat(self.slice_ns, self.stops[:-1])))
        return self._known.to_stops_ns

    def edited(self, edit: object, change: _Change) -> HostTime:
        """`change` gives a new column, and must be the same for the same `edit`."""
        return self._changed(change, self._known.after.setdefault(edit, _Known()))

    def scaled_between_stops(self, factor: Floats) -> HostTime:
        """With a factor for all the slices from each stop to the next. Its sums need no pass over those."""
        stops, known = self.stops, _Known()
        known.to_stops_ns = np.append(0, np.cumsum(np.diff(self.to_stops_ns) * factor))
        return self._changed(lambda slice_ns: slice_ns * np.repeat(factor, np.diff(stops)), known)

    def _changed(self, change: _Change, known: _Known) -> HostTime:
        return HostTime(self._slice_ns, self.stops, (*self._pending, change), known)
