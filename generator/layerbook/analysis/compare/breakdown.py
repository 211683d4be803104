"""A comparison's change, split up in ways that each add up to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from layerbook.analysis.compare.result import Comparison
from layerbook.analysis.scopes import top_modules
from layerbook.analysis.totals import times
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.notes import Code
from layerbook.model.parts import Part
from layerbook.model.time_kind import TimeKind
from layerbook.model.units import counted

_OWN_BARS = 10
_VISIBLE = 0.01  # of the whole change, for a bar of its own
_ROUNDING_US = 1e-3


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
    return _grouped(*(zip(run.values("family"), times(run).tolist(), strict=True) for run in (result.base, result.new)))


def by_module(result: Comparison) -> list[GroupChange]:
    """A matched layer counts in its new module on both sides, so that a renamed module stays one."""
    old, new = (dict(zip(run.values("index"), top_modules(run), strict=True)) for run in (result.base, result.new))
    renamed = {one.base_index: new[one.new_index] for one in result.layers if one.new_index is not None}
    before = (
        (renamed.get(index, module), time)
        for (index, module), time in zip(old.items(), times(result.base).tolist(), strict=True)
    )
    groups = _grouped(before, zip(new.values(), times(result.new).tolist(), strict=True))
    return groups if len(groups) > 1 and result.layers else []


def by_part(result: Comparison) -> list[GroupChange]:
    """The budgets of the two steps. Empty unless both runs have one, and it is of the time that is compared."""
    budgets = [[(part.label, time) for part, time in budget.items()] for budget in result.budgets]
    return _grouped(*budgets) if len(budgets) == 2 and result.total_ratio is not None else []


def by_kernel(result: Comparison) -> list[GroupChange]:
    sides = [
        [(short_kernel_name(part.name), part.duration_us) for part in run.layer_kernels]
        for run in (result.base, result.new)
    ]
    return _grouped(*sides) if all(sides) and result.layers else []


def waterfall(result: Comparison) -> list[Bar]:
    """From the base's time to the new run's: the layers, then the parts of the budget that lie outside them."""
    if result.total_ratio is None:
        return []
    bars = (
        _layer_bars(result)
        if result.layers
        else [Bar(one.label, one.change_us, one.label) for one in by_family(result)]
    )
    parts = by_part(result)
    of_layers = (Part.COMPUTE, Part.COPIES, Part.COMMUNICATION) if result.new.has("host_us") else (Part.COMPUTE,)
    outside = [one for one in parts if one.change_us and one.label not in {part.label for part in of_layers}]
    bars += [Bar(one.label.lower() if one.label != "Python" else one.label, one.change_us) for one in outside]
    rest_us = result.new_us - result.base_us - sum(bar.change_us for bar in bars)
    if result.time_kind != TimeKind.LAYERS and (not parts or abs(rest_us) > _ROUNDING_US):
        bars.append(Bar("overlap" if parts else "outside layers, less overlap", rest_us))
    return bars


def _layer_bars(result: Comparison) -> list[Bar]:
    """Of means, which add up. The layers that stand out come first; any other's change may be a disturbance."""
    old, new = (dict(zip(run.values("index"), times(run).tolist(), strict=True)) for run in (result.base, result.new))
    is_folded = any(run.noted({Code.FOLDED_LAYERS}) for run in (result.base, result.new))
    marks = {"added": " (added)", "removed": " (removed)"}
    changes = [
        (one, one.change_us if is_folded else new.get(one.new_index, 0) - old.get(one.base_index, 0))
        for one in result.layers
    ]
    ranked = sorted((entry for entry in changes if entry[1]), key=lambda entry: -abs(entry[1]))
    visible = [entry for entry in ranked if abs(entry[1]) >= _VISIBLE * abs(result.new_us - result.base_us)]
    own = ([entry for entry in visible if entry[0].status != "same"] or visible)[:_OWN_BARS]
    bars = [Bar(one.name + marks.get(one.status, ""), change_us, one.family) for one, change_us in own]
    shown = {id(one) for one, _ in own}
    for status in ("slower", "faster", "added", "removed", "same"):
        if rest := [change_us for one, change_us in ranked if one.status == status and id(one) not in shown]:
            noun = (
                f"other {result.new.rows}" if status == "same" else f"{'more ' * bool(own)}{status} {result.new.rows}"
            )
            bars.append(Bar(counted(len(rest), noun), sum(rest)))
    return bars
