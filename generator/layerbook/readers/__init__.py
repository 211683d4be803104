"""From a file to a run. Each reader recognises its own format by content."""

from __future__ import annotations

from typing import Protocol

from layerbook.model.checks import first_fault, is_valid_fact
from layerbook.model.errors import TraceError
from layerbook.model.run import Run
from layerbook.readers import events, export, mlmodelscope, ncu, nsys, openvino, pytorch_table, table, tensorrt, tflite
from layerbook.readers.refusals import refuse_unreadable
from layerbook.readers.source import Source


class Reader(Protocol):
    def recognise(self, source: Source) -> bool: ...
    def read(self, source: Source) -> Run: ...


# The first reader to recognise a file reads it.
READERS: tuple[Reader, ...] = (
    events,
    export,
    mlmodelscope,
    tensorrt,
    ncu,
    nsys,
    tflite,
    openvino,
    pytorch_table,
    table,
)


def read(source: Source) -> Run:
    refuse_unreadable(source)
    run = next(reader for reader in READERS if reader.recognise(source)).read(source)
    run.facts = {name: fact for name, fact in run.facts.items() if is_valid_fact(name, fact)}
    if fault := first_fault(run):
        raise TraceError(f"{fault}; record it again")
    return run
