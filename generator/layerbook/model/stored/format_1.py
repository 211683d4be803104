"""Brings a run of export format 1 up to date. That format kept one table of medians, and no trace."""

from __future__ import annotations

from layerbook.model.columns import COLUMNS
from layerbook.model.notes import Code, Note
from layerbook.model.run import Run

# The formats that had a trace to keep. The others are tables, of which format 1 lost nothing.
_EVENT_FORMATS = ("pytorch", "onnxruntime", "xprof", "tensorflow1", "mxnet", "chrome")
_WHAT_IS_MISSING = (
    "This export has format 1, which keeps layers but not when things happened. Export the trace again to get the "
    "step's budget, predictions, the picture of a step, memory at the peak, and each kind of step with its own layers."
)


def migrated(run: Run) -> Run:
    samples = run.samples.get("duration_us")
    if samples is not None and samples.ndim == 2 and samples.size:  # it did keep each layer's time in each step
        columns = run.columns | {"mean_us": samples.mean(axis=1)}
        run.columns = {key: columns[key] for key in COLUMNS if key in columns} | columns
    if run.format in _EVENT_FORMATS:
        run.notes.append(Note(Code.OLD_EXPORT, _WHAT_IS_MISSING))
    return run
