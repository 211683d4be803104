"""XProf's `.xplane.pb`, read plane by plane into columns."""

from __future__ import annotations

from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from layerbook.model.arrays import NONE, distinct_rows
from layerbook.model.codes import Coded
from layerbook.model.errors import TraceError
from layerbook.model.facts import Facts, facts_from
from layerbook.model.limits import EVENTS, XPLANE_MB
from layerbook.model.notes import Code, Note
from layerbook.model.privacy import public_name
from layerbook.model.records import DeviceProperties
from layerbook.model.trace import Trace
from layerbook.readers.counts import count_in
from layerbook.readers.native.xspace import parse
from layerbook.readers.ranges.audit import has_possible_times, impossible_spans_note
from layerbook.readers.source import Source
from layerbook.readers.xprof.meaning import trace_of
from layerbook.readers.xprof.table import (
    EXECUTION,
    INSTRUCTION_LINES,
    PROGRAM_LINE,
    STATS,
    STEP_LINE,
    Activity,
    Stats,
    XEvents,
    text_of,
)

_DESCRIBING = (*STATS, "level 0", "name")  # the stats that say what an event is
_CORRELATION = "correlation_id"

Scopes = dict[tuple[str, str], str]  # by XLA's module and instruction


def traces(source: Source) -> list[Trace]:
    events, about, errors, warnings = _read(source)
    is_possible = has_possible_times(events.start, events.end)
    rows = np.flatnonzero(is_possible)
    if not len(rows):
        raise TraceError("it holds no timed spans")
    events = events.take(rows[np.argsort(events.start[rows], kind="stable")])
    trace = trace_of(events, {plane: _properties(stats) for plane, stats in about.items()})

    stated = {key: value for stats in about.values() for key, value in stats.items()}
    trace.facts |= facts_from("recorded", device=stated.get("device_type_string") or stated.get("gpu_device_name"))
    trace.facts |= _peaks(about)
    if not is_possible.all():
        trace.notes.append(impossible_spans_note(int((~is_possible).sum())))
    # The profiler's own messages name the host, so they are not passed on.
    if any(b"cupti" in error.lower() for error in errors) and not trace.has_kernels:
        text = "CUPTI failed, so no kernels were recorded, and these times are the host's. Check that libcupti loads."
        trace.notes.append(Note(Code.NO_KERNELS, text))
    elif errors or stated.get("dropped_traces") or any(b"drop" in one.lower() for one in warnings):
        text = "XProf reports an error or dropped events, so work may be missing. Record again, and fewer steps."
        trace.notes.append(Note(Code.KERNELS_LOST, text))
    return [trace]


def _read(source: Source) -> tuple[XEvents, dict[str, dict[str, Any]], list[bytes], list[bytes]]:
    """The events, each plane's own stats by its name, the errors and the warnings. The parsed file is let go."""
    space = parse("Space", b"".join(source.chunks(XPLANE_MB)))
    EVENTS.check(sum(len(line.events) for plane in space.planes for line in _lines(plane)))
    scopes, parts, about = _scopes(space), [], dict[str, dict[str, Any]]()
    threads: dict[tuple[str, bytes, int], int] = {}
    for message in space.planes:
        plane = _Plane(message, scopes)
        about.setdefault(plane.name, {}).update(plane.values(message.stats))
        for line in _lines(message):
            parts.append(plane.events(line, threads.setdefault((plane.name, line.name, line.id), len(threads))))
    return XEvents.joined(parts), about, list(space.errors), list(space.warnings)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _lines(plane: Any) -> list[Any]:
    """A device's other lines repeat the time of these."""
    if b"/device:" not in plane.name:
        return list(plane.lines)
    wanted = (*INSTRUCTION_LINES, PROGRAM_LINE, STEP_LINE) if b"/device:TPU" in plane.name else ("Stream",)
    return [line for line in plane.lines if _text(line.name).startswith(wanted)]


def _scopes(space: Any) -> Scopes:
    """On a CPU, only the program itself says where an instruction was written."""
    scopes: Scopes = {}
    for plane in (plane for plane in space.planes if plane.name == b"/host:metadata"):
        for stat in (stat for entry in plane.event_kinds for stat in entry.value.stats if stat.data):
            module = parse("Hlo", stat.data).module
            instructions = (one for computation in module.computations for one in computation.instructions)
            scopes |= {(_text(module.name), _text(one.name)): _text(one.origin.scope) for one in instructions}
    return scopes


