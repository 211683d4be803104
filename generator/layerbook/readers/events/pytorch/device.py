"""The device's side of a PyTorch trace."""

from __future__ import annotations

from typing import Any

import numpy as np

from layerbook.model.arrays import Ints
from layerbook.model.records import Geometry
from layerbook.model.shapes import as_shape
from layerbook.model.tables import UNKNOWN
from layerbook.model.trace import Work
from layerbook.readers.counts import count_in
from layerbook.readers.events.core.filling import work_of
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.kineto import OCCUPANCY
from layerbook.readers.events.pytorch import vocabulary


def recorded_work(events: Events, work_rows: Ints) -> Work:
    """As yet without launches or calls."""
    work = work_of(events, work_rows, events.where(vocabulary.is_copy)[work_rows])
    example = events.coded_by_args(work_rows, int)  # a row with the same arguments
    stated = example.map(lambda row: events.text(row, "device"))
    processes = events.coded(work_rows, lambda kind: kind.process)
    work.device = processes.unless(stated.where(bool), stated).by_first_use().codes
    work.occupancy_pct = example.map(lambda row: _occupancy(events, row))

    work.geometry = example.map(lambda row: _geometry(events.args(row)))
    sizes = example.map(lambda row: count_in(events.args(row).get("bytes")))
    work.size_bytes = sizes.numbers(lambda size: UNKNOWN if size is None else size).astype(np.int64)
    return work


def _geometry(args: dict[str, Any]) -> Geometry | None:
    found = Geometry(
        grid=as_shape(args.get("grid")) or None,
        block=as_shape(args.get("block")) or None,
        registers=count_in(args.get("registers per thread")),
        shared_bytes=count_in(args.get("shared memory")),
    )
    return found if found != Geometry() else None


def _occupancy(events: Events, row: int) -> float | None:
    value = events.number(row, OCCUPANCY)
    return value if 0 < value <= 100 else None  # Kineto writes 0 where it cannot work it out
