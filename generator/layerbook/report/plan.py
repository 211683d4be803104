"""The plan and its fixes in words, as the page, the terminal and Markdown all show them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from layerbook.analysis.findings import find, hot_spots
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.findings.rules import is_of
from layerbook.analysis.fixes.fix import Fix
from layerbook.analysis.fixes.plan import Advice, PricedFix, advice_of
from layerbook.analysis.whatif import caveats_of
from layerbook.model.finding import Finding
from layerbook.model.run import Run
from layerbook.model.units import human, listed
from layerbook.report.bars import Bar

_SAME_STEP = 0.01  # the profiler gets a stair of its own only where it costs more of the step
_MOSTLY = 0.5  # of a hot spot's time: where fixes are about that much, it is said already


class Card(NamedTuple):
    name: str
    title: str
    evidence: str
    change: list[str]  # lines of code
    where: str  # empty for a change to the whole model or loop
    caution: str
    gain: str
    fix: Fix
    saved_us: float
    positions: list[int]  # of its layers, in the kind of step that the advice is about

    @property
    def anchor(self) -> str:
        return f"fix-{self.name}"


class Plan(NamedTuple):
    title: str  # these four are empty where nothing stacks, as for a table
    stairs: list[Bar]
    remarks: list[str]
    options: str  # of `layerbook whatif`, which give the last stair
    cards: list[Card]  # those of the stairs in their order, and then the others


def plan_of(evidence: Evidence) -> Plan:
    advice = advice_of(evidence)
    run, timing = advice.evidence.run, advice.timing
    cards = [_card(priced, advice) for priced in advice.in_order]
    if not advice.plan or not timing:
        return Plan("", [], [], "", cards)
    stairs = _stairs(advice, timing.step_us)
    options = [f"--kind {run.kind}"] * _is_of_one_kind(run) + [
        f"--fix {stage.priced.fix.name}" for stage in advice.plan
    ]
    first = stairs[-1 - len(advice.plan)]
    start = human(first.time_us, "us") + ("" if first.is_measured else ", without the profiler,")
    return Plan(
        title=f"The plan takes the {noun_of(advice)} from {start} to about {human(stairs[-1].time_us, 'us')}",
        stairs=stairs,
        remarks=[f"What binds then is {advice.then_binds()}.", *caveats_of(timing)],
        options=" ".join(options),
        cards=cards,
    )


def _is_of_one_kind(run: Run) -> bool:
    return len(run.judged_steps) < len(run.steady_steps)


def noun_of(advice: Advice) -> str:
    """What its times are of, such as `decode step`."""
    run = advice.evidence.run
    return f"{run.kind} step" if _is_of_one_kind(run) else run.basis


def _stairs(advice: Advice, recorded_us: float) -> list[Bar]:
    stairs = [Bar("As recorded", recorded_us, is_measured=True)]
    if abs(advice.step_us - recorded_us) > _SAME_STEP * recorded_us:  # a step that was timed may also be longer
        stairs.append(Bar("Without the profiler", advice.step_us, before_us=recorded_us))
    for number, stage in enumerate(advice.plan, 1):
        label, link = f"{number}. {stage.priced.title}", f"#fix-{stage.priced.fix.name}"
        step = advice.predictor.step(stage.scenario)
        stairs.append(Bar(label, step.us, (step.low_us, step.high_us), stairs[-1].time_us, link=link))
    return stairs


def _card(priced: PricedFix, advice: Advice) -> Card:
    proposal, source = priced.proposal, priced.source
    places = [listed(priced.modules, 3), source and f"{source.function} ({source.place})"]
    return Card(
        name=priced.fix.name,
        title=priced.title,
        evidence=proposal.evidence,
        change=proposal.change.splitlines(),
        where="; ".join(filter(None, places)),
        caution=proposal.caution,
        gain=_gain(priced, advice),
        fix=priced.fix,
        saved_us=priced.saved_us,
        positions=priced.positions,
    )


def _gain(priced: PricedFix, advice: Advice) -> str:
    share = human(100 * priced.saved_us / advice.step_us, "pct")
    frees = f", and frees about {human(priced.freed_bytes, 'bytes')}" if priced.freed_bytes else ""
    if not advice.timing:
        return f"Saves at most {human(priced.saved_us, 'us')} ({share}){frees}"
    if not advice.is_worth_doing(priced.saved_us):
        return f"Takes {human(priced.saved_device_us, 'us')} off the kernels{frees}; alone, the step hardly gains"
    low_us, high_us = advice.saved_range_us(priced)
    low, high = human(max(0, low_us), "us"), human(high_us, "us")
    within = f"; {low} to {high}" if low != high else ""
    return f"Alone, saves about {human(priced.saved_us, 'us')} ({share}{within}){frees}"


def findings_of(fix: Fix, evidence: Evidence) -> list[Finding]:
    """Those that a fix says better."""
    return [finding for finding in find(evidence) if any(is_of(finding, check) for check in fix.covers)]


def untold_findings(evidence: Evidence, fixes: Sequence[Card | PricedFix]) -> list[Finding]:
    """All but those that the fixes have said already. A hot spot has no cure, and so comes after those that have.

    The fixes may be cards, which are all that comes back from the fork that `show` has work out the plan.
    """
    own = fixes if advice_of(evidence).evidence is evidence else []  # they may be of another kind of step
    told = {finding.rule for one in own for finding in findings_of(one.fix, evidence)}
    with_fix = {position for one in own for position in one.positions}

    def is_hot_spot(finding: Finding) -> bool:
        return any(is_of(finding, check) for check in hot_spots.HOT_SPOTS)

    def has_fix(finding: Finding) -> bool:
        positions = {evidence.positions[index] for index in finding.layers}
        return evidence.time_of(positions & with_fix) > _MOSTLY * evidence.time_of(positions)

    left = [one for one in find(evidence) if one.rule not in told and not (is_hot_spot(one) and has_fix(one))]
    return sorted(left, key=is_hot_spot)
