"""Prices each fix by itself, and stacks them: take the best, apply it, and price the rest again.

All is priced without the profiler's own cost, which would promise gains that the real program does not have.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from layerbook.analysis.findings.doubts import hides_what_matters
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.catalogue import FIXES
from layerbook.analysis.fixes.fix import Fix, Proposal
from layerbook.analysis.fixes.outlook import Outlook, outlook_of
from layerbook.analysis.fixes.scenarios import Predictor, Scenario
from layerbook.analysis.timing.pace import what_binds
from layerbook.model.arrays import sums_by_group
from layerbook.model.batch import DECODE, PREFILL
from layerbook.model.notes import Code
from layerbook.model.records import SourceLine
from layerbook.model.run import Run

_WORTH_DOING = 0.02  # of the step, or of the kernels' time


class PricedFix(Struct, eq=False):
    fix: Fix
    proposal: Proposal
    saved_us: float  # of a step, by itself. For a table, the most that it could be
    saved_device_us: float | None
    positions: list[int]  # of its layers, the costliest first
    source: SourceLine | None
    modules: list[str]  # to make it in
    freed_bytes: float | None

    @property
    def title(self) -> str:
        return self.proposal.title or self.fix.title


class Stage(NamedTuple):
    """A plan with all its fixes up to one."""

    priced: PricedFix
    scenario: Scenario
    step_us: float


def advice_of(evidence: Evidence) -> Advice:
    """One for each evidence, so that a page and its summary share the work."""
    if not isinstance(evidence.advice, Advice):
        evidence.advice = Advice(_warm(evidence))
    return evidence.advice


def _warm(evidence: Evidence) -> Evidence:
    """A lone prefill that holds the program's set-up can outweigh all decoding, and says nothing of a running model."""
    run, serving = evidence.run, evidence.serving
    decode = next((other for other in run.other_kinds if other.kind == DECODE), None)
    if not decode or not serving or not serving.may_set_up or run.kind != PREFILL or not evidence.idling:
        return evidence
    assert evidence.timing
    is_cold = evidence.timing.time_us(evidence.idling.slow_calls) > evidence.timing.step_us / 2
    return evidence.of_kind(decode) if is_cold else evidence


class Advice:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.timing, self.predictor = evidence, evidence.timing, Predictor(evidence)

    @cached_property
    def step_us(self) -> float:
        """From which the gains count."""
        if not self.timing:
            return self.evidence.whole_us
        return self.timing.unprofiled_step_us or self.timing.step_us

    @cached_property
    def is_founded(self) -> bool:
        """Nothing is advised from times that are not the work's."""
        evidence = self.evidence
        has_time = evidence.timing.step_us if evidence.timing else evidence.whole_us
        return bool(has_time) and not hides_what_matters(evidence) and not evidence.run.noted({Code.WHOLE_GRAPHS})

    def in_kind_of(self, run: Run, positions: list[int]) -> list[int]:
        """The positions of a fix's layers, unless the advice is about another kind of step than this run's."""
        return positions if run.kind == self.evidence.run.kind else []

    def is_worth_doing(self, saved_us: float) -> bool:
        return saved_us >= _WORTH_DOING * self.step_us

    @cached_property
    def fixes(self) -> list[PricedFix]:
        """Most saved first. Where several buy nothing yet, the one that takes most off the kernels comes first."""
        found = filter(None, map(self.priced, FIXES if self.is_founded else ()))
        return sorted(found, key=lambda one: (-one.saved_us, -(one.saved_device_us or 0)))

    def priced(self, fix: Fix) -> PricedFix | None:
        """None where it does not apply, or is not worth doing."""
        predictor, subject, alone = self.predictor, self.predictor.subject, Scenario().with_fixes(fix)
        if not isinstance(proposal := predictor.proposal(fix), Proposal):
            return None
        saved_us, saved_device_us, helps_kernels = proposal.most_saved_us, None, False
        if self.timing:
            saved_us = max(0.0, round(self.step_us - predictor.step_us(alone), 3))
            if device_us := self.timing.device_us_of(self.timing.unprofiled):
                saved_device_us = device_us - (predictor.device_us(alone) or 0)
                helps_kernels = saved_device_us >= _WORTH_DOING * device_us
        if not self.is_worth_doing(saved_us) and not helps_kernels:
            return None
        pieces, own = subject.pieces, proposal.pieces
        by_layer_us = sums_by_group(pieces.position[own], pieces.time_us[own], subject.run.size)
        positions = np.argsort(-by_layer_us, kind="stable")[: np.count_nonzero(by_layer_us)]
        return PricedFix(
            fix=fix,
            proposal=proposal,
            saved_us=saved_us,
            saved_device_us=saved_device_us,
            positions=[int(position) for position in positions],
            source=proposal.source or (subject.source_of(own) if fix.is_local else None),
            modules=subject.modules_of(own) if fix.is_local else [],
            freed_bytes=proposal.freed_bytes or self._freed_bytes(alone),
        )

    def saved_range_us(self, priced: PricedFix) -> tuple[float, float]:
        """The least and the most that a fix saves by itself."""
        if not self.timing:
            return 0, priced.saved_us
        low_us, high_us = self.predictor.gain_range_us(Scenario().with_fixes(priced.fix))
        return min(priced.saved_us, low_us), max(priced.saved_us, high_us)

    def _freed_bytes(self, scenario: Scenario) -> float | None:
        before, after = (self.predictor.memory_bytes(one)[0] for one in (Scenario(), scenario))
        return before - after if before and after and after < (1 - _WORTH_DOING) * before else None

    @cached_property
    def plan(self) -> list[Stage]:
        """Empty for a table, whose bounds do not stack."""
        predictor, scenario, step_us = self.predictor, Scenario(), self.step_us
        left, plan = list(self.fixes) if self.timing else [], []
        while left:
            after_us = [predictor.step_us(scenario.with_fixes(one.fix)) for one in left]
            best = int(np.argmin(after_us))
            if after_us[best] > (1 - _WORTH_DOING) * step_us:
                # Where the host and the device bind together, each fix buys nothing until the other is made.
                together = scenario.with_fixes(*(one.fix for one in left))
                if predictor.step_us(together) > (1 - 2 * _WORTH_DOING) * step_us:
                    break
            scenario, step_us = scenario.with_fixes(left[best].fix), after_us[best]
            plan.append(Stage(left.pop(best), scenario, step_us))
        return plan

    @property
    def in_order(self) -> list[PricedFix]:
        """Those of the plan, and then the others."""
        planned = [stage.priced for stage in self.plan]
        return planned + [priced for priced in self.fixes if priced not in planned]

    def then_binds(self) -> str:
        """What holds most of the critical path once the plan is made."""
        return what_binds(self.predictor.timing, self.evidence.idling, self.predictor.graph(self.plan[-1].scenario))

    @cached_property
    def outlook(self) -> Outlook | None:
        """Of a job's ranks, the typical one speaks for all."""
        job = self.evidence.run.membership
        return outlook_of(self.predictor) if self.is_founded and (not job or job.is_typical) else None
