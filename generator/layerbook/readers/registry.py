"""The list of readers. Each reader recognises its own format by content."""

from __future__ import annotations

from typing import Protocol

from layerbook.model.checks import first_fault, is_valid_fact
from layerbook.model.errors import TraceError
from layerbook.model.run import Run
from layerbook.model.stored import Reading
from layerbook.readers import (
    events,
    export,
    mlmodelscope,
    ncu,
    nsys,
    openvino,
    pytorch_table,
    refusals,
    table,
    tensorrt,
    tflite,
)
from layerbook.readers.cleaning import clean_names
from layerbook.readers.native import rocprof_csv, sqlite, xplane
from layerbook.readers.source import Source


class Reader(Protocol):
    def recognise(self, source: Source) -> bool: ...
    def read(self, source: Source) -> Reading | Run: ...


# The first reader to recognise a file reads it. Readers of binary formats go before `refusals`, which takes any
# other binary file, so that those after it can rely on text.
READERS: tuple[Reader, ...] = (
    sqlite,
    xplane,
    refusals,
    events,
    export,
    mlmodelscope,
    tensorrt,
    ncu,
    nsys,
    rocprof_csv,
    tflite,
    openvino,
    pytorch_table,
    table,
)


def read(source: Source) -> Reading:
    found = next(reader for reader in READERS if reader.recognise(source)).read(source)
    reading = [found] if isinstance(found, Run) else found
    for part in reading:
        clean_names(part)
        part.facts = {name: fact for name, fact in part.facts.items() if is_valid_fact(name, fact)}
        if fault := first_fault(part):
            raise TraceError(f"{fault}; record it again")
    return reading
