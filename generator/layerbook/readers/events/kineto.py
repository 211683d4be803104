"""What it takes to begin decoding a trace of the PyTorch profiler.

It stands apart from the package `pytorch`, so that a command can import it before numpy.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from layerbook.model.errors import TraceError
from layerbook.readers.events.core.event_types import event_types
from layerbook.readers.events.core.parcels import started_early
from layerbook.readers.source import Source

OCCUPANCY = "est. achieved occupancy %"
CALL_STACK = "Call stack"
OF_OPERATORS = ("Concrete Inputs", "Input type", "Input Strides", "Input Dims", "Input dims")
_OF_WORK = ("device", "stream", "registers per thread", "shared memory", "grid", "block", OCCUPANCY, "bytes")
_OF_MEMORY = ("Total Reserved", "Total Allocated", "Bytes", "Device Id", "Device Type")
_OF_COLLECTIVES = (
    "Collective name", "dtype", "In msg nelems", "Out msg nelems", "In msg size", "Out msg size", "Group size",
    "Process Group Name", "Src Rank", "Dst Rank", "Seq", "Process Group Ranks", "Process Group Description",
)  # fmt: skip
# The keys of `args` that the modules of `pytorch` read. In the order of the file, they decode quickest.
ARGUMENTS = (*OF_OPERATORS, CALL_STACK, *_OF_WORK, *_OF_MEMORY, *_OF_COLLECTIVES, "wait_on_stream", "rank")

_START = re.compile(r'\s*\{\s*"schemaVersion"')


def is_from_kineto(source: Source) -> bool:
    """As far as its start says. The profiler's older traces do not."""
    return bool(_START.match(source.json.head))


@contextmanager
def head_start(file: Path) -> Iterator[None]:
    """Has forks begin on a large trace, which the block will read. They decode while it imports."""
    with ExitStack() as helpers:
        with suppress(TraceError, OSError):  # reading it will say why
            if file.is_file() and is_from_kineto(source := Source(file)):
                helpers.enter_context(started_early(source, event_types(ARGUMENTS, float)))
        yield
