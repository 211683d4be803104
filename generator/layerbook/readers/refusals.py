"""Files that no reader takes, and what to tell their owner."""

from __future__ import annotations

import re

from layerbook.model.errors import NotATraceError, TraceError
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


def refuse_unreadable(source: Source) -> None:
    """Raise for a file that is empty, binary or a placeholder."""
    name = source.path.name.lower()
    error = TraceError if _TRACE_SUFFIX.search(name) else NotATraceError
    if not source.head.strip():
        raise error("the file is empty; the profiler may have stopped before it wrote its output")
    if source.head.startswith("version https://git-lfs"):
        raise TraceError("this is a Git LFS pointer, not the trace; run `git lfs pull`, or check out with `lfs: true`")
    for suffix, advice in _EXPORTS.items():
        if name.endswith(suffix):
            exported = any(path.name.endswith((".csv", ".json", ".json.gz")) for path in source.path.parent.iterdir()
                           if path.name.lower().startswith(name.removesuffix(suffix)))  # fmt: skip
            raise (NotATraceError if exported else TraceError)(f"this is {advice}")
    if source.is_binary:
        raise (NotATraceError if name.endswith(".tar.gz") else error)("it holds binary data, not a profiler's text")
