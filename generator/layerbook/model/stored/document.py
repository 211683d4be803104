"""The JSON document as a whole, in each of its versions."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from layerbook.model.checks import first_fault
from layerbook.model.errors import TraceError
from layerbook.model.limits import EVENTS
from layerbook.model.reading import Reading
from layerbook.model.run import Run
from layerbook.model.stored.format_1 import migrated
from layerbook.model.stored.runs import StoredRun, restore_run, store_run
from layerbook.model.stored.traces import StoredTrace, restore_trace, row_count, store_trace
from layerbook.model.trace import Trace

VERSION = 2
MARK = "layerbook_export"


class _Versioned(Struct):
    layerbook_export: int


class _Document(_Versioned):
    traces: list[StoredTrace]
    tables: list[StoredRun]


def encode(reading: Reading) -> bytes:
    traces = [store_trace(part) for part in reading if isinstance(part, Trace)]
    tables = [store_run(part) for part in reading if isinstance(part, Run)]
    return msgspec.json.encode(_Document(VERSION, traces, tables))


def decode(content: bytes | str) -> Reading:
    """The file may have been edited, so all that later code relies on is checked here."""
    try:
        reading = _restore(content)
        fault = next(filter(None, map(first_fault, reading)), None) if reading else "it holds no run"
    except (msgspec.DecodeError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        fault = str(error)
    if fault:
        raise TraceError(f"the export is damaged ({fault}); export the trace again")
    return reading


def _restore(content: bytes | str) -> Reading:
    version = msgspec.json.decode(content, type=_Versioned).layerbook_export
    if version == 1:
        return [migrated(restore_run(msgspec.json.decode(content, type=StoredRun)))]
    if version != VERSION:
        raise TraceError(f"this export has format {version}, and this Layerbook reads 1 and {VERSION}; upgrade it")
    document = msgspec.json.decode(content, type=_Document)
    if document.traces and document.tables:
        raise ValueError("it holds both traces and tables")
    EVENTS.check(sum(map(row_count, document.traces)))
    return list(map(restore_trace, document.traces)) or list(map(restore_run, document.tables))
