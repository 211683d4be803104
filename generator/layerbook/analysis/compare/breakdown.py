"""A comparison's change, split up in ways that each add up to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from layerbook.analysis.compare.result import Comparison
from layerbook.analysis.scopes import top_modules
from layerbook.analysis.totals import typical_times
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.time_kind import TimeKind
from layerbook.model.units import counted

_OWN_BARS = 10


class GroupChange(NamedTuple):
    label: str
    base_us: float
    new_us: float

    @property
    def change_us(self) -> float:
        return self.new_us - self.base_us


class Bar(NamedTuple):
    label: str
    change_us: float
    family: str = "other"


def _grouped(base: Iterable[tuple[str, float]], new: Iterable[tuple[str, float]]) -> list[GroupChange]:
    sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, entries in enumerate((base, new)):
        for label, time in entries:
            sums[label][side] += time
    groups = [GroupChange(label, *pair) for label, pair in sums.items() if any(pair)]
    return sorted(groups, key=lambda group: -abs(group.change_us))


def by_family(result: Comparison) -> list[GroupChange]:
    return _grouped(
        *(zip(run.values("family"), typical_times(run).tolist(), strict=True) for run in (result.base, result.new))
    )


def by_module(result: Comparison) -> list[GroupChange]:
    """A matched layer counts in its new module on both sides, so that a renamed module stays one."""
    old, new = (dict(zip(run.values("index"), top_modules(run), strict=True)) for run in (result.base, result.new))
    layers = [(old[one.base_index] if one.new_index is None else new[one.new_index], one) for one in result.layers]
    groups = _grouped(((m, one.base_us or 0) for m, one in layers), ((m, one.new_us or 0) for m, one in layers))
    return groups if len(groups) > 1 else []


def by_kernel(result: Comparison) -> list[GroupChange]:
    sides = [
        [(short_kernel_name(part.name), part.duration_us) for part in run.layer_kernels]
        for run in (result.base, result.new)
    ]
    return _grouped(*sides) if all(sides) and result.layers else []


def waterfall(result: Comparison) -> list[Bar]:
    """From the base's time to the new run's."""
    if result.total_ratio is None:
        return []
    if result.layers:
        ranked = sorted((one for one in result.layers if one.change_us), key=lambda one: -abs(one.change_us))
        marks = {"added": " (added)", "removed": " (removed)"}
        bars = [Bar(one.name + marks.get(one.status, ""), one.change_us, one.family) for one in ranked[:_OWN_BARS]]
        for kind in ("added", "removed", "matched"):
            rest = [one for one in ranked[_OWN_BARS:] if (one.status if one.status in marks else "matched") == kind]
            if rest:
                bars.append(
                    Bar(counted(len(rest), f"other {kind} {result.new.rows}"), sum(one.change_us for one in rest))
                )
    else:
        bars = [Bar(group.label, group.change_us, group.label) for group in by_family(result)]
    if result.time_kind != TimeKind.LAYERS:
        label = "outside layers: GPU idle, less overlap" if result.host_shift else "outside layers, less overlap"
        bars.append(Bar(label, result.new_us - result.base_us - sum(bar.change_us for bar in bars)))
    return bars
