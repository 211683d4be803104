"""XProf's `.xplane.pb`, restated as the events that its own `trace.json.gz` would hold."""

from __future__ import annotations

from typing import Any, NamedTuple

from layerbook.model.errors import TraceError
from layerbook.model.facts import facts_from
from layerbook.model.limits import XPLANE_MB
from layerbook.model.notes import Code, Note
from layerbook.model.trace import Trace
from layerbook.readers.events import xprof
from layerbook.readers.native.builder import EventsBuilder, Track
from layerbook.readers.native.xspace import parse
from layerbook.readers.source import Source

_KEPT_STATS = {*xprof.ARGUMENTS, "correlation_id", "level 0", "name"}
_STATS_OF_PLANES = {"device_type_string", "gpu_device_name", "dropped_traces"}
_WORK_LINES = ("Stream", "XLA Ops")  # a device's other lines repeat their time

Scopes = dict[tuple[str, str], str]  # by XLA's module and instruction


class _EventKind(NamedTuple):
    name: str
    args: dict[str, Any]


def traces(source: Source) -> list[Trace]:
    space, builder = parse("Space", b"".join(source.chunks(XPLANE_MB))), EventsBuilder()
    scopes: Scopes = {}
    for plane in (plane for plane in space.planes if plane.name == b"/host:metadata"):
        for stat in (stat for entry in plane.event_kinds for stat in entry.value.stats if stat.data):
            scopes |= _scopes(parse("Hlo", stat.data).module)
    about: dict[str, Any] = {}
    for plane in space.planes:
        about |= _add_plane(builder, plane, scopes)
    events = builder.events()
    if not events.kinds:
        raise TraceError("it holds no timed spans")

    trace = xprof.traces(events)[0]
    trace.facts |= facts_from("recorded", device=about.get("device_type_string") or about.get("gpu_device_name"))
    trace.notes += events.notes
    # The profiler's own messages name the host, so they are not passed on.
    if any(b"cupti" in error.lower() for error in space.errors) and not trace.has_kernels:
        text = "CUPTI failed, so no kernels were recorded, and these times are the host's. Check that libcupti loads."
        trace.notes.append(Note(Code.NO_KERNELS, text))
    elif space.errors or about.get("dropped_traces") or any(b"drop" in one.lower() for one in space.warnings):
        text = "XProf reports an error or dropped events, so work may be missing. Record again, and fewer steps."
        trace.notes.append(Note(Code.KERNELS_LOST, text))
    return [trace]


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _scopes(module: Any) -> Scopes:
    """On a CPU, only the program itself says where an instruction was written."""
    instructions = (one for computation in module.computations for one in computation.instructions)
    return {(_text(module.name), _text(one.name)): _text(one.origin.scope) for one in instructions}


def _add_plane(builder: EventsBuilder, plane: Any, scopes: Scopes) -> dict[str, Any]:
    """Gives what the plane says of its device."""
    process, stat_names = _text(plane.name), {entry.key: _text(entry.value.name) for entry in plane.stat_kinds}

    def values(stats: Any, wanted: set[str]) -> dict[str, Any]:
        return {name: _value(stat, stat_names) for stat in stats if (name := stat_names.get(stat.kind, "")) in wanted}

    kinds = {entry.key: _event_kind(entry.value, values(entry.value.stats, _KEPT_STATS)) for entry in plane.event_kinds}
    for line in plane.lines:
        track = Track(process, _text(line.name), line.id)
        if "/device:" in process and not track.thread.startswith(_WORK_LINES):
            continue
        for event in line.events:
            name, shared = kinds.get(event.kind) or _EventKind("(unnamed)", {})
            args = _as_in_json(shared | values(event.stats, _KEPT_STATS), scopes)
            start = line.timestamp_ns + event.offset_ps // 1000
            span = start, line.timestamp_ns + (event.offset_ps + event.duration_ps) // 1000
            builder.add("", name, track, span, correlation=args.pop("correlation_id", None), args=args)
    return values(plane.stats, _STATS_OF_PLANES)


def _value(stat: Any, stat_names: dict[int, str]) -> Any:
    if stat.reference:
        return stat_names.get(stat.reference, "")
    return _text(stat.text) if stat.HasField("text") else stat.signed or stat.unsigned or stat.real or 0


def _event_kind(kind: Any, args: dict[str, Any]) -> _EventKind:
    """On a TPU, the full name is an instruction's whole text, which is of no use."""
    name, short = _text(kind.name), _text(kind.display_name)
    return _EventKind(short or name or "(unnamed)", args | ({"long_name": name} if short and name[:1] != "%" else {}))


def _as_in_json(args: dict[str, Any], scopes: Scopes) -> dict[str, Any]:
    """Versions differ in where they put an operator's scope."""
    scope, node = args.pop("name", None), args.pop("level 0", None)
    if "hlo_op" in args and (scope := scope or scopes.get((args.get("hlo_module", ""), args["hlo_op"]))):
        args["tf_op"] = f"{scope}:"
    elif ":" in str(node):
        args.setdefault("tf_op", node)
    return args
