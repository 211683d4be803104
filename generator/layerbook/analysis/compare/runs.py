"""Compares two runs: matches their layers, has each judged, and gives the verdict."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.compare import statistics
from layerbook.analysis.compare.align import Pairs, align
from layerbook.analysis.compare.relief import relief_of
from layerbook.analysis.compare.result import WORST_FIRST, Comparison, LayerChange, Status
from layerbook.analysis.compare.verdict import outside_growth_us, verdict_of
from layerbook.analysis.totals import totals_of, typical_times
from layerbook.model.arrays import Floats
from layerbook.model.configuration import Configuration
from layerbook.model.facts import FACTS, is_named_device
from layerbook.model.families import FAMILIES
from layerbook.model.notes import DISTORTING, PROBLEMS, Code
from layerbook.model.run import Run
from layerbook.model.time_kind import TimeKind

_LEAST_IN_COMMON = 0.3  # of the time of the run that has more in common, and of the smaller run's layers
_NEARLY_ALL = 0.8  # of the base's layers: with so many matched, their share of the time does not matter
_STATUS: dict[int, Status] = {1: "slower", -1: "faster", 0: "same"}
_BY_FAMILY = "The runs have too little in common to match their layers, so only families are compared."
_NO_NOISE = "With under three samples of each layer there is no estimate of the noise, so margins are wider."


class _Layer(NamedTuple):
    """One side of a change. Its fields are columns."""

    name: str
    type: str | None
    family: str
    duration_us: float | None
    host_us: float | None
    number: int  # the column `index`, which a tuple cannot have as a field


def compare(base: Run, new: Run, max_total_pct: float | None = None) -> Comparison:
    """Each kind of step is held against its namesake, and the worst result stands for the run."""
    old_kinds, new_kinds = ({one.kind: one for one in (run, *run.other_kinds)} for run in (base, new))
    pairs = [(old_kinds[kind], run) for kind, run in new_kinds.items() if kind in old_kinds] or [(base, new)]
    results = [_compare_kinds(old, now, max_total_pct) for old, now in pairs]
    worst = min(results, key=lambda result: WORST_FIRST.index(result.verdict))
    if len(old_kinds) > 1 or len(new_kinds) > 1:
        worst.cautions.append(_which_kinds(worst, results, [*old_kinds, *new_kinds]))
    return worst


def _which_kinds(shown: Comparison, results: list[Comparison], kinds: list[str]) -> str:
    against = "" if shown.base.kind == shown.new.kind else f", against the base's {shown.base.kind}"
    sentences = [f"These figures are for steps of the kind {shown.new.kind}{against}."]
    sentences += [f"The kind {other.new.kind} is {other.verdict}." for other in results if other is not shown]
    compared = {run.kind for result in results for run in (result.base, result.new)}
    sentences += [
        f"Only one run has the kind {kind}, which was not compared." for kind in kinds if kind not in compared
    ]
    return " ".join(sentences)


def _compare_kinds(base: Run, new: Run, max_total_pct: float | None) -> Comparison:
    result = _with_totals(base, new)
    # A step's layers cannot be matched with a capture's, nor operators with kernels.
    pairs = align(base, new) if (base.basis, base.rows) == (new.basis, new.rows) else []
    if pairs and _has_enough_in_common(base, new, pairs):
        _judge_layers(result, pairs)
    else:
        result.cautions.append(_BY_FAMILY)
    result.verdict = verdict_of(result)
    if max_total_pct is not None and (result.total_ratio or 0) > 1 + max_total_pct / 100 + 1e-12:
        result.verdict, result.exceeded_pct = "regressed", max_total_pct
    return result


def _with_totals(base: Run, new: Run) -> Comparison:
    """Wall times are compared only where both runs have one."""
    before, after = totals_of(base), totals_of(new)
    has_wall_time = bool(before.step_us and after.step_us)
    return Comparison(
        base=base,
        new=new,
        verdict="unchanged",
        time_kind=TimeKind.of(base.basis, has_wall_time=has_wall_time),
        base_us=before.time_us if has_wall_time else before.duration_us,
        new_us=after.time_us if has_wall_time else after.duration_us,
        common_shift=None,
        layers=[],
        outside_growth_us=None,
        cautions=_cautions(base, new),
    )


def _has_enough_in_common(base: Run, new: Run, pairs: Pairs) -> bool:
    def share_of_time(run: Run, matched: list[int]) -> float:
        return float(typical_times(run)[matched].sum() / (typical_times(run).sum() or 1))

    share = max(share_of_time(base, [old for old, _ in pairs]), share_of_time(new, [now for _, now in pairs]))
    enough_time = share >= _LEAST_IN_COMMON or len(pairs) >= _NEARLY_ALL * base.size
    return enough_time and len(pairs) >= _LEAST_IN_COMMON * min(base.size, new.size)


def _judge_layers(result: Comparison, pairs: Pairs) -> None:
    base, new = result.base, result.new
    in_base, in_new = np.array(pairs).T
    families = np.array([FAMILIES.index(family) for family in new.values("family")])[in_new]

    def judged(key: str) -> statistics.Judgement:
        return statistics.judge(_samples(base, key)[in_base], _samples(new, key)[in_new], families)

    by_time = judged("duration_us")
    by_host_time = judged("host_us") if base.has("host_us") and new.has("host_us") else None
    result.common_shift = by_time.shift
    result.host_shift = by_host_time.shift if by_host_time else None
    result.layers = _changes(base, new, pairs, by_time, by_host_time or by_time)
    result.relief = relief_of(base, new)
    result.outside_growth_us = outside_growth_us(base, new, by_time.shift)
    if min(_samples(run, "duration_us").shape[1] for run in (base, new)) < statistics.LEAST_STEPS:
        result.cautions.append(_NO_NOISE)


def _samples(run: Run, key: str) -> Floats:
    """Layers by steps. A table has one sample of each layer."""
    return np.nan_to_num(run.samples[key] if key in run.samples else run.numbers(key)[:, None])


def _changes(
    base: Run, new: Run, pairs: Pairs, by_time: statistics.Judgement, by_host_time: statistics.Judgement
) -> list[LayerChange]:
    """Every layer of both runs, the largest change first."""
    old_layers, new_layers = _layers(base), _layers(new)
    changes = []
    directions = zip(pairs, by_time.direction.tolist(), by_host_time.direction.tolist(), strict=True)
    for (in_base, in_new), own_direction, host_direction in directions:
        old, now = old_layers[in_base], new_layers[in_new]
        if old.duration_us is None or now.duration_us is None:
            direction = 0
        elif 1 in (own_direction, host_direction):  # slower by either time outweighs faster by the other
            direction = 1
        else:
            direction = own_direction or host_direction
        on_host = direction != 0 and direction != own_direction
        changes.append(_change(now, _STATUS[direction], old, now, on_host=on_host))
    matched_old, matched_new = {old for old, _ in pairs}, {now for _, now in pairs}
    changes += [_change(old, "removed", old, None) for place, old in enumerate(old_layers) if place not in matched_old]
    changes += [_change(now, "added", None, now) for place, now in enumerate(new_layers) if place not in matched_new]
    return sorted(changes, key=lambda layer: -abs(layer.judged_times.change_us))


def _layers(run: Run) -> list[_Layer]:
    keys = ("index" if field == "number" else field for field in _Layer._fields)
    return [_Layer(*row) for row in zip(*map(run.values, keys), strict=True)]


def _change(
    named: _Layer, status: Status, old: _Layer | None, now: _Layer | None, *, on_host: bool = False
) -> LayerChange:
    return LayerChange(
        name=named.name,
        status=status,
        type=named.type,
        family=named.family,
        base_us=old.duration_us if old else None,
        new_us=now.duration_us if now else None,
        base_index=old.number if old else None,
        new_index=now.number if now else None,
        base_host_us=old.host_us if old else None,
        new_host_us=now.host_us if now else None,
        on_host=on_host,
    )


def _cautions(base: Run, new: Run) -> list[str]:
    before, after = Configuration.of(base.facts), Configuration.of(new.facts)
    cautions = [
        f"{FACTS[name].label} differs: {value or 'unknown'} against {after.conditions[name] or 'unknown'}."
        for name, value in before.conditions.items()
        if value != after.conditions[name]
    ]
    if before.device == after.device and not is_named_device(before.device):
        cautions.append("The runs do not name their device, so it may differ.")
    if base.basis != new.basis:
        cautions.append(
            "The basis differs: one run gives a step, the other a whole capture, so times cannot be compared."
        )
    if base.has("gpu_us") != new.has("gpu_us"):
        cautions.append("Only one of the runs has GPU time.")
    return cautions + [
        f"{run.path}: {text}"
        for run in (base, new)
        for text in run.noted({*PROBLEMS, *DISTORTING, Code.STANDS_FOR_JOB})
    ]
