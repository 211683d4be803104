"""A trace in format 2. Names stay plain JSON, so that anyone can check what they commit; numbers are packed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import Ints
from layerbook.model.batch import Batch
from layerbook.model.codes import Coded
from layerbook.model.run import Operator
from layerbook.model.stored.packing import pack, pack_rising, unpack, unpack_rising
from layerbook.model.stored.shared import (
    StoredFact,
    StoredNote,
    StoredOperator,
    StoredOrigins,
    converted,
    restore_facts,
    restore_notes,
    store_facts,
    store_notes,
)
from layerbook.model.trace import (
    Allocations,
    Calls,
    Collectives,
    Compilation,
    Frames,
    Label,
    Mark,
    Message,
    RuntimeCalls,
    RuntimeRole,
    Scope,
    Signature,
    SourceLine,
    SpanRole,
    Spans,
    Trace,
    Work,
)

Stored = TypeVar("Stored")
Value = TypeVar("Value", bound=Hashable)

_Text = str | None
_Amount = float | None
_Count = int | None
_Label = tuple[str, _Text, _Text, _Text, _Text, bool]  # name, type, module, phase, family, on_host
# Input shapes, output shapes, precision, back end; FLOPs, and tensor, output and in-use bytes.
_Signature = tuple[_Text, _Text, _Text, _Text, _Amount, _Amount, _Amount, _Amount]
_Scope = tuple[str, _Text]  # module, phase
_SourceLine = tuple[str, int, str]  # file, line, function
_Message = tuple[str, _Count, _Count, _Text, _Count, _Count]  # name, bytes in and out, group, its size, peer
_Batch = tuple[_Text, _Count, _Count, _Count, _Count]  # stage, requests, tokens, context tokens, attended pairs


class _Coded(Struct, Generic[Stored]):
    values: list[Stored]
    codes: bytes


class _Times(Struct):
    """Spans mostly follow each other closely, so each start is stored as the gap since the end before it."""

    count: int
    gap: bytes
    duration: bytes


class _Calls(Struct):
    times: _Times
    label: _Coded[_Label]
    signature: _Coded[_Signature]
    thread: bytes
    not_own: bytes  # the duration less the host time, which is nearly always 0
    queued: bytes  # the start less the time of issue


class _RuntimeCalls(Struct):
    times: _Times
    name: _Coded[str]
    role: _Coded[str]
    thread: bytes
    call: bytes


class _Work(Struct):
    times: _Times
    name: _Coded[str]
    is_copy: bytes
    device: bytes
    stream: bytes
    launch: bytes
    call: bytes
    scope: _Coded[_Scope | None]
    occupancy_pct: _Coded[_Amount]


class _Spans(Struct):
    times: _Times
    role: _Coded[str]
    thread: bytes


class _Frames(Struct):
    times: _Times
    source: _Coded[_SourceLine]
    thread: bytes


class _Collectives(Struct):
    count: int
    message: _Coded[_Message]
    work: bytes
    span: bytes
    sequence: bytes


class _Allocations(Struct):
    count: int
    moment: bytes
    change_bytes: bytes
    unexplained_bytes: bytes  # what is in use, less the sum of the changes so far: nearly always the same
    reserved_bytes: bytes
    call: bytes
    frees_back: bytes  # how many rows back the allocation lies that it frees; 0 for none


class StoredTrace(Struct):
    format: str
    producer: str
    facts: dict[str, StoredFact]
    origins: StoredOrigins
    notes: list[StoredNote]
    cold_start: bool
    cut_short: bool
    peak_memory_bytes: float | None
    loader_has_workers: bool | None
    world_size: int | None
    marks: list[tuple[str, int, int, int]]  # label, start, end, thread
    compilations: list[tuple[int, bool, _Count]]  # start, whether it is a recompile, the frame whose graph broke
    operators: list[StoredOperator]
    calls: _Calls
    runtime: _RuntimeCalls
    work: _Work
    spans: _Spans
    frames: _Frames
    collectives: _Collectives
    allocations: _Allocations
    batches: list[_Batch | None] = []  # one for each mark, or none at all


def store_trace(trace: Trace) -> StoredTrace:
    spans, frames = trace.spans, trace.frames
    return StoredTrace(
        format=trace.format,
        producer=trace.producer,
        facts=store_facts(trace.facts),
        origins=trace.origins,
        notes=store_notes(trace.notes),
        cold_start=trace.cold_start,
        cut_short=trace.cut_short,
        peak_memory_bytes=trace.peak_memory_bytes,
        loader_has_workers=trace.loader_has_workers,
        world_size=trace.world_size,
        marks=[(mark.label, mark.start, mark.end, mark.thread) for mark in trace.marks],
        batches=[mark.batch for mark in trace.marks] if trace.is_served else [],
        compilations=[(one.start, one.is_recompile, one.broken_frame) for one in trace.compilations],
        operators=[converted(operator, StoredOperator) for operator in trace.operators],
        calls=_store_calls(trace.calls),
        runtime=_store_runtime(trace.runtime),
        work=_store_work(trace.work),
        spans=_Spans(_store_times(spans), _store_coded(spans.role), pack(spans.thread)),
        frames=_Frames(_store_times(frames), _store_coded(frames.source), pack(frames.thread)),
        collectives=_store_collectives(trace.collectives),
        allocations=_store_allocations(trace.allocations),
    )


def restore_trace(stored: StoredTrace) -> Trace:
    return Trace(
        format=stored.format,
        producer=stored.producer,
        facts=restore_facts(stored.facts),
        origins=stored.origins,
        notes=restore_notes(stored.notes),
        cold_start=stored.cold_start,
        cut_short=stored.cut_short,
        peak_memory_bytes=stored.peak_memory_bytes,
        loader_has_workers=stored.loader_has_workers,
        world_size=stored.world_size,
        marks=_restore_marks(stored),
        compilations=[Compilation(*one) for one in stored.compilations],
        operators=[converted(operator, Operator) for operator in stored.operators],
        calls=_restore_calls(stored.calls),
        runtime=_restore_runtime(stored.runtime),
        work=_restore_work(stored.work),
        spans=_restore_spans(stored.spans),
        frames=_restore_frames(stored.frames),
        collectives=_restore_collectives(stored.collectives),
        allocations=_restore_allocations(stored.allocations),
    )


def row_count(stored: StoredTrace) -> int:
    """A few bytes can stand for many rows, so this is checked before any is unpacked."""
    timed = (stored.calls, stored.runtime, stored.work, stored.spans, stored.frames)
    counts = [*(table.times.count for table in timed), stored.collectives.count, stored.allocations.count]
    if min(counts) < 0:
        raise ValueError("a table has a negative length")
    return sum(counts)


def _store_coded(column: Coded[Any]) -> _Coded[Any]:
    # Values are numbered as they first occur, so a sequence of new ones rises by one at a time.
    return _Coded(column.values, pack_rising(column.codes))


def _restore_coded(stored: _Coded[Stored], count: int, make: Callable[[Stored], Value]) -> Coded[Value]:
    codes = unpack_rising(stored.codes, count)
    if ((codes < 0) | (codes >= len(stored.values))).any():
        raise ValueError("a row refers to a value that is not listed")
    return Coded(list(map(make, stored.values)), codes)


def _store_times(table: Calls | RuntimeCalls | Work | Spans | Frames) -> _Times:
    end_before = np.append(0, table.end)[:-1]
    return _Times(len(table), gap=pack(table.start - end_before), duration=pack(table.end - table.start))


def _restore_times(stored: _Times) -> tuple[Ints, Ints]:
    """The starts and the ends."""
    duration = unpack(stored.duration, stored.count)
    end = np.cumsum(unpack(stored.gap, stored.count) + duration)
    return end - duration, end


def _restore_marks(stored: StoredTrace) -> list[Mark]:
    batches = [Batch(*batch) if batch else None for batch in stored.batches] or [None] * len(stored.marks)
    return [Mark(*mark, batch) for mark, batch in zip(stored.marks, batches, strict=True)]


def _store_calls(calls: Calls) -> _Calls:
    return _Calls(
        times=_store_times(calls),
        label=_store_coded(calls.label),
        signature=_store_coded(calls.signature),
        thread=pack(calls.thread),
        not_own=pack(calls.end - calls.start - calls.host_ns),
        queued=pack(calls.start - calls.issued),
    )


def _restore_calls(stored: _Calls) -> Calls:
    count, (start, end) = stored.times.count, _restore_times(stored.times)
    return Calls(
        label=_restore_coded(stored.label, count, lambda fields: Label(*fields)),
        signature=_restore_coded(stored.signature, count, lambda fields: Signature(*fields)),
        thread=unpack(stored.thread, count),
        start=start,
        end=end,
        host_ns=end - start - unpack(stored.not_own, count),
        issued=start - unpack(stored.queued, count),
    )


def _store_runtime(runtime: RuntimeCalls) -> _RuntimeCalls:
    return _RuntimeCalls(
        times=_store_times(runtime),
        name=_store_coded(runtime.name),
        role=_store_coded(runtime.role),
        thread=pack(runtime.thread),
        call=pack_rising(runtime.call),
    )


def _restore_runtime(stored: _RuntimeCalls) -> RuntimeCalls:
    count, (start, end) = stored.times.count, _restore_times(stored.times)
    return RuntimeCalls(
        name=_restore_coded(stored.name, count, str),
        role=_restore_coded(stored.role, count, RuntimeRole),
        thread=unpack(stored.thread, count),
        start=start,
        end=end,
        call=unpack_rising(stored.call, count),
    )


def _store_work(work: Work) -> _Work:
    return _Work(
        times=_store_times(work),
        name=_store_coded(work.name),
        is_copy=pack(work.is_copy.astype(np.int64)),
        device=pack(work.device),
        stream=pack(work.stream),
        launch=pack_rising(work.launch),
        call=pack_rising(work.call),
        scope=_store_coded(work.scope),
        occupancy_pct=_store_coded(work.occupancy_pct),
    )


def _restore_work(stored: _Work) -> Work:
    count, (start, end) = stored.times.count, _restore_times(stored.times)
    return Work(
        name=_restore_coded(stored.name, count, str),
        is_copy=unpack(stored.is_copy, count) != 0,
        device=unpack(stored.device, count),
        stream=unpack(stored.stream, count),
        start=start,
        end=end,
        launch=unpack_rising(stored.launch, count),
        call=unpack_rising(stored.call, count),
        scope=_restore_coded(stored.scope, count, lambda fields: Scope(*fields) if fields else None),
        occupancy_pct=_restore_coded(stored.occupancy_pct, count, lambda value: value),
    )


def _restore_spans(stored: _Spans) -> Spans:
    count, (start, end) = stored.times.count, _restore_times(stored.times)
    return Spans(_restore_coded(stored.role, count, SpanRole), unpack(stored.thread, count), start, end)


def _restore_frames(stored: _Frames) -> Frames:
    count, (start, end) = stored.times.count, _restore_times(stored.times)
    source = _restore_coded(stored.source, count, lambda fields: SourceLine(*fields))
    return Frames(source, unpack(stored.thread, count), start, end)


def _store_collectives(collectives: Collectives) -> _Collectives:
    return _Collectives(
        count=len(collectives),
        message=_store_coded(collectives.message),
        work=pack_rising(collectives.work),
        span=pack_rising(collectives.span),
        sequence=pack_rising(collectives.sequence),
    )


def _restore_collectives(stored: _Collectives) -> Collectives:
    return Collectives(
        message=_restore_coded(stored.message, stored.count, lambda fields: Message(*fields)),
        work=unpack_rising(stored.work, stored.count),
        span=unpack_rising(stored.span, stored.count),
        sequence=unpack_rising(stored.sequence, stored.count),
    )


def _store_allocations(allocations: Allocations) -> _Allocations:
    rows = np.arange(len(allocations))
    return _Allocations(
        count=len(allocations),
        moment=pack_rising(allocations.moment),
        change_bytes=pack(allocations.change_bytes),
        unexplained_bytes=pack_rising(allocations.in_use_bytes - np.cumsum(allocations.change_bytes)),
        reserved_bytes=pack_rising(allocations.reserved_bytes),
        call=pack_rising(allocations.call),
        frees_back=pack(np.where(allocations.frees >= 0, rows - allocations.frees, 0)),
    )


def _restore_allocations(stored: _Allocations) -> Allocations:
    count = stored.count
    change_bytes, frees_back = unpack(stored.change_bytes, count), unpack(stored.frees_back, count)
    return Allocations(
        moment=unpack_rising(stored.moment, count),
        change_bytes=change_bytes,
        in_use_bytes=unpack_rising(stored.unexplained_bytes, count) + np.cumsum(change_bytes),
        reserved_bytes=unpack_rising(stored.reserved_bytes, count),
        call=unpack_rising(stored.call, count),
        frees=np.where(frees_back != 0, np.arange(count) - frees_back, -1),
    )
