"""What to fix first. A rule is one function from the evidence to a claim; its docstring says when it fires."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from layerbook.analysis.findings import doubts, hot_spots, waiting, waste
from layerbook.analysis.findings.evidence import Claim, Evidence
from layerbook.model.finding import Finding, FindingKind

_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Rule:
    check: Callable[[Evidence], Claim | None]
    kind: FindingKind = "fix"

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def fires_when(self) -> str:
        return " ".join((self.check.__doc__ or "").split())


RULES = (
    Rule(hot_spots.dominant_family, "headline"),
    Rule(hot_spots.hot_layer),
    Rule(hot_spots.hot_group),
    Rule(waste.fusable),
    Rule(waste.layout_and_copies),
    Rule(waste.below_roof),
    Rule(waste.large_scratch),
    Rule(waiting.non_gpu_time),
    Rule(waiting.outside_layers),
    Rule(waiting.exposed_communication),
    Rule(waiting.tiny_kernels),
    Rule(doubts.distorted_times, "doubt"),
    Rule(doubts.first_call_set_up, "doubt"),
    Rule(doubts.slow_stretch, "doubt"),
    Rule(doubts.undercounted_dram, "doubt"),
    Rule(doubts.unsteady_steps, "doubt"),
)


def find(evidence: Evidence) -> list[Finding]:
    """The headline, then what to fix by the time at stake, then the doubts."""
    if not evidence.totals.layers_us:
        return []
    indices = evidence.run.values("index")
    findings = []
    # Times that are not the work's would rank the wrong things.
    distorted = doubts.distorted_times(evidence) is not None
    for rule in (rule for rule in RULES if rule.kind == "doubt" or not distorted):
        if (claim := rule.check(evidence)) is None:
            continue
        stake, step_us = claim.at_stake_us, evidence.step_us or evidence.totals.layers_us
        if claim.of_all_steps and "latency_us" not in evidence.run.facts:
            step_us = evidence.totals.mean_step_us or step_us
        if rule.kind == "fix" and stake is not None and stake < _LEAST_SHARE * evidence.whole_us:
            continue
        # Where layers overlap, the time at stake can exceed the step, and then bounds nothing.
        gain = step_us / (step_us - stake) if stake and stake < 0.99 * step_us and rule.kind != "doubt" else None
        findings.append(
            Finding(rule.name, rule.kind, claim.message, [indices[p] for p in claim.positions], stake, gain)
        )
    order = ("headline", "fix", "doubt")
    return sorted(findings, key=lambda one: (order.index(one.kind), -(one.at_stake_us or 0) * (one.kind == "fix")))
