"""Makes every name of a trace or a table fit to publish, whichever reader made it.

The names of events were cleaned as they were decoded, before a reader could join or split them. This catches the rest:
names from events' arguments, from tables, and from exports.
"""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from layerbook.model.columns import COLUMNS
from layerbook.model.facts import Fact
from layerbook.model.privacy import public_name
from layerbook.model.run import Run
from layerbook.model.trace import Trace

_Value = TypeVar("_Value")


def clean_names(part: Trace | Run) -> None:
    if isinstance(part, Trace):
        _clean_trace(part)
    else:
        _clean_run(part)
    for operator in part.operators:
        operator.name = public_name(operator.name)
    part.notes = list(map(_cleaned, part.notes))
    # What the user declared, in an export, was meant to be published.
    part.facts = {
        name: fact if fact.source == "declared" else Fact(_cleaned(fact.value), fact.source)
        for name, fact in part.facts.items()
    }


def _cleaned(value: _Value) -> _Value:
    """A text, or a named tuple with texts among its fields. Anything else stays as it is."""
    found: Any = value
    if type(found) is str:
        found = public_name(found)
    elif isinstance(found, tuple):
        found = type(found)(*map(_cleaned, found))
    cleaned: _Value = found
    return cleaned


def _clean_trace(trace: Trace) -> None:
    calls, work = trace.calls, trace.work
    calls.label = calls.label.map(_cleaned)
    work.name, work.scope = work.name.map(_cleaned), work.scope.map(_cleaned)
    trace.runtime.name = trace.runtime.name.map(_cleaned)
    trace.collectives.message = trace.collectives.message.map(_cleaned)
    trace.marks = list(map(_cleaned, trace.marks))


def _clean_run(run: Run) -> None:
    """A table's own extra columns are its author's choice, and stay as they are."""
    for key, values in run.columns.items():
        if key in COLUMNS and values.dtype == object:
            run.columns[key] = np.array([text and public_name(text) for text in values.tolist()], dtype=object)
    for kernel in run.kernel_rows:
        kernel.name = public_name(kernel.name)
    for part in run.layer_kernels:
        part.name = public_name(part.name)
