"""Makes every name of a trace or a table fit to publish, whichever reader made it.

The names of events were cleaned as they were decoded, before a reader could join or split them. This catches the rest:
names from events' arguments, from tables, and from exports.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from layerbook.model.codes import Coded
from layerbook.model.columns import COLUMNS
from layerbook.model.facts import Fact
from layerbook.model.privacy import public_name
from layerbook.model.run import Run
from layerbook.model.tables import Table
from layerbook.model.trace import Trace

_Value = TypeVar("_Value")
# Their layers are a graph's nodes, and no annotations of a program's.
_OF_GRAPHS = ("onnxruntime", "tensorrt", "openvino", "tflite", "mlmodelscope", "table")


def clean_names(part: Trace | Run) -> None:
    names_nodes = part.format in _OF_GRAPHS
    if isinstance(part, Trace):
        _clean_trace(part, names_nodes)
    else:
        _clean_run(part, names_nodes)
    # What the user declared, in an export, was meant to be published.
    part.facts = {
        name: fact if fact.source == "declared" else Fact(_cleaned(fact.value, names_nodes=False), fact.source)
        for name, fact in part.facts.items()
    }


def _cleaned(value: _Value, *, names_nodes: bool) -> _Value:
    """A text, or a record with texts among its fields. Anything else stays as it is."""
    found: Any = value
    if type(found) is str:
        found = public_name(found, names_nodes)
    elif hasattr(found, "_fields"):
        found = type(found)(*(public_name(field, names_nodes) if type(field) is str else field for field in found))
    cleaned: _Value = found
    return cleaned


def _clean_trace(trace: Trace, names_nodes: bool) -> None:
    """Every column that holds names, so that a new one cannot be forgotten."""
    clean: Callable[[Any], Any] = partial(_cleaned, names_nodes=names_nodes)
    for table in vars(trace).values():
        if isinstance(table, Table):
            for name, column in vars(table).items():
                if isinstance(column, Coded):
                    setattr(table, name, column.map(clean))
        elif isinstance(table, list):
            table[:] = map(clean, table)


@lru_cache(maxsize=64)  # the runs of one model share most of their columns
def _cleaned_column(names: tuple[Any, ...], names_nodes: bool) -> NDArray[np.object_]:
    cleaned = {name: _cleaned(name, names_nodes=names_nodes) for name in set(names)}
    return np.array(list(map(cleaned.__getitem__, names)), dtype=object)


def _clean_run(run: Run, names_nodes: bool) -> None:
    """A table's own extra columns are its author's choice, and stay as they are."""
    clean: Callable[[Any], Any] = partial(_cleaned, names_nodes=names_nodes)
    for key, values in run.columns.items():
        if key in COLUMNS and values.dtype == object:
            run.columns[key] = _cleaned_column(tuple(values.tolist()), names_nodes).copy()
    run.operators, run.notes = list(map(clean, run.operators)), list(map(clean, run.notes))
    for kernel in run.kernel_rows + run.copy_rows:
        kernel.name = clean(kernel.name)
    for part in run.layer_kernels:
        part.name = clean(part.name)
