"""Lasting changes in a history. No two neighbours show twenty slowdowns of 1%, but the series as a whole does.

As asv does, this fits levels to the series and charges for each new one. asv's own code is internal to it, and ruptures
would bring SciPy along for these few lines.
"""

from __future__ import annotations

from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from layerbook.analysis.summary import Summary
from layerbook.model.arrays import Floats
from layerbook.model.units import human, quoted

_LEAST_RUNS = 2  # at one level, for it to have lasted
_LEAST_NOISE = 0.003
_PENALTY = 3  # for a further level, in variances times the logarithm of the series' length
_FEW_RUNS = 12  # a series this short says little of its noise, and pays twice that
_LEAST_CHANGE = 0.02
_SMALL_CHANGE, _BRIEF_LEVEL = 0.06, 6  # such steps in one direction are a drift
_EXPLAINS = 0.6  # of a change
_ALIKE = 0.5  # of its ratio: where every family moved by as much, everything did


class Shift(NamedTuple):
    before: slice  # the runs at the old level
    after: slice
    ratio: float

    @property
    def is_gradual(self) -> bool:
        return bool(self.after.start > self.before.stop)


def levels_of(logs: Floats) -> list[slice]:
    """The stretches that fit the series best by least squares, at a price for each."""
    count = len(logs)
    if count < 2 * _LEAST_RUNS:
        return [slice(0, count)]
    noise = max(_LEAST_NOISE, 1.4826 * float(np.median(np.abs(np.diff(logs)))) / np.sqrt(2))
    penalty = _PENALTY * noise**2 * np.log(count) * (1 + _FEW_RUNS / count)
    # A median of three takes out single outliers, and leaves steps as they are.
    inner = np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0)
    smooth = np.concatenate([inner[:1], inner, inner[-1:]]) - logs.mean()
    sums, squares = np.append(0, np.cumsum(smooth)), np.append(0, np.cumsum(smooth**2))

    best_cost, best_start = np.append(0, np.full(count, np.inf)), np.zeros(count + 1, np.int64)
    for stop in range(_LEAST_RUNS, count + 1):
        starts = np.arange(stop - _LEAST_RUNS + 1)
        misfit = squares[stop] - squares[starts] - (sums[stop] - sums[starts]) ** 2 / (stop - starts)
        costs = best_cost[starts] + misfit + penalty
        best_cost[stop], best_start[stop] = costs.min(), costs.argmin()
    bounds = [count]
    while bounds[-1]:
        bounds.append(int(best_start[bounds[-1]]))
    return [slice(start, stop) for start, stop in pairwise(reversed(bounds))]


def shifts_in(times_us: list[float]) -> list[Shift]:
    """The oldest first."""
    logs = np.log(np.maximum(times_us, 1e-9))

    def between(before: slice, after: slice) -> Shift:
        return Shift(before, after, float(np.exp(np.median(logs[after]) - np.median(logs[before]))))

    shifts: list[Shift] = []
    last_step = np.inf
    for before, after in pairwise(levels_of(logs)):
        step = float(np.log(between(before, after).ratio))
        is_drift = max(abs(step), abs(last_step)) < _SMALL_CHANGE and step * last_step > 0
        goes_on = is_drift and before.stop - before.start <= _BRIEF_LEVEL
        shifts.append(between(shifts.pop().before if goes_on else before, after))
        last_step = step
    return [shift for shift in shifts if abs(np.log(shift.ratio)) >= _LEAST_CHANGE]


def measured_times(runs: list[Summary]) -> list[float]:
    """A latency that all the runs inherit is no measurement."""
    is_inherited = len({run.fact("latency_us") for run in runs}) == 1 and runs[0].fact("latency_us")
    return [(run.totals.mean_step_us or run.totals.layers_us) if is_inherited else run.totals.time_us for run in runs]


def what_moved(runs: list[Summary], shift: Shift) -> str:
    """The narrowest thing that explains most of it: a layer, a part of the budget, or a family."""
    times_us = measured_times(runs)
    change_us = median(times_us[shift.after]) - median(times_us[shift.before])

    def changes(field: str) -> dict[str, tuple[float, float]]:
        before, after = ([getattr(run, field) for run in runs[level]] for level in (shift.before, shift.after))
        names = {name for times in before + after for name in times}
        return {
            name: (median(one.get(name, 0) for one in before), median(one.get(name, 0) for one in after))
            for name in sorted(names)
        }

    families = [
        (old, new) for old, new in changes("family_us").values() if old > _LEAST_CHANGE * times_us[shift.before.start]
    ]
    if len(families) > 1 and all((new / old - 1) / (shift.ratio - 1) > _ALIKE for old, new in families):
        return "every family, so it may be the machine"
    for field, words in (("layer_us", quoted), ("stall_us", str), ("family_us", str)):
        moved_us = {name: new - old for name, (old, new) in changes(field).items()}
        most = (max if change_us > 0 else min)(moved_us, key=moved_us.__getitem__, default=None)
        if most and moved_us[most] / change_us >= _EXPLAINS:
            return f"{words(most)}, {human(moved_us[most], 'change_us')}"
    return "several things, none by much"
