"""What all later code relies on in a run, whichever reader made it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from layerbook.model.columns import ALWAYS, COLUMNS
from layerbook.model.facts import FACTS, Fact
from layerbook.model.families import FAMILIES
from layerbook.model.layers import LARGEST
from layerbook.model.run import Run

_WIDEST = LARGEST**2  # a ratio of two columns can be this large, or this small


def is_valid_fact(name: str, fact: Fact) -> bool:
    try:
        return isinstance(FACTS[name].parse(str(fact.value)), str) == isinstance(fact.value, str)
    except (KeyError, ValueError):
        return False


def first_fault(run: Run) -> str | None:
    return next(_faults(run), None)


def _faults(run: Run) -> Iterator[str]:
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
    yield from (f"the fact `{name}` is invalid" for name, fact in run.facts.items() if not is_valid_fact(name, fact))
    records = (run.capture, *run.steps, *run.operators, *run.kernels, *run.layer_kernels)
    loose = [value for record in records for value in structs.astuple(record) if isinstance(value, int | float)]
    loose += [value or 0 for value in (run.step_us, run.peak_memory_bytes, run.stated_total_us)]
    times = [np.array(loose, dtype=np.float64), run.numbers("duration_us"), *run.samples.values()]
    if any((values < 0).any() for values in times) or np.isnan(times[0]).any():
        yield "it holds a negative or undefined time or count"
    numeric = [values for values in run.columns.values() if values.dtype != object]
    sizes = np.abs(np.concatenate([values.ravel() for values in numeric + times]))
    if (sizes > _WIDEST).any() or ((sizes > 0) & (sizes < 1 / _WIDEST)).any():
        yield "it holds a number too large or too small to be a measurement"
