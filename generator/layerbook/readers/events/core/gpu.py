"""The GPU's side of a run: its kernels, and how busy it was."""

from __future__ import annotations

from collections import Counter

import numpy as np

from layerbook.model.codes import numbered
from layerbook.model.kernel_names import kernel_family, short_kernel_name
from layerbook.model.layers import divide
from layerbook.model.run import Floats, Ints, Kernel, Mask, Note, Step
from layerbook.readers.events.core.coverage import covered_us
from layerbook.readers.events.core.timeline import Calls, Label, Work

NO_OPERATOR = "(no operator)"


def adopt_orphans(calls: Calls, work: Work) -> None:
    """Give each piece of work that no operator launched a call of its own, so that its time stays visible."""
    orphans = np.flatnonzero(work.call < 0)
    names = [work.names[orphan] for orphan in orphans.tolist()]
    labels = {
        name: Label(short_kernel_name(name), short_kernel_name(name), NO_OPERATOR, family=kernel_family(name))
        for name in set(names)
    }
    work.call[orphans] = calls.extend([labels[name] for name in names], work.launch[orphans])


def kernel_table(work: Work) -> list[Kernel]:
    names, codes = numbered(work.names)
    kernels = ~work.is_copy
    codes, durations = codes[kernels], (work.end - work.start)[kernels] / 1000
    launches, times = np.bincount(codes, minlength=len(names)), np.bincount(codes, durations, len(names))
    occupancies = [None] * len(names)
    if work.occupancy_pct is not None:
        means = weighted_means(codes, work.occupancy_pct[kernels], durations, len(names))
        occupancies = [None if mean != mean else mean for mean in means.tolist()]
    table = [
        Kernel(name, int(launches[code]), float(times[code]), occupancy_pct=occupancies[code])
        for code, name in enumerate(names)
        if launches[code]
    ]
    return sorted(table, key=lambda kernel: (-kernel.duration_us, kernel.name))


def weighted_means(codes: Ints, values: Floats, weights: Floats, size: int) -> Floats:
    known = ~np.isnan(values)
    above, below = (np.bincount(codes[known], part[known], size) for part in (values * weights, weights))
    return divide(above, below)


def add_activity(steps: list[Step], work: Work, begin: Ints, finish: Ints) -> list[Note]:
    """Fill in each step's busy and idle time. Streams overlap, so each is a union of spans, not a sum."""
    loads: Counter[str] = Counter()
    for device, duration in zip(work.device, (work.end - work.start).tolist(), strict=True):
        loads[device] += duration
    own = np.array(work.device, dtype=object) == loads.most_common(1)[0][0]
    names, codes = numbered(work.names)
    talks = np.array([kernel_family(name) == "communication" for name in names])[codes]

    def covered(chosen: Mask) -> list[float]:
        return covered_us(work.start[own & chosen], work.end[own & chosen], begin, finish)

    times = zip(steps, covered(own), covered(work.is_copy), covered(talks), covered(~talks), strict=True)
    for step, busy, copying, talking, working in times:
        step.gpu_busy_us, step.gpu_idle_us = busy, max(0.0, round(step.step_us - busy, 3))
        step.copy_us, step.comm_us, step.exposed_comm_us = copying, talking, round(busy - working, 3)
    several = Note(f"{len(loads)} GPUs did work. Layers add up all of it; busy and idle time are the busiest GPU's.")
    return [several] if len(loads) > 1 else []
