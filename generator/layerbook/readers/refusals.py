"""Files that no reader takes, and what to tell their owner."""

from __future__ import annotations

import re
from typing import NoReturn

from layerbook.model.errors import NeedsExportError, NotATraceError, TraceError
from layerbook.readers.source import Source

_TRACE_SUFFIX = re.compile(r"\.(json|jsonl|csv|tsv|profile|gz)$")

# By the end of the file's name, as these containers have no one signature.
_EXPORTS = {
    ".xplane.pb": "XProf's binary format; use the `.trace.json.gz` beside it, or have JAX write one with "
    "`jax.profiler.trace(folder, create_perfetto_trace=True)`",
    ".nsys-rep": "a binary Nsight Systems report; export it with "
    "`nsys stats --report cuda_gpu_kern_sum --format csv --output . FILE`",
    ".qdrep": "a binary Nsight Systems report; export it with `nsys stats --report gpukernsum --format csv FILE`",
    ".ncu-rep": "a binary Nsight Compute report; export it with `ncu --import FILE --csv --page raw > kernels.csv`",
    ".xlsx": "an Excel workbook; save the sheet as CSV",
    ".xls": "an Excel workbook; save the sheet as CSV",
}


def recognise(source: Source) -> bool:
    return _refusal(source) is not None


def read(source: Source) -> NoReturn:
    raise _refusal(source) or TraceError("it changed while it was being read")


def _refusal(source: Source) -> TraceError | None:
    """For a file that is empty, binary or a placeholder."""
    name = source.name.lower()
    error = TraceError if _TRACE_SUFFIX.search(name) else NotATraceError
    if not source.text.head.strip():
        return error("the file is empty; the profiler may have stopped before it wrote its output")
    if source.text.head.startswith("version https://git-lfs"):
        return TraceError("this is a Git LFS pointer, not the trace; run `git lfs pull`, or check out with `lfs: true`")
    for suffix, advice in _EXPORTS.items():
        if name.endswith(suffix):
            return NeedsExportError(f"this is {advice}")
    if source.text.is_binary:
        return (NotATraceError if name.endswith(".tar.gz") else error)("it holds binary data, not a profiler's text")
    return None
