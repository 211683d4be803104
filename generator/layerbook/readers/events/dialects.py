"""Traces in Chrome's event format. One core decodes them; each module beside it adds the meaning of one producer."""

from __future__ import annotations

import re
from functools import partial
from importlib import import_module
from typing import Protocol, cast

from layerbook.model.errors import TraceError
from layerbook.model.trace import Trace
from layerbook.readers.events import ascend, pytorch
from layerbook.readers.events.core.decode import decode_events
from layerbook.readers.events.core.table import Beside, Events
from layerbook.readers.events.kineto import is_from_kineto
from layerbook.readers.events.pytorch import counters
from layerbook.readers.source import Source


class Dialect(Protocol):
    @property
    def ARGUMENTS(self) -> tuple[str, ...]:
        """The keys of `args` that it reads. No other is kept."""

    def recognise(self, events: Events) -> bool: ...
    def traces(self, events: Events) -> list[Trace]: ...


DIALECTS = ("onnxruntime", "pytorch", "tensorflow1", "xprof", "mxnet", "chrome")

_SIGNS = re.compile(r'"traceEvents"\s*:|"ph"\s*:\s*"\w"|"schemaVersion"\s*:\s*\d+\s*,\s*"deviceProperties"')


def recognise(source: Source) -> bool:
    head = source.json.head.lstrip()
    if not head.startswith(("{", "[")):
        return False
    if _SIGNS.search(head):
        return True
    # A long preamble, such as program source, can push the events far down.
    return head.startswith("{") and len(source.head) > 60_000 and source.json.holds(b'"traceEvents"')


def read(source: Source) -> list[Trace]:
    # Each argument that is asked for is a field of every event, and Kineto says at its start who wrote it.
    names = ("pytorch",) if is_from_kineto(source) else DIALECTS
    possible = [cast(Dialect, import_module(f"layerbook.readers.events.{name}")) for name in names]
    wanted = tuple(key for dialect in possible for key in dialect.ARGUMENTS)
    events = decode_events(source, wanted)
    if counters.has_counters(events):  # few traces do, so only those are read twice
        events = decode_events(source, (*wanted, *counters.ARGUMENTS))
    arguments = pytorch.CAPTURE_ARGUMENTS
    events.captures = tuple(Beside(one.name, partial(decode_events, one, arguments)) for one in source.captures)
    if not any(kind.phase == "X" for kind in events.kinds):
        raise TraceError("the file is cut short before any span" if events.cut_short else "it holds no timed spans")
    if ascend.recognise(events):  # the one that needs the file's arrows too
        traces = ascend.traces(events, source)
    else:
        traces = next(dialect for dialect in possible if dialect.recognise(events)).traces(events)
    for trace in traces:
        trace.notes += events.notes
        trace.cut_short = events.cut_short
    return traces
