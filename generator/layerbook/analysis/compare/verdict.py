"""From what stands out to a verdict."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.compare import statistics
from layerbook.analysis.compare.result import Comparison, Status, Verdict
from layerbook.model.run import Run

STEADY = 0.03  # a total or a shift that moves by less has not moved
_COSTLY = 0.02  # of the sum of layers, for added and removed ones
_OUTSIDE_FACTOR = 1.5
_OUTSIDE_SHARE = 0.10  # of the step


def verdict_of(result: Comparison) -> Verdict:
    # Loading ahead makes the model share its cores, so some layers may pay a little for a large saving.
    lost_us = sum(layer.judged_times.change_us for layer in result.having("slower", "added"))
    if result.relief and lost_us < result.relief.saved_us / 2:
        return "improved"
    shifts = [shift for shift in (result.common_shift, result.host_shift) if shift is not None]
    judged = [_worse_and_better(result, shift, on_host=bool(place)) for place, shift in enumerate(shifts)]
    if result.outside_growth_us or any(worse for worse, _ in judged):
        return "regressed"
    growth, margin = result.new_us - result.base_us, STEADY * result.base_us
    if any(better for _, better in judged) and growth <= margin:
        return "improved"
    moved = result.base.basis != result.new.basis or abs(growth) > margin or any(abs(s - 1) > STEADY for s in shifts)
    return "shifted" if moved else "unchanged"


def _worse_and_better(result: Comparison, shift: float, *, on_host: bool) -> tuple[bool, bool]:
    excess: dict[Status, float] = dict.fromkeys(("slower", "faster", "same", "added", "removed"), 0.0)
    whole = 0.0
    for layer in result.layers:
        before, after = (layer.base_host_us, layer.new_host_us) if on_host else (layer.base_us, layer.new_us)
        if layer.status in ("added", "removed") or (before is not None and after is not None):
            excess[layer.status] += (after or 0) - shift * (before or 0)
            whole += shift * (before or 0)
    costly, grown, net_added = _COSTLY * whole, sum(excess.values()), excess["added"] + excess["removed"]
    # A layer that swallows its neighbours gets slower itself. That is no regression while they pay for it.
    paid_for = excess["removed"] < 0 and excess["slower"] + net_added <= 0
    has_slower = any(layer.status == "slower" and layer.on_host == on_host for layer in result.layers)
    worse = (has_slower and not paid_for) or (net_added > costly and grown > max(costly, net_added / 2))
    better = bool(result.having("faster")) or (net_added + excess["slower"] < -costly and grown < -costly / 2)
    return worse, better


def outside_growth_us(base: Run, new: Run, shift: float) -> float | None:
    """By how much the time between layers grew, if it stands out in typical and in fast steps, as a layer's must."""
    before, after = ([s.outside_us for s in run.steps_of_kind if s.outside_us is not None] for run in (base, new))
    if min(len(before), len(after)) < statistics.LEAST_STEPS or not base.step_us:
        return None
    expected, found = np.percentile(before, [10, 50]) * max(1, shift), np.percentile(after, [10, 50])
    stands_out = (found > _OUTSIDE_FACTOR * expected) & (found - expected > _OUTSIDE_SHARE * base.step_us)
    return float(np.median(after) - np.median(before)) if stands_out.all() else None
