"""What a format makes of its events: calls of layers, GPU work and marks of steps. Times are in nanoseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from layerbook.model.facts import Facts
from layerbook.model.run import ColumnOrigin, Floats, Ints, Mask, Note, Operator
from layerbook.readers.events.core.table import Events


class Label(NamedTuple):
    """What stays the same about a layer from step to step."""

    name: str
    type: str | None
    module: str | None = None
    phase: str | None = None
    family: str | None = None  # only where the type does not give it
    on_host: bool = False  # it computes on the CPU, even in a run that uses a GPU


class Mark(NamedTuple):
    label: str
    start: int
    end: int
    track: int = -1


@dataclass
class Calls:
    labels: list[Label]
    start: Ints
    end: Ints
    track: Ints
    host_ns: Floats  # NaN where the trace has no host span for the call
    describe: Callable[[int], dict[str, Any]] = lambda _: {}  # more columns for one call; asked once per layer
    measures: dict[str, Floats] = field(default_factory=dict)  # columns whose median over the steps is wanted

    @classmethod
    def of(cls, events: Events, rows: Ints, labels: Iterable[Label]) -> Calls:
        start, end = events.start[rows], events.end[rows]
        return cls(list(labels), start, end, events.tracks(rows), (end - start).astype(np.float64))

    def extend(self, labels: list[Label], moments: Ints) -> Ints:
        """Add calls that only the GPU's side of the trace shows, and give their positions."""
        known, describe, unknown = len(self.labels), self.describe, np.full(len(labels), np.nan)
        self.labels = self.labels + labels
        self.start, self.end = np.append(self.start, moments), np.append(self.end, moments)
        self.track, self.host_ns = np.append(self.track, np.full(len(labels), -1)), np.append(self.host_ns, unknown)
        self.measures = {key: np.append(values, unknown) for key, values in self.measures.items()}
        self.describe = lambda call: describe(call) if call < known else {}
        return np.arange(known, len(self.labels))


@dataclass
class Work:
    """Kernels and copies on the GPU, each exactly once."""

    names: list[str]
    start: Ints
    end: Ints
    is_copy: Mask
    device: list[str]
    launch: Ints  # when the host launched it; its own start where that is not known
    call: Ints  # the call that launched it, or -1
    occupancy_pct: Floats | None = None
    launched_earlier: Mask | None = None  # before the recording began

    @classmethod
    def of(cls, events: Events, rows: Ints, is_copy: Iterable[bool]) -> Work:
        start, devices = events.start[rows], [events.kinds[kind].process for kind in events.kind[rows].tolist()]
        copies = np.fromiter(is_copy, bool, len(rows))
        return cls(events.names(rows), start, events.end[rows], copies, devices, start.copy(), np.full(len(rows), -1))


@dataclass
class Timeline:
    format: str
    producer: str
    calls: Calls
    operators: list[Operator]
    marks: list[Mark] = field(default_factory=list)
    work: Work | None = None
    cold_start: bool = False  # the producer records from the very first step, which sets things up
    facts: Facts = field(default_factory=dict)
    origins: dict[str, ColumnOrigin] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    peak_memory_bytes: float | None = None


def marks_of(events: Events, rows: Ints, labels: Iterable[str]) -> list[Mark]:
    times = (events.start[rows].tolist(), events.end[rows].tolist(), events.tracks(rows).tolist())
    return [Mark(*values) for values in zip(labels, *times, strict=True)]


def launches_of(events: Events, work_rows: Ints, launch_rows: Ints) -> Ints:
    """For each piece of GPU work, the row of the host call with the same correlation id, or -1."""
    by_id = dict(zip(events.correlation[launch_rows].tolist(), launch_rows.tolist(), strict=True))
    by_id.pop(-1, None)
    return np.array([by_id.get(one, -1) for one in events.correlation[work_rows].tolist()], dtype=np.int64)


def latest_call_named(calls: Calls, names: list[str], moments: Ints) -> Ints:
    """For formats whose kernels name their node: the last call of each name that began by each moment, or -1."""
    by_name: dict[str, list[int]] = {}
    for call in np.argsort(calls.start, kind="stable").tolist():
        by_name.setdefault(calls.labels[call].name, []).append(call)
    starts = {name: calls.start[found] for name, found in by_name.items()}
    places = [
        np.searchsorted(starts[name], moment, "right") - 1 if name in starts else -1
        for name, moment in zip(names, moments, strict=True)
    ]
    return np.array([by_name[n][p] if p >= 0 else -1 for n, p in zip(names, places, strict=True)], dtype=np.int64)
