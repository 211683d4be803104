"""The waits that Kineto describes under `enable_cuda_sync_events`, each in an event beside its runtime call."""

from __future__ import annotations

from itertools import count

import numpy as np

from layerbook.model.arrays import NONE, Ints, last_place_of
from layerbook.model.trace import RuntimeCalls, Waits
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.ranges.runtime import waiting_calls, waits_of


def recorded_waits(events: Events, runtime: RuntimeCalls, ids: Ints) -> Waits:
    """`ids` are the correlation ids of the runtime calls."""
    rows = events.spans(vocabulary.is_wait)
    call = waiting_calls(runtime, ids, events.correlation[rows])
    rows, streams = rows[call != NONE], _StreamNumbers(events)
    return waits_of(
        runtime,
        call[call != NONE],
        stream=streams.named_by(rows, "stream"),
        event_stream=streams.named_by(rows, "wait_on_stream"),
        record=last_place_of(events.awaited[rows], ids),
    )


class _StreamNumbers:
    """From CUDA's ids to tracks. A stream that ran no work can still pass a wait on, and so gets a number too."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._numbers = {(kind.pid, kind.tid): kind.track for kind in events.kinds}
        self._unused = count(max(self._numbers.values(), default=0) + 1)

    def named_by(self, rows: Ints, argument: str) -> Ints:
        events = self._events
        named = zip(
            rows.tolist(), events.coded_by_args(rows, lambda row: events.text(row, argument)).tolist(), strict=True
        )
        return np.array([self._number(events.of(row).pid, stream) for row, stream in named], np.int64)

    def _number(self, device: str, stream: str) -> int:
        if not stream.isdecimal():  # such as -1
            return NONE
        if (device, stream) not in self._numbers:
            self._numbers[device, stream] = next(self._unused)
        return self._numbers[device, stream]
