"""The arrows between a trace's events. `Events` has none: they are many, and most producers give ids as well."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from layerbook.readers.events.core.event_types import event_types
from layerbook.readers.events.core.scanner import Scanner
from layerbook.readers.source import Source

_LATEST_US = 4 * 10**15


class Point(NamedTuple):
    pid: str
    tid: str
    time_ns: int


def flows_in(source: Source, category: str) -> dict[Point, Point]:
    """Where each arrow of one category starts, by where it ends. This reads the file again."""
    points: dict[str, dict[bytes, Point]] = {"s": {}, "f": {}}  # by phase and id
    types = event_types((), Decimal)
    with_arrows = types._replace(usual=types.general)  # as a `Usual` arrow has no id
    for events in Scanner(source, with_arrows).batches(lambda _: True):
        for event in events if isinstance(events, list) else ():
            is_arrow = event.cat == category and event.ph in points and event.ts is not None
            if is_arrow and event.ts.is_finite() and -_LATEST_US < event.ts < _LATEST_US:
                points[event.ph][bytes(event.id)] = Point(str(event.pid), str(event.tid), round(event.ts * 1000))
    return {end: points["s"][key] for key, end in points["f"].items() if key in points["s"]}
