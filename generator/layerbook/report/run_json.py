"""A run as `layerbook show --json` prints it. Keys are public: add to them, never rename or remove one."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import structs

from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.plan import Advice, PricedFix, Stage, advice_of
from layerbook.analysis.jobs.differences import cause_of
from layerbook.analysis.jobs.job import Job
from layerbook.analysis.jobs.verdict import verdict_of
from layerbook.analysis.timing.timing import Timing
from layerbook.model.facts import FACTS
from layerbook.model.finding import Finding
from layerbook.model.kinds import StepKind, kinds_of
from layerbook.model.run import Run, Step

SCHEMA = 1
_SERVING_KEYS = ("first_token_us", "per_token_us", "tokens_per_s")
_COLLECTIVE_KEYS = ("name", "bytes", "group", "group_size", "count", "transfer_us", "gb_per_s", "bus_gb_per_s")
_STEP_KEYS = ("label", "kind", "state", "step_us", "requests", "tokens")


def run_json(run: Run, job: Job | None = None) -> dict[str, Any]:
    columns = {key: run.values(key) for key in run.columns}
    if "memory_bound" in columns:
        columns["memory_bound"] = [None if flag is None else bool(flag) for flag in columns["memory_bound"]]
    evidence = Evidence(run)
    peak, advice = evidence.peak, advice_of(evidence)
    steps = run.step_rows if run.basis == "step" else []
    return {
        "schema": SCHEMA,
        "format": run.format,
        "basis": run.basis,
        "facts": {name: run.facts.get(name, {"value": None, "source": None}) for name in FACTS},
        "totals": structs.asdict(evidence.totals) | {"unprofiled_step_us": _unprofiled_step_us(run, evidence)},
        "capture": run.capture,
        "steps": _steps(steps, evidence.timing),
        "kinds": [_kind(one, run, evidence.timing) for one in kinds_of(steps)],
        "serving": {key: getattr(evidence.serving, key) for key in _SERVING_KEYS} if evidence.serving else None,
        "layers": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        "origins": run.origins,
        "operators": [operator._asdict() for operator in run.operators],
        "kernels": run.kernel_rows,
        "findings": findings_json(evidence),
        "fixes": fixes_json(evidence),
        "plan": [_stage(stage, advice) for stage in advice.plan],
        "budget": budget_json(evidence),
        "critical_path": critical_path_json(evidence),
        "memory_at_peak": [{"owner": one.owner, "bytes": one.size_bytes} for one in peak.holdings] if peak else [],
        "notes": [{"text": note.text, "kind": note.kind, "code": note.code.public_name} for note in run.notes],
        **(_of_job(job) if job else {"ranks": [], "collectives": [], "job": None}),
    }


def findings_json(evidence: Evidence) -> list[dict[str, Any]]:
    return list(map(_finding, find(evidence)))


def fixes_json(evidence: Evidence) -> list[dict[str, Any]]:
    advice = advice_of(evidence)
    return [_fix(priced, advice, evidence.run) for priced in advice.fixes]


def budget_json(evidence: Evidence) -> dict[str, float] | None:
    return _budget(evidence.timing, [step.state == "steady" for step in evidence.run.step_rows])


def critical_path_json(evidence: Evidence) -> list[dict[str, Any]]:
    """Over the steady steps of every kind, as the budget is."""
    timing, steps = evidence.timing, evidence.run.step_rows
    path_us = timing.path_us(np.array([step.state == "steady" for step in steps])) if timing else {}
    return [{"name": one.name, "kind": one.part.key, "us": time_us} for one, time_us in path_us.items()]


def _unprofiled_step_us(run: Run, evidence: Evidence) -> float | None:
    """Over the steady steps of every kind, as `mean_step_us` is."""
    timing = evidence.timing if len(run.judged_steps) == len(run.steady_steps) else Timing.of(run)
    return timing.timed_step_us or timing.unprofiled_step_us if timing else None


def _fix(priced: PricedFix, advice: Advice, run: Run) -> dict[str, Any]:
    proposal, indices = priced.proposal, run.values("index")
    low_us, high_us = advice.saved_range_us(priced)
    return {
        "fix": priced.fix.name,
        "title": priced.title,
        **{key: getattr(proposal, key) for key in ("evidence", "change", "caution")},
        "source": priced.source and priced.source.place,
        "layers": [indices[position] for position in advice.in_kind_of(run, priced.positions)],
        **{key: getattr(priced, key) for key in ("modules", "saved_us", "saved_device_us")},
        "low_us": low_us,
        "high_us": high_us,
        "freed_bytes": priced.freed_bytes,
    }


def _stage(stage: Stage, advice: Advice) -> dict[str, Any]:
    """As in `whatif`, `predicted_us` keeps the profiler's cost."""
    predicted_us = advice.predictor.step_us(stage.scenario, profiled=True)
    return {"fix": stage.priced.fix.name, "predicted_us": predicted_us, "unprofiled_predicted_us": stage.step_us}


def _of_job(job: Job) -> dict[str, Any]:
    waits_us = [None] * len(job.ranks) if job.wait_us is None else job.wait_us.tolist()
    stages = job.pipeline.stages.of_place.tolist() if job.pipeline else [None] * len(job.ranks)
    ranks = zip([rank.rank for rank in job.ranks], job.rank_step_us.tolist(), waits_us, stages, strict=True)
    cause, stragglers = cause_of(job), [job.ranks[place].rank for place in job.stragglers]
    return {
        "ranks": [dict(zip(("rank", "step_us", "wait_us", "stage"), row, strict=True)) for row in ranks],
        "collectives": [{key: getattr(one, key) for key in _COLLECTIVE_KEYS} for one in job.traffic],
        "job": {
            "step_us": job.mean_step_us,
            "message": verdict_of(job),
            "cautions": job.cautions,
            "straggler": stragglers[0] if stragglers else None,
            "straggler_part": cause.part.key if cause else None,
            "without_straggler_us": job.without_lateness_us if stragglers else None,
            "parallelism": [
                {"kind": one.purpose or "other", "degree": one.degree, "exposed_us": one.exposed_us}
                for one in job.parallelisms
            ],
            "bubble_us": job.pipeline.bubble_us if job.pipeline else None,
            "slow_stage": job.slow_stage,
            "even_stages_us": job.with_even_stages_us,
        },
    }


def _budget(timing: Timing | None, chosen_steps: list[bool]) -> dict[str, float] | None:
    return {part.key: time for part, time in timing.budget_over(np.array(chosen_steps)).items()} if timing else None


def _kind(kind: StepKind, run: Run, timing: Timing | None) -> dict[str, Any]:
    budget = _budget(timing, [step.counts_for(kind.name) for step in run.step_rows])
    return {"kind": kind.name, "steps": kind.step_count, "step_us": kind.median_us, "budget": budget}


def _steps(steps: list[Step], timing: Timing | None) -> list[dict[str, Any]]:
    budgets = {part.key: times.tolist() for part, times in timing.budget_by_step.items()} if timing else {}
    return [
        {key: getattr(step, key) for key in _STEP_KEYS}
        | {"budget": {key: times[place] for key, times in budgets.items()} or None}
        for place, step in enumerate(steps)
    ]


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "kind": finding.kind,
        "message": finding.full_message,
        "layers": finding.layers,
        "at_stake_us": finding.at_stake_us,
        "max_gain": finding.max_gain,
        "predicted_us": finding.prediction.predicted_us if finding.prediction else None,
        "source": finding.source,
    }
