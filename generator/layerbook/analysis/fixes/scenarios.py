"""Predicts a step under any mix of changes: another device, precision or batch, fixes, and plain factors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from layerbook.analysis.costs import Estimate, Forecast, Target
from layerbook.analysis.devices import Device, all_devices, device_named
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.catalogue import BY_KERNELS_ALONE, FIXES, fix_named
from layerbook.analysis.fixes.fix import Case, Fix, NotApplicableError, Proposal, Setting, require
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import AddLaunches, Edit, ScalePart, ScaleWholeHost, ScaleWork, edited
from layerbook.analysis.graph.graph import Graph
from layerbook.analysis.timing.scales import Scale, edits_of, lacking_for
from layerbook.analysis.timing.timing import Timing
from layerbook.model.parts import Part

# How much the same work may differ in the next recording. These are allowances, and were not measured: a changed
# program takes other paths through Python and the allocator, and a GPU's clock follows its load and its heat.
_HOST_DRIFT = 1.15
_DEVICE_DRIFT = 1.05


class Scenario(NamedTuple):
    target: Target = Target()
    fixes: frozenset[Fix] = frozenset()
    scales: tuple[Scale, ...] = ()

    def with_fixes(self, *fixes: Fix) -> Scenario:
        return self._replace(fixes=self.fixes | set(fixes))

    @property
    def changes(self) -> list[str]:
        """In words, which tell any two scenarios apart."""
        device, precision, batch, _ = self.target
        words = [device and _with_size(device), precision, batch and f"batch {batch:,}"]
        fixes = [fix.name for fix in FIXES if fix in self.fixes]
        return [*(word for word in words if isinstance(word, str)), *fixes, *map(str, self.scales)]


def _with_size(device: Device) -> str:
    """Of a card that is sold in several sizes, the user may have named one."""
    return device.name if device in all_devices() else f"{device.name} of {device.memory_gb[0]:g} GB"


def scenario_of(
    device: str | None, precision: str | None, batch: int | None, fixes: Iterable[str], scales: Iterable[Scale]
) -> Scenario:
    """From the names that a user gives. Raises `TraceError` for one that is unknown."""
    target = Target(None if device is None else device_named(device), precision, batch)
    return Scenario(target, frozenset(map(fix_named, fixes)), tuple(scales))


class _Replayed(NamedTuple):
    step_us: float
    device_us: float | None


class Predictor:
    """For one run. It keeps what several scenarios share."""

    def __init__(self, evidence: Evidence) -> None:
        self.subject = Subject(evidence)
        self._proposals: dict[Fix, Proposal | NotApplicableError] = {}
        self._forecasts: dict[Target, Forecast] = {}
        self._edits: dict[tuple[Fix, Target, Case], Sequence[Edit]] = {}
        self._launches: dict[tuple[Target, bool], AddLaunches] = {}
        self._replayed: dict[tuple[Scenario, Case, bool], _Replayed] = {}
        self._gain_ranges_us: dict[Scenario, tuple[float, float]] = {}

    @property
    def timing(self) -> Timing:
        assert self.subject.timing, "a table cannot be replayed"
        return self.subject.timing

    def proposal(self, fix: Fix) -> Proposal | NotApplicableError:
        if fix not in self._proposals:
            try:
                accelerator = self.subject.run.traits.accelerator
                require(accelerator == "GPU" or not fix.needs_cuda, f"it runs on a {accelerator}, and no GPU")
                self._proposals[fix] = fix.propose(self.subject)
            except NotApplicableError as reason:
                self._proposals[fix] = reason.with_traceback(None)  # whose frames would hold all that they saw
        return self._proposals[fix]

    def lacking(self, scenario: Scenario) -> dict[str, str]:
        """By name, the changes that find nothing to work on, with why. They are left out of a prediction."""
        found = {str(scale): cause for scale in scenario.scales if (cause := lacking_for(scale, self.timing.trace))}
        for fix in FIXES:
            if fix in scenario.fixes and isinstance(reason := self.proposal(fix), NotApplicableError):
                found[fix.name] = f"the fix {fix.name} does not apply: {reason}"
        return found

    def proposals_of(self, scenario: Scenario) -> dict[Fix, Proposal]:
        asked = {fix: self.proposal(fix) for fix in FIXES if fix in scenario.fixes}
        return {fix: proposal for fix, proposal in asked.items() if isinstance(proposal, Proposal)}

    def target_of(self, scenario: Scenario) -> Target:
        """With the precision of its fixes, unless it names one itself."""
        of_fixes = [one.precision for one in self.proposals_of(scenario).values() if one.precision]
        precision = scenario.target.precision or next(reversed(of_fixes), None)
        # Autocast would cast all weights again in each step of inference, so there the model itself is cast.
        casts_model = precision not in (None, "tf32") and not self.subject.trains
        return scenario.target._replace(precision=precision, casts_model=casts_model)

    def forecast(self, target: Target) -> Forecast | None:
        """Raises `TraceError` for a target that cannot be forecast."""
        if target == Target():
            return self.subject.forecast
        if target not in self._forecasts:
            self._forecasts[target] = (self.subject.forecast or Forecast.of(self.subject.run)).to(target)
        return self._forecasts[target]

    def prepare(self) -> None:
        """Makes some proposals and their forecasts ahead of need. Another thread may build the graph meanwhile."""
        for fix in BY_KERNELS_ALONE:
            self.forecast(self.target_of(Scenario().with_fixes(fix)))

    def memory_bytes(self, scenario: Scenario) -> tuple[float | None, float | None]:
        """The peak, and what tensors can have of the device. None where memory was not recorded."""
        target = self.target_of(scenario)
        forecast = self.forecast(target) if self.subject.timing and self.subject.evidence.peak else None
        if not forecast or not (memory := forecast.memory):
            return None, None
        freed_bytes = sum(one.freed_bytes or 0 for one in self.proposals_of(scenario).values())
        # What a fix frees was worked out for the recorded tensors, and shrinks with narrower ones.
        was_wide = self.subject.forecast and self.subject.forecast.is_wide
        narrowing = 0.5 if was_wide and target.precision not in (None, "tf32") else 1
        return max(0.0, memory.peak_bytes - freed_bytes * forecast.batch_ratio * narrowing), memory.capacity_bytes

    def edits(self, scenario: Scenario, case: Case = Case.EXPECTED, *, profiled: bool = False) -> list[Edit]:
        target, found = self.target_of(scenario), []
        if target != Target() and (forecast := self.forecast(target)):
            found += _edits_of_forecast(forecast, case)
            if np.any(forecast.added_launches):
                if (target, profiled) not in self._launches:
                    launches = AddLaunches.to_calls(self._recorded(profiled=profiled), forecast.added_launches)
                    self._launches[target, profiled] = launches
                found.append(self._launches[target, profiled])
        for fix, proposal in self.proposals_of(scenario).items():
            if (fix, target, case) not in self._edits:
                self._edits[fix, target, case] = proposal.edits(Setting(case, self.forecast(target)))
            found += self._edits[fix, target, case]
        return found + edits_of(scenario.scales, self.timing.trace)

    def graph(self, scenario: Scenario, case: Case = Case.EXPECTED, *, profiled: bool = False) -> Graph:
        """Without the profiler's own cost, unless that is asked for. A range's ends allow for drift."""
        edits = self.edits(scenario, case, profiled=profiled) + self._drift(scenario, case)
        return edited(self._recorded(profiled=profiled), edits)

    def _recorded(self, *, profiled: bool) -> Graph:
        return self.timing.graph if profiled else self.timing.unprofiled

    def _drift(self, scenario: Scenario, case: Case) -> list[Edit]:
        """Plain factors are arithmetic, and have no range. A forecast's kernels have theirs already."""
        if case == Case.EXPECTED or not (scenario.fixes or scenario.target != Target()):
            return []
        power = case.pick(0, best=-1, worst=1)
        on_host = ScaleWholeHost(_HOST_DRIFT**power)
        on_device = ScaleWork(np.full(len(self.timing.trace.work), _DEVICE_DRIFT**power))
        return [on_host, on_device] if self.target_of(scenario) == Target() else [on_host]

    def gain_range_us(self, scenario: Scenario) -> tuple[float, float]:
        """On the machine as it was: drift would move the step with or without the change."""
        if scenario not in self._gain_ranges_us:
            self._gain_ranges_us[scenario] = self._gain_us(scenario, Case.WORST), self._gain_us(scenario, Case.BEST)
        return self._gain_ranges_us[scenario]

    def _gain_us(self, scenario: Scenario, case: Case) -> float:
        timing, after = self.timing, edited(self._recorded(profiled=False), self.edits(scenario, case))
        before_us = timing.unprofiled_step_us or timing.step_us
        return before_us - timing.step_us_of(after) * self.job_factor(scenario, case)

    def job_factor(self, scenario: Scenario, case: Case) -> float:
        return math.prod(proposal.job_factor(case) for proposal in self.proposals_of(scenario).values())

    def step_us(self, scenario: Scenario, case: Case = Case.EXPECTED, *, profiled: bool = False) -> float:
        return self._replay(scenario, case, profiled=profiled).step_us * self.job_factor(scenario, case)

    def device_us(self, scenario: Scenario) -> float | None:
        """The summed time of a mean step's kernels."""
        return self._replay(scenario, Case.EXPECTED, profiled=False).device_us

    def _replay(self, scenario: Scenario, case: Case, *, profiled: bool) -> _Replayed:
        if (key := (scenario, case, profiled)) not in self._replayed:
            graph = self.graph(scenario, case, profiled=profiled)
            self._replayed[key] = _Replayed(self.timing.step_us_of(graph), self.timing.device_us_of(graph))
        return self._replayed[key]

    def step(self, scenario: Scenario, *, profiled: bool = False) -> Estimate:
        """Its time, with a range."""
        expected_us, best_us, worst_us = (self.step_us(scenario, case, profiled=profiled) for case in Case)
        return Estimate(expected_us, min(best_us, expected_us), max(worst_us, expected_us))


def _edits_of_forecast(forecast: Forecast, case: Case) -> list[Edit]:
    found: list[Edit] = [ScaleWork(case.pick(forecast.factor, best=forecast.low, worst=forecast.high))]
    if forecast.batch_ratio != 1:
        found.append(ScalePart(Part.DATA_LOADING, forecast.batch_ratio))
    return found
