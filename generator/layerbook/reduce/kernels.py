"""A trace's kernels: by name for the whole file, and by layer for a step."""

from __future__ import annotations

import numpy as np

from layerbook.model.arrays import NONE, Floats, Ints, sums_by_group
from layerbook.model.layers import divide
from layerbook.model.run import Kernel, LayerKernel
from layerbook.model.trace import Work
from layerbook.reduce.lineup import Lineup


def kernel_rows(work: Work) -> list[Kernel]:
    """The longest first. Copies are no kernels."""
    names = work.name.values
    name = np.where(work.is_copy, NONE, work.name.codes)
    launches = sums_by_group(name, ~work.is_copy, len(names)).tolist()
    times_us = sums_by_group(name, (work.end - work.start) / 1000, len(names)).tolist()
    occupancies = [None if mean != mean else mean for mean in mean_occupancy(work, name, len(names)).tolist()]
    rows = [
        Kernel(names[code], int(launches[code]), times_us[code], occupancy_pct=occupancies[code])
        for code in range(len(names))
        if launches[code]
    ]
    return sorted(rows, key=lambda kernel: (-kernel.duration_us, kernel.name))


def mean_occupancy(work: Work, group: Ints, group_count: int) -> Floats:
    """Of each group of work, weighted by time."""
    occupancy, duration_us = work.occupancy_pct.numbers(lambda value: value), (work.end - work.start) / 1000
    known = np.where(np.isnan(occupancy), NONE, group)
    return divide(
        sums_by_group(known, occupancy * duration_us, group_count), sums_by_group(known, duration_us, group_count)
    )


def kernels_by_layer(work: Work, lineup: Lineup) -> list[LayerKernel]:
    """Each kernel's part in each layer, in a step."""
    kept = np.flatnonzero(lineup.layer[work.call] != NONE)
    names = work.name.values
    pairs, pair = np.unique(lineup.layer[work.call[kept]] * len(names) + work.name.codes[kept], return_inverse=True)
    cells, size = pair * lineup.step_count + lineup.step[work.call[kept]], len(pairs) * lineup.step_count
    launches, times = (
        np.median(np.bincount(cells, weights, size).reshape(-1, lineup.step_count), axis=1).tolist()
        for weights in (None, (work.end - work.start)[kept] / 1000)
    )
    return [
        LayerKernel(key // len(names), names[key % len(names)], count, time)
        for key, count, time in zip(pairs.tolist(), launches, times, strict=True)
        if count
    ]
