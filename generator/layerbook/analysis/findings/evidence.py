"""What every rule is given, worked out once, and the words that their sentences share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layerbook.analysis.by_shape import ShapeRow, by_shape
from layerbook.analysis.graph.edits import Edit, Replace, ScaleCalls
from layerbook.analysis.peak_memory import Peak, peak_of
from layerbook.analysis.repeated_layers import RepeatedLayers, find_repeated_layers
from layerbook.analysis.roofline import Roofs, roofs_of
from layerbook.analysis.serving import Serving, serving_of
from layerbook.analysis.steps import mean_of_kind
from layerbook.analysis.timing.blockers import Blockers, blockers_of
from layerbook.analysis.timing.idling import Idling, idling_of
from layerbook.analysis.timing.timing import Timing
from layerbook.analysis.totals import Totals, times, totals_of
from layerbook.model.arrays import Floats, Mask, through
from layerbook.model.finding import Finding, Prediction
from layerbook.model.layers import divide
from layerbook.model.records import SourceLine
from layerbook.model.run import Run
from layerbook.model.units import counted, human, listed, quoted


class Remedy:
    """A cause taken away, for the replay to price."""

    def __init__(self, condition: str, *edits: Edit) -> None:
        self.condition = condition  # ends "Predicted ...": without the loader
        self.edits = edits


class Claim(NamedTuple):
    """What a rule says when it fires."""

    message: str
    positions: Iterable[int] = ()  # of the layers that it is about, the most important first
    at_stake_us: float | None = None  # stands where there can be no replay
    of_all_steps: bool = False  # that time is of the mean step of every kind, and not of the layers' own
    remedy: Remedy | None = None
    prediction: Prediction | None = None  # in its place, where the replay of a whole job has priced it
    source: SourceLine | None = None
    slices: Mask | None = None  # where it shows in the timeline, unless its layers say so


@dataclass
class Evidence:
    run: Run
    findings: list[Finding] | None = None  # of all the rules, once they have been asked
    advice: object = None  # the same of the fixes, which `fixes/plan.py` keeps here
    _of_kinds: dict[str, Evidence] = field(default_factory=dict)

    @cached_property
    def totals(self) -> Totals:
        return totals_of(self.run, self.roofs)

    @cached_property
    def times(self) -> Floats:
        return times(self.run)

    @cached_property
    def step_us(self) -> float | None:
        return mean_of_kind(self.run)

    @cached_property
    def whole_us(self) -> float:
        """What shares are of: the step, unless layers overlap and add up to more."""
        return max(self.step_us or 0, self.totals.layers_us)

    @property
    def device(self) -> str:
        """What a sentence calls it: GPU, TPU or NPU."""
        return self.run.accelerator

    @cached_property
    def names(self) -> list[str]:
        return self.run.values("name")

    @cached_property
    def types(self) -> list[str]:
        return [kind or "" for kind in self.run.values("type")]

    @cached_property
    def families(self) -> list[str]:
        return self.run.values("family")

    @cached_property
    def positions(self) -> dict[int, int]:
        """By index."""
        return {index: position for position, index in enumerate(self.run.values("index"))}

    @cached_property
    def repeated_layers(self) -> list[RepeatedLayers]:
        return find_repeated_layers(self.run)

    @cached_property
    def roofs(self) -> Roofs:
        return roofs_of(self.run)

    @cached_property
    def shapes(self) -> list[ShapeRow]:
        return by_shape(self.run, self.roofs)

    @cached_property
    def serving(self) -> Serving | None:
        return serving_of(self.run)

    @cached_property
    def timing(self) -> Timing | None:
        return Timing.of(self.run, self.run.kind if self.run.generates else None)

    @cached_property
    def idling(self) -> Idling | None:
        return idling_of(self.timing) if self.timing and self.timing.trace.has_kernels else None

    @cached_property
    def blockers(self) -> Blockers | None:
        return blockers_of(self.timing) if self.timing else None

    @cached_property
    def peak(self) -> Peak | None:
        return peak_of(self.run)

    def of_kind(self, other: Run) -> Evidence:
        """For another kind of step of the same trace. It shares all that is the whole trace's."""
        if other.kind not in self._of_kinds:
            evidence = self._of_kinds[other.kind] = Evidence(other)
            evidence.peak = self.peak
            if not other.generates:
                evidence.timing, evidence.idling = self.timing, self.idling
        return self._of_kinds[other.kind]

    def without(
        self, condition: str, positions: Iterable[int], saved_us: Iterable[float] | None = None
    ) -> Remedy | None:
        """The remedy in which some layers lose their time: all of it, or as much of each as is given."""
        if self.run.call_layer is None:
            return None
        places, factor = list(positions), np.ones(self.run.size)
        if saved_us is None:
            factor[places] = 0
        else:
            factor[places] = 1 - np.nan_to_num(divide(np.array(list(saved_us)), self.times[places])).clip(0, 1)
        return Remedy(condition, ScaleCalls(through(factor, self.run.call_layer, 1.0)))

    def without_calls(self, condition: str, positions: list[int]) -> Remedy | None:
        """The remedy in which some layers are not called at all, and so lose their launches and host time too."""
        if self.run.call_layer is None or not self.timing:
            return None
        return Remedy(condition, Replace.by_nothing(self.timing.graph, np.isin(self.run.call_layer, positions)))

    def time_of(self, positions: Iterable[int]) -> float:
        return float(self.times[list(positions)].sum())

    def by_time(self, positions: Iterable[int]) -> list[int]:
        places = np.fromiter(positions, np.int64)
        return list(places[np.argsort(-self.times[places], kind="stable")].tolist())

    def cost(self, time_us: float) -> str:
        """`4.9 ms, 41.8% of the step`."""
        return f"{human(time_us, 'us')}, {self._share(time_us)} of {self._whole}"

    def cost_of_layers(self, positions: list[int]) -> str:
        """With the share in their rows, where that differs: `4.9 ms, 8.8% of layer time and 8.4% of the step`."""
        time_us = self.time_of(positions)
        in_rows, share = human(100 * time_us / self.totals.layers_us, "pct"), self._share(time_us)
        if in_rows == share:
            return self.cost(time_us)
        return f"{human(time_us, 'us')}, {in_rows} of {self.run.rows} time and {share} of {self._whole}"

    def _share(self, time_us: float) -> str:
        return human(100 * time_us / self.whole_us, "pct")

    @property
    def _whole(self) -> str:
        return f"the {self.run.basis}" if self.whole_us == self.step_us else f"{self.run.rows} time"

    def rows(self, positions: list[int]) -> str:
        return counted(len(positions), self.run.rows)

    def named(self, position: int) -> str:
        return quoted(self.names[position])

    def main_types(self, positions: list[int]) -> str:
        """`Add and Relu`: the types that take most of these layers' time."""
        sums: dict[str, float] = {}
        for position in positions:
            kind = self.types[position] or self.families[position]
            sums[kind] = sums.get(kind, 0) + self.times[position]
        least = 0.05 * sum(sums.values())
        return listed([kind for kind in sorted(sums, key=sums.__getitem__, reverse=True) if sums[kind] >= least][:3])


def verb(subjects: int, plural: str) -> str:
    """`take` or `takes`."""
    return plural if subjects != 1 else f"{plural}s"
