"""Every layer of two runs, with its times and its status."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.compare.layers import Judged, Matched
from layerbook.analysis.compare.result import LayerChange, Status
from layerbook.analysis.compare.rows import Rows
from layerbook.analysis.compare.work import inputs_of


class _Layer(NamedTuple):
    name: str
    type: str | None
    family: str
    number: int  # its index
    time_us: float | None
    host_us: float | None
    shapes: str | None


def layer_changes(matched: Matched, own: Judged, host: Judged | None) -> list[LayerChange]:
    """The largest change first. `host` is given where the host's time shows in the step."""
    old, new = _layers(matched.base.rows), _layers(matched.new.rows)
    by_own_time = own.layers.excess_us
    by_host_time = host.layers.excess_us if host else np.zeros(len(by_own_time))
    changes = []
    for in_base, in_new, own_us, host_us in zip(
        matched.in_base, matched.in_new, by_own_time, by_host_time, strict=True
    ):
        on_host = bool(abs(host_us) > abs(own_us))
        excess_us = host_us if on_host else own_us
        status: Status = "slower" if excess_us > 0 else "faster" if excess_us < 0 else "same"
        changes.append(_change(new[in_new], status, old[in_base], new[in_new], on_host=on_host))
    changes += [_change(old[row], "removed", old[row], None) for row in matched.removed]
    changes += [_change(new[row], "added", None, new[row]) for row in matched.added]
    return sorted(changes, key=lambda layer: -abs(layer.judged_times.change_us))


def _layers(rows: Rows) -> list[_Layer]:
    texts = map(rows.values, ("name", "type", "family", "index"))
    times = ([None if time != time else time for time in rows.sums(key).tolist()] for key in ("duration_us", "host_us"))
    shapes = (inputs_of(rows, row) for row in range(rows.size))
    return [_Layer(*row) for row in zip(*texts, *times, shapes, strict=True)]


def _change(
    named: _Layer, status: Status, old: _Layer | None, now: _Layer | None, *, on_host: bool = False
) -> LayerChange:
    shapes = (old.shapes, now.shapes) if old and now and old.shapes != now.shapes else (None, None)
    return LayerChange(
        name=named.name,
        status=status,
        type=named.type,
        family=named.family,
        base_us=old.time_us if old else None,
        new_us=now.time_us if now else None,
        base_index=old.number if old else None,
        new_index=now.number if now else None,
        base_host_us=old.host_us if old else None,
        new_host_us=now.host_us if now else None,
        on_host=on_host,
        base_shapes=shapes[0],
        new_shapes=shapes[1],
    )
