"""The list of readers. Each reader recognises its own format by content."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Protocol, cast

from layerbook.model.checks import first_fault, is_valid_fact
from layerbook.model.errors import TraceError
from layerbook.model.reading import Reading
from layerbook.model.run import Run
from layerbook.readers.cleaning import clean_names
from layerbook.readers.net_memory import separate_net_memory
from layerbook.readers.source import Source


class Reader(Protocol):
    def recognise(self, source: Source) -> bool: ...
    def read(self, source: Source) -> Reading | Run: ...


# The first reader to recognise a file reads it. Readers of binary formats go before `refusals`, which takes any
# other binary file, so that those after it can rely on text. So does `dialects`, which spares a trace the guess at its
# encoding. Those from `tensorrt` on search the whole text, which must then be of a table's size.
READERS = (
    "native.sqlite",
    "native.xplane",
    "events.dialects",
    "refusals",
    "export",
    "mlmodelscope",
    "native.rocprof_csv",
    "tensorrt",
    "ncu",
    "nsys",
    "tflite",
    "openvino",
    "pytorch_table",
    "table",
)


@cache
def _reader(name: str) -> Reader:
    """Imported only once a file comes as far as to it, so that a trace does not wait for the readers of tables."""
    return cast(Reader, import_module(f"layerbook.readers.{name}"))


def read(source: Source) -> Reading:
    found = next(reader for reader in map(_reader, READERS) if reader.recognise(source)).read(source)
    reading = [found] if isinstance(found, Run) else found
    for part in reading:
        clean_names(part)
        if isinstance(part, Run):
            separate_net_memory(part)
        part.facts = {name: fact for name, fact in part.facts.items() if is_valid_fact(name, fact)}
        if fault := first_fault(part):
            raise TraceError(f"{fault}; record it again")
    return reading
