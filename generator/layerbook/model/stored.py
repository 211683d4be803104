"""A run as JSON: the format of exports, and of the cache.

Users commit exports, so every version of this format must stay readable. Add optional fields freely;
for any other change, raise `VERSION` and migrate the older documents in `decode`.
"""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from layerbook.model.checks import first_fault
from layerbook.model.codes import numbered
from layerbook.model.columns import COLUMNS
from layerbook.model.errors import TraceError
from layerbook.model.facts import Facts
from layerbook.model.limits import ROWS
from layerbook.model.run import Basis, Capture, ColumnOrigin, Kernel, LayerKernel, Note, Operator, RowKind, Run, Step

VERSION = 1
MARK = "layerbook_export"

# These pass between a run and its stored form unchanged.
_PLAIN = (
    "format", "producer", "basis", "rows", "ordered", "facts", "origins", "capture", "step_us", "peak_memory_bytes",
    "stated_total_us", "notes", "steps", "operators", "kernels",
)  # fmt: skip


class _Versioned(Struct):
    layerbook_export: int


class _Stored(_Versioned):
    format: str
    producer: str
    basis: Basis
    rows: RowKind
    ordered: bool
    facts: Facts
    origins: dict[str, ColumnOrigin]
    capture: Capture
    step_us: float | None
    peak_memory_bytes: float | None
    stated_total_us: float | None
    notes: list[Note]
    steps: list[Step]
    operators: list[Operator]
    kernels: list[Kernel]
    layers: dict[str, list[float | int | str | None]]  # by column
    samples: dict[str, list[list[float | None]]]  # by column, layer and steady step
    kernel_names: list[str]
    layer_kernels: list[tuple[int, int, float, float]]  # layer's index, place in `kernel_names`, launches, time


def encode(run: Run) -> bytes:
    names, codes = numbered(part.name for part in run.layer_kernels)
    parts = [
        (part.layer, code, part.launches, part.duration_us)
        for part, code in zip(run.layer_kernels, codes.tolist(), strict=True)
    ]
    stored = _Stored(
        VERSION,
        **{name: getattr(run, name) for name in _PLAIN},
        layers={key: run.values(key) for key in run.columns},
        samples={key: matrix.tolist() for key, matrix in run.samples.items()},
        kernel_names=names,
        layer_kernels=parts,
    )
    return msgspec.json.encode(stored)


def decode(content: bytes | str) -> Run:
    """The file may have been edited, so all that later code relies on is checked here."""
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).layerbook_export) != VERSION:
            raise TraceError(f"this export has format {version}, and this Layerbook reads {VERSION}; upgrade it")
        stored = msgspec.json.decode(content, type=_Stored)
        run = Run(
            **{name: getattr(stored, name) for name in _PLAIN},
            columns={key: _column(key, values) for key, values in stored.layers.items()},
            samples={key: np.array(rows, dtype=np.float64) for key, rows in stored.samples.items()},
            layer_kernels=[
                LayerKernel(layer, stored.kernel_names[name], launches, time)
                for layer, name, launches, time in stored.layer_kernels
            ],
        )
        fault = first_fault(run)
    except (msgspec.DecodeError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        fault = str(error)
    if fault:
        raise TraceError(f"the export is damaged ({fault}); export the trace again")
    return run


def _column(key: str, values: list[Any]) -> NDArray[Any]:
    ROWS.check(len(values))
    kinds = set(map(type, values))
    numeric = COLUMNS[key].numeric if key in COLUMNS else str not in kinds
    if kinds - ({int} if key == "index" else {int, float, type(None)} if numeric else {str, type(None)}):
        raise ValueError(f"`{key}` holds a value of the wrong type")
    return np.array(values, dtype=np.int64 if key == "index" else np.float64 if numeric else object)
