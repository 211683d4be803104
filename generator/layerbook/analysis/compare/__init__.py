"""What changed between two runs, and whether that is a regression."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.compare import statistics
from layerbook.analysis.compare.align import Pairs, align
from layerbook.analysis.compare.result import Comparison, LayerChange, Status
from layerbook.analysis.compare.verdict import outside_growth_us, verdict_of
from layerbook.analysis.totals import times, totals_of
from layerbook.model.facts import FACTS, is_named_device
from layerbook.model.families import FAMILIES
from layerbook.model.run import Floats, Run

_LEAST_IN_COMMON = 0.3  # of the time of the run that has more in common, and of the smaller run's layers
_STATUS: dict[int, Status] = {1: "slower", -1: "faster", 0: "same"}
_BY_FAMILY = "The runs have too little in common to match their layers, so only families are compared."
_NO_NOISE = "With under three samples of each layer there is no estimate of the noise, so margins are wider."


def compare(base: Run, new: Run, max_total_pct: float | None = None) -> Comparison:
    totals = [totals_of(base), totals_of(new)]
    stepped = all(one.step_us for one in totals)
    before, after = (one.time_us if stepped else one.duration_us for one in totals)
    kind = "sum of layers" if not stepped else "step time" if base.basis == "step" else "capture"
    result = Comparison(base, new, "unchanged", kind, before, after, None, [], None, _cautions(base, new))
    pairs = align(base, new) if (base.basis, base.rows) == (new.basis, new.rows) else []
    if pairs and _has_enough_in_common(base, new, pairs):
        _judge_layers(result, pairs)
    else:
        result.cautions.append(_BY_FAMILY)
    result.verdict = verdict_of(result)
    if max_total_pct is not None and (result.total_ratio or 0) > 1 + max_total_pct / 100 + 1e-12:
        result.verdict, result.exceeded_pct = "regressed", max_total_pct
    return result


def _judge_layers(result: Comparison, pairs: Pairs) -> None:
    base, new = result.base, result.new
    keys = ["duration_us", *(["host_us"] if base.has("host_us") and new.has("host_us") else [])]
    left, right = np.array(pairs).T
    families = np.array([FAMILIES.index(family) for family in new.values("family")])[right]
    judged = [statistics.judge(_samples(base, key)[left], _samples(new, key)[right], families) for key in keys]
    result.common_shift, result.host_shift = judged[0].shift, judged[1].shift if judged[1:] else None
    result.layers = _changes(base, new, pairs, judged)
    result.outside_growth_us = outside_growth_us(base, new, judged[0].shift)
    if min(_samples(run, "duration_us").shape[1] for run in (base, new)) < statistics.LEAST_STEPS:
        result.cautions.append(_NO_NOISE)


def _samples(run: Run, key: str) -> Floats:
    return np.nan_to_num(run.samples[key] if key in run.samples else run.numbers(key)[:, None])


def _has_enough_in_common(base: Run, new: Run, pairs: Pairs) -> bool:
    sides = zip((base, new), np.array(pairs).T, strict=True)
    share = max(float(times(run)[matched].sum() / (times(run).sum() or 1)) for run, matched in sides)
    enough_time = share >= _LEAST_IN_COMMON or len(pairs) >= 0.8 * base.size
    return enough_time and len(pairs) >= _LEAST_IN_COMMON * min(base.size, new.size)


def _changes(base: Run, new: Run, pairs: Pairs, judged: list[statistics.Judgement]) -> list[LayerChange]:
    keys = ("name", "type", "family", "index", "duration_us", "host_us")
    old_rows, new_rows = (list(zip(*map(run.values, keys), strict=True)) for run in (base, new))
    absent = (None,) * len(keys)

    def change(i: int | None, j: int | None, status: Status, *, on_host: bool = False) -> LayerChange:
        old, now = absent if i is None else old_rows[i], absent if j is None else new_rows[j]
        name, kind, family = (old if j is None else now)[:3]
        return LayerChange(
            str(name), status, old[4], now[4], kind, str(family), old[3], now[3], old[5], now[5], on_host
        )

    changes = []
    for (i, j), own, host in zip(pairs, judged[0].direction.tolist(), judged[-1].direction.tolist(), strict=True):
        known = old_rows[i][4] is not None and new_rows[j][4] is not None
        direction = (1 if 1 in (own, host) else own or host) * known
        changes.append(change(i, j, _STATUS[direction], on_host=bool(direction) and direction != own))
    changes += [change(i, None, "removed") for i in sorted(set(range(len(old_rows))) - {i for i, _ in pairs})]
    changes += [change(None, j, "added") for j in sorted(set(range(len(new_rows))) - {j for _, j in pairs})]
    return sorted(changes, key=lambda layer: -abs(layer.judged_times[2]))


def _cautions(base: Run, new: Run) -> list[str]:
    cautions = [
        f"{FACTS[name].label} differs: {base.fact(name) or 'unknown'} against {new.fact(name) or 'unknown'}."
        for name in ("device", "batch_size", "precision", "framework")
        if base.fact(name) != new.fact(name)
    ]
    if base.fact("device") == new.fact("device") and not is_named_device(base.fact("device")):
        cautions.append("The runs do not name their device, so it may differ.")
    if base.basis != new.basis:
        cautions.append(
            "The basis differs: one run gives a step, the other a whole capture, so times cannot be compared."
        )
    if base.has("gpu_us") != new.has("gpu_us"):
        cautions.append("Only one of the runs has GPU time.")
    return cautions + [
        f"{run.path}: {note.text}" for run in (base, new) for note in run.notes if note.kind in ("warning", "doubt")
    ]
