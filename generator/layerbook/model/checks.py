"""What all later code relies on in a run or a trace, whichever reader made it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np
from msgspec import structs

from layerbook.model.arrays import NONE
from layerbook.model.batch import STAGES
from layerbook.model.columns import ALWAYS, COLUMNS
from layerbook.model.facts import FACTS, Fact
from layerbook.model.families import FAMILIES
from layerbook.model.layers import LARGEST
from layerbook.model.run import Run
from layerbook.model.trace import UNKNOWN, Trace

_WIDEST = LARGEST**2  # a ratio of two columns can be this large, or this small
_LATEST_NS = 8 * 10**18  # a start and a duration, each as large as the decoder allows


def is_valid_fact(name: str, fact: Fact) -> bool:
    try:
        return isinstance(FACTS[name].parse(str(fact.value)), str) == isinstance(fact.value, str)
    except (KeyError, ValueError):
        return False


def first_fault(part: Run | Trace) -> str | None:
    invalid = (f"the fact `{name}` is invalid" for name, fact in part.facts.items() if not is_valid_fact(name, fact))
    return next(chain(_run_faults(part) if isinstance(part, Run) else _trace_faults(part), invalid), None)


def _trace_faults(trace: Trace) -> Iterator[str]:
    calls, work, runtime, allocations = trace.calls, trace.work, trace.runtime, trace.allocations
    spans = [(table.start, table.end) for table in (calls, work, runtime, trace.spans, trace.frames)]
    spans += [(calls.issued, calls.start), (allocations.moment, allocations.moment)]
    backwards = any(((end < start) | (start < -_LATEST_NS) | (end > _LATEST_NS)).any() for start, end in spans)
    if backwards or not all(-_LATEST_NS <= mark.start <= mark.end <= _LATEST_NS for mark in trace.marks):
        yield "it holds an impossible time"
    if ((calls.host_ns < UNKNOWN) | (calls.host_ns > calls.end - calls.start)).any():
        yield "a call's own time does not fit its span"
    batches = [mark.batch for mark in trace.marks if mark.batch]
    counts = (count for _, *batch_counts in batches for count in batch_counts if count is not None)
    if not {batch.stage for batch in batches} <= {*STAGES, None} or not all(0 <= count < LARGEST for count in counts):
        yield "a step has an unknown stage or an impossible count"
    references = (
        (work.call, calls),
        (work.launch, runtime),
        (runtime.call, calls),
        (allocations.call, calls),
        (allocations.frees, allocations),
        (trace.collectives.work, work),
        (trace.collectives.span, trace.spans),
    )
    if any(((rows < NONE) | (rows >= len(table))).any() for rows, table in references):
        yield "a row refers to one that is not there"
    if not {label.family for label in calls.label.values} <= {*FAMILIES, None}:
        yield "it names an unknown family"


def _run_faults(run: Run) -> Iterator[str]:
    if not set(ALWAYS) <= run.columns.keys() or len(set(map(len, run.columns.values()))) > 1:
        yield "its columns are missing or differ in length"
    if not run.has("duration_us") or None in run.values("name"):
        yield "its layers lack names or times"
    if not set(run.values("family")) <= set(FAMILIES) or not run.origins.keys() <= COLUMNS.keys():
        yield "it names an unknown family or column"
    if not {part.layer for part in run.layer_kernels} <= set(run.values("index")):
        yield "a kernel belongs to no layer"
    if any(matrix.ndim != 2 or len(matrix) != run.size or not matrix.size for matrix in run.samples.values()):
        yield "its samples do not match its layers"
    records = (run.capture, *run.step_rows, *run.operators, *run.kernel_rows, *run.layer_kernels)
    loose = [value for record in records for value in structs.astuple(record) if isinstance(value, int | float)]
    loose += [value or 0 for value in (run.step_us, run.peak_memory_bytes, run.stated_total_us)]
    times = [np.array(loose, dtype=np.float64), run.numbers("duration_us"), *run.samples.values()]
    if any((values < 0).any() for values in times) or np.isnan(times[0]).any():
        yield "it holds a negative or undefined time or count"
    numeric = [values for values in run.columns.values() if values.dtype != object]
    sizes = np.abs(np.concatenate([values.ravel() for values in numeric + times]))
    if (sizes > _WIDEST).any() or ((sizes > 0) & (sizes < 1 / _WIDEST)).any():
        yield "it holds a number too large or too small to be a measurement"
