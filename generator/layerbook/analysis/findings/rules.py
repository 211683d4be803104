"""What to fix first. A rule is one function from the evidence to a claim; its docstring says when it fires."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

from msgspec import Struct

from layerbook.analysis.findings import doubts, generating, hot_spots, stalls, waiting, waste
from layerbook.analysis.findings.evidence import Claim, Evidence, Remedy
from layerbook.analysis.graph.edits import edited
from layerbook.analysis.overhead import NOTICEABLE
from layerbook.analysis.steps import step_mean
from layerbook.analysis.timing.pace import pace_setter
from layerbook.analysis.timing.timing import Timing
from layerbook.model.finding import Finding, FindingKind, Prediction
from layerbook.model.notes import Code
from layerbook.model.parts import Part

Check = Callable[[Evidence], Claim | None]

_LEAST_SHARE = 0.01


class Rule(Struct, frozen=True):
    check: Check
    kind: FindingKind = "fix"
    explains: tuple[Part, ...] = ()  # the parts of the budget that it names a cause of
    is_about_kernels: bool = False  # so it cannot judge a graph that was traced whole, which only looks like one

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def fires_when(self) -> str:
        return " ".join((self.check.__doc__ or "").split())


RULES = (
    Rule(hot_spots.dominant_family, "headline", is_about_kernels=True),
    Rule(hot_spots.hot_layer, is_about_kernels=True),
    Rule(hot_spots.hot_group, is_about_kernels=True),
    Rule(hot_spots.hot_kernel, is_about_kernels=True),
    Rule(generating.no_kv_cache),
    Rule(waste.fusable),
    Rule(waste.layout_and_copies),
    Rule(waste.below_roof),
    Rule(waste.large_scratch),
    Rule(stalls.data_loading, explains=(Part.DATA_LOADING,)),
    Rule(stalls.compilation, explains=(Part.COMPILATION,)),
    Rule(stalls.blocking_call),
    Rule(waiting.non_gpu_time, explains=(Part.OPERATORS, Part.PYTHON)),
    Rule(waiting.slow_host_call, explains=(Part.OPERATORS,)),
    Rule(waiting.outside_layers, explains=(Part.PYTHON,)),
    Rule(waiting.late_rank),
    Rule(waiting.exposed_communication),
    Rule(waste.tiny_kernels, is_about_kernels=True),
    Rule(doubts.distorted_times, "doubt"),
    Rule(doubts.partial_recording, "doubt"),
    Rule(doubts.missing_work, "doubt"),
    Rule(doubts.lone_step, "doubt"),
    Rule(doubts.first_call_set_up, "doubt"),
    Rule(doubts.slow_stretch, "doubt"),
    Rule(doubts.undercounted_dram, "doubt"),
    Rule(doubts.above_roof, "doubt"),
    Rule(doubts.unsteady_steps, "doubt"),
)


def find(evidence: Evidence, only: Container[Check] | None = None) -> list[Finding]:
    """The headline, then what to fix by the time at stake, then the doubts. `only` has the rules to ask."""
    if only is not None:
        return _ask(evidence, [rule for rule in RULES if rule.check in only])
    if evidence.findings is None:
        evidence.findings = _ask(evidence, RULES)
    return evidence.findings


def is_of(finding: Finding, check: Check) -> bool:
    return finding.rule == Rule(check).name


def _ask(evidence: Evidence, rules: Iterable[Rule]) -> list[Finding]:
    if not evidence.totals.layers_us:
        return []
    distorted, has_whole_graphs = doubts.hides_what_matters(evidence), evidence.run.noted({Code.WHOLE_GRAPHS})
    found: list[tuple[Rule, Finding]] = []
    for rule in rules:
        is_unfounded = (distorted and rule.kind != "doubt") or (has_whole_graphs and rule.is_about_kernels)
        if not is_unfounded and (claim := rule.check(evidence)):
            finding, step_us = _priced(rule, claim, evidence)
            is_trifling = finding.at_stake_us is not None and finding.at_stake_us < _LEAST_SHARE * step_us
            if not (rule.kind == "fix" and is_trifling) or claim.prediction:
                found.append((rule, finding))

    # In a job, what a rank's own replay promises cannot come true until nobody is late. So that cause comes first.
    job = evidence.run.membership

    def precedence(rule: Rule, finding: Finding) -> tuple[int, bool, float]:
        is_of_job = job.cause in rule.explains if job and job.cause is not None else rule.check is waiting.late_rank
        at_stake_us = (finding.at_stake_us or 0) if rule.kind == "fix" else 0
        return ("headline", "fix", "doubt").index(rule.kind), not is_of_job, -at_stake_us

    return [finding for _, finding in sorted(found, key=lambda pair: precedence(*pair))]


def _prediction(rule: Rule, claim: Claim, remedy: Remedy, evidence: Evidence, timing: Timing) -> Prediction:
    # Faster layers soon run into a host that the profiler has slowed, and would all seem to buy the same.
    is_of_layers, run = claim.slices is None, evidence.run
    is_unprofiled = is_of_layers and timing.trace.has_kernels and timing.profiler_share > NOTICEABLE
    before = timing.unprofiled if is_unprofiled else timing.graph
    after = edited(before, remedy.edits)
    step_us, predicted_us = timing.step_us_of(before) if is_unprofiled else timing.step_us, timing.step_us_of(after)
    # A claim about layers states their time in one kind of step, which may be a few of all the steps.
    stated_us = (claim.at_stake_us or 0) * (len(run.steps_of_kind) / len(run.judged_steps) if is_of_layers else 1)
    saved_us = step_us - predicted_us
    is_held_back = rule.kind == "fix" and _LEAST_SHARE * step_us <= saved_us < stated_us / 2
    pace = pace_setter(timing, evidence.idling, before, after, stated_us - saved_us) if is_held_back else None
    return Prediction(remedy.condition + ", unprofiled" * is_unprofiled, step_us, predicted_us, pace)


def _priced(rule: Rule, claim: Claim, evidence: Evidence) -> tuple[Finding, float]:
    """The finding, and the step that its stake is part of.

    What is at stake is what a replay saves. So a hot kernel in a step that waits for the host has nothing at stake.
    A table cannot be replayed, and keeps the plain bound.
    """
    timing = evidence.timing
    stake_us, step_us = claim.at_stake_us, evidence.step_us or evidence.totals.layers_us
    if prediction := claim.prediction:
        stake_us, step_us = prediction.step_us - prediction.predicted_us, prediction.step_us
    elif timing and claim.remedy:
        prediction = _prediction(rule, claim, claim.remedy, evidence, timing)
        stake_us, step_us = max(0.0, round(prediction.step_us - prediction.predicted_us, 6)), prediction.step_us
    elif claim.of_all_steps and "latency_us" not in evidence.run.facts:
        step_us = step_mean(evidence.run, "step_us") or step_us
    # Where layers overlap, the time at stake can exceed the step, and then bounds nothing.
    has_gain = stake_us and stake_us < 0.99 * step_us and rule.kind != "doubt"
    indices = evidence.run.values("index")
    finding = Finding(
        rule=rule.name,
        kind=rule.kind,
        message=claim.message,
        layers=[indices[position] for position in claim.positions],
        at_stake_us=stake_us,
        max_gain=step_us / (step_us - stake_us) if stake_us and has_gain else None,
        prediction=prediction if rule.kind == "fix" else None,
        source=claim.source.place if claim.source else None,
        slices=claim.slices,
    )
    return finding, step_us