def _peaks(about: dict[str, dict[str, Any]]) -> Facts:
    """As a TPU's plane states them, for one chip and in bf16. A SparseCore's plane states its own, far lower."""

    def highest(key: str, scale: int) -> float | None:
        values = (stats.get(key) for plane, stats in about.items() if "/device:TPU" in plane)
        return scale * max((value for value in values if isinstance(value, int | float)), default=0) or None

    gflops, gb_per_s = highest("peak_teraflops_per_second", 1000), highest("peak_hbm_bw_gigabytes_per_second", 1)
    return facts_from("recorded", peak_gflops=gflops, peak_gb_per_s=gb_per_s)


def _properties(stats: dict[str, Any]) -> DeviceProperties:
    """As yet without its number."""
    major, minor = count_in(stats.get("compute_cap_major")), count_in(stats.get("compute_cap_minor"))
    return DeviceProperties(
        device=0,
        name=text_of(stats.get("gpu_device_name")) or None,
        memory_bytes=count_in(stats.get("memory_size")),
        capability=None if major is None or minor is None else (major, minor),
        multiprocessors=count_in(stats.get("core_count")),
    )


class _Plane:
    """The ids of events and stats belong to their plane."""

    def __init__(self, message: Any, scopes: Scopes) -> None:
        self.name, self._scopes = _text(message.name), scopes
        self._stat_names = {entry.key: _text(entry.value.name) for entry in message.stat_kinds}
        self._event_kinds = {entry.key: entry.value for entry in message.event_kinds}

    def values(self, stats: Any) -> dict[str, Any]:
        return dict(map(self._name_and_value, stats))

    def events(self, line: Any, thread: int) -> XEvents:
        fields = chain.from_iterable(map(attrgetter("kind", "offset_ps", "duration_ps"), line.events))
        kind, offset_ps, duration_ps = np.fromiter(fields, np.int64).reshape(-1, 3).T
        stats = self._stat_columns(line)
        execution, correlation = (stats.pop(name, Coded.filled(None, len(kind))) for name in (EXECUTION, _CORRELATION))

        def activity(row: int) -> Activity:
            own = {name: column[row] for name, column in stats.items() if column[row] is not None}
            return self._activity(int(kind[row]), _text(line.name), own)

        firsts, codes = distinct_rows(kind, *(column.codes for column in stats.values()))
        activities = Coded(firsts.tolist(), codes).map(activity)
        ids = [value % 2**62 if type(value) is int and value >= 0 else NONE for value in correlation.values]
        return XEvents(
            start=line.timestamp_ns + offset_ps // 1000,
            end=line.timestamp_ns + (offset_ps + duration_ps) // 1000,
            name=activities.map(lambda one: one.name),
            thread=np.full(len(kind), thread),
            activity=activities,
            correlation=np.array(ids, np.int64)[correlation.codes],
            execution=execution.map(text_of),
        )

    def _stat_columns(self, line: Any) -> dict[str, Coded[Any]]:
        """For each stat that we read and that some event has, its value in each event, or None."""
        counts = [len(event.stats) for event in line.events]
        written = Coded.of(chain.from_iterable(event.stats[:] for event in line.events))
        parsed = [self._name_and_value(parse("Stat", data)) for data in written.values]
        names = Coded([name for name, _ in parsed], written.codes).tidied()
        values = Coded([value for _, value in parsed], written.codes)
        event = np.repeat(np.arange(len(counts)), counts)
        columns = {}
        for code, name in enumerate(names.values):
            if name in (*_DESCRIBING, EXECUTION, _CORRELATION):
                chosen, stat_of_event = np.flatnonzero(names.codes == code), np.full(len(counts), NONE)
                stat_of_event[event[chosen]] = chosen
                columns[name] = values.through(stat_of_event, None)
        return columns

    def _name_and_value(self, stat: Any) -> tuple[str, Any]:
        name = self._stat_names.get(stat.kind, "")
        if stat.reference:
            return name, self._stat_names.get(stat.reference, "")
        return name, _text(stat.text) if stat.HasField("text") else stat.signed or stat.unsigned or stat.real or 0

    def _activity(self, kind: int, line: str, own_stats: dict[str, Any]) -> Activity:
        """An event has the stats of its kind as well as its own."""
        metadata = self._event_kinds.get(kind) or parse("EventKind", b"")
        name, short, stats = _text(metadata.name), _text(metadata.display_name), self.values(metadata.stats)
        if short:
            stats["long_name"] = name
        stats |= own_stats
        # Versions differ in where they put an operator's scope.
        scope = stats.get("name") or self._scopes.get((stats.get("hlo_module", ""), stats.get("hlo_op", "")))
        if "hlo_op" in stats and scope:
            stats["tf_op"] = f"{scope}:"
        elif ":" in text_of(stats.get("level 0")):
            stats.setdefault("tf_op", stats["level 0"])
        return Activity(public_name(short or name or "(unnamed)"), self.name, line, Stats.of(stats))
