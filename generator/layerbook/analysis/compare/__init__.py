"""What changed between two runs, and whether that is a regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct

from layerbook.analysis.compare import statistics
from layerbook.analysis.compare.align import Pairs, align
from layerbook.analysis.totals import times, totals_of
from layerbook.model.facts import FACTS, is_named_device
from layerbook.model.families import FAMILIES
from layerbook.model.run import Floats, Run

Verdict = Literal["regressed", "improved", "shifted", "unchanged"]
Status = Literal["slower", "faster", "same", "added", "removed"]

_LEAST_IN_COMMON = 0.3  # of the time of the run that has more in common, and of its layers
_STEADY = 0.03
_COSTLY = 0.02  # of the sum of layers, for added and removed ones
_OUTSIDE_SHARE = 0.10
_STATUS: dict[int, Status] = {1: "slower", -1: "faster", 0: "same"}


class LayerChange(Struct):
    name: str
    status: Status
    base_us: float | None
    new_us: float | None
    type: str | None
    family: str
    base_index: int | None
    new_index: int | None
    base_host_us: float | None = None
    new_host_us: float | None = None
    on_host: bool = False  # its host time, and not its GPU time, earned it the status

    @property
    def change_us(self) -> float:
        return (self.new_us or 0) - (self.base_us or 0)

    @property
    def size_us(self) -> float:
        """How large the change is that the status speaks of."""
        return abs((self.new_host_us or 0) - (self.base_host_us or 0) if self.on_host else self.change_us)


@dataclass
class Comparison:
    base: Run
    new: Run
    verdict: Verdict
    time_kind: str
    base_us: float
    new_us: float
    common_shift: float | None
    layers: list[LayerChange]  # the largest change first; empty where the runs are compared by family only
    outside_grew: bool
    cautions: list[str]
    exceeded_pct: float | None = None  # the user's bound on the total, where the total broke it

    @property
    def total_ratio(self) -> float | None:
        return self.new_us / self.base_us if self.base_us and self.base.basis == self.new.basis else None

    def having(self, *statuses: Status) -> list[LayerChange]:
        return [layer for layer in self.layers if layer.status in statuses]


def compare(base: Run, new: Run, max_total_pct: float | None = None) -> Comparison:
    result = _compare_layers(base, new)
    if max_total_pct is not None and (result.total_ratio or 0) > 1 + max_total_pct / 100 + 1e-12:
        result.verdict, result.exceeded_pct = "regressed", max_total_pct
    return result


def _compare_layers(base: Run, new: Run) -> Comparison:
    totals = [totals_of(base), totals_of(new)]
    stepped = all(one.step_us for one in totals)
    before, after = (one.time_us if stepped else one.duration_us for one in totals)
    kind = "sum of layers" if not stepped else "step time" if base.basis == "step" else "capture"
    result = Comparison(base, new, "unchanged", kind, before, after, None, [], False, _cautions(base, new))
    pairs = align(base, new) if (base.basis, base.rows) == (new.basis, new.rows) else []
    moved = base.basis != new.basis or abs(after - before) > _STEADY * before
    if not _has_enough_in_common(base, new, pairs):
        result.cautions.append(
            "The runs have too little in common to match their layers, so only families are compared."
        )
        result.verdict = "shifted" if moved else "unchanged"
        return result
    keys = ["duration_us", *(["host_us"] if base.has("host_us") and new.has("host_us") else [])]
    left, right = np.array(pairs).T
    families = np.array([FAMILIES.index(family) for family in new.values("family")])[right]
    judged = [statistics.judge(_samples(base, key)[left], _samples(new, key)[right], families) for key in keys]
    result.common_shift = judged[0].shift
    result.layers = _changes(base, new, pairs, judged)
    result.outside_grew = _outside_grew(base, new, judged[0].shift)
    moved = moved or any(abs(one.shift - 1) > _STEADY for one in judged)
    result.verdict = _verdict(result, judged) or ("shifted" if moved else "unchanged")
    if min(_samples(run, "duration_us").shape[1] for run in (base, new)) < statistics.LEAST_STEPS:
        result.cautions.append(
            "With under three samples of each layer there is no estimate of the noise, so margins are wider."
        )
    return result


def _samples(run: Run, key: str) -> Floats:
    return np.nan_to_num(run.samples[key] if key in run.samples else run.numbers(key)[:, None])


def _has_enough_in_common(base: Run, new: Run, pairs: Pairs) -> bool:
    if not pairs:
        return False
    shares = [
        times(run)[list(side)].sum() / (times(run).sum() or 1)
        for run, side in zip((base, new), zip(*pairs, strict=True), strict=True)
    ]
    return bool(max(shares) >= _LEAST_IN_COMMON or len(pairs) >= 0.8 * base.size) and len(
        pairs
    ) >= _LEAST_IN_COMMON * min(base.size, new.size)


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
    return sorted(changes, key=lambda layer: -layer.size_us)


def _outside_grew(base: Run, new: Run, shift: float) -> bool:
    """Whether the host's time between layers stands out, in typical and in fast steps, as a layer's would."""
    before, after = (
        [step.outside_us for step in run.steady_steps if step.outside_us is not None] for run in (base, new)
    )
    if min(len(before), len(after)) < statistics.LEAST_STEPS or not base.step_us:
        return False
    expected, found = np.percentile(before, [10, 50]) * max(1, shift), np.percentile(after, [10, 50])
    return bool(
        ((found > statistics.WITH_NOISE.family * expected) & (found - expected > _OUTSIDE_SHARE * base.step_us)).all()
    )


def _verdict(result: Comparison, judged: list[statistics.Judgement]) -> Verdict | None:
    """None where nothing stands out."""
    worse = better = False
    for judgement, on_host in zip(judged, (False, True), strict=False):
        excess: dict[Status, float] = dict.fromkeys(("slower", "faster", "same", "added", "removed"), 0.0)
        whole = 0.0
        for layer in result.layers:
            before, after = (layer.base_host_us, layer.new_host_us) if on_host else (layer.base_us, layer.new_us)
            if layer.status in ("added", "removed") or (before is not None and after is not None):
                excess[layer.status] += (after or 0) - judgement.shift * (before or 0)
                whole += judgement.shift * (before or 0)
        costly, grown, net_added = _COSTLY * whole, sum(excess.values()), excess["added"] + excess["removed"]
        # A layer that swallows its neighbours gets slower itself. That is no regression while they pay for it.
        paid_for = excess["removed"] < 0 and excess["slower"] + net_added <= 0
        has_slower = any(layer.status == "slower" and layer.on_host == on_host for layer in result.layers)
        worse |= (has_slower and not paid_for) or (net_added > costly and grown > max(costly, net_added / 2))
        better |= bool(result.having("faster")) or (net_added + excess["slower"] < -costly and grown < -costly / 2)
    return "regressed" if worse or result.outside_grew else "improved" if better else None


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
