"""A run as `layerbook show --json` prints it. Keys are public: add to them, never rename or remove one."""

from __future__ import annotations

from typing import Any

from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.timing.timing import Timing
from layerbook.model.facts import FACTS
from layerbook.model.finding import Finding
from layerbook.model.kinds import StepKind, kinds_of
from layerbook.model.run import Run, Step

SCHEMA = 1
_SERVING_KEYS = ("first_token_us", "per_token_us", "tokens_per_s")
_STEP_KEYS = ("label", "kind", "state", "step_us", "requests", "tokens")


def run_json(run: Run) -> dict[str, Any]:
    columns = {key: run.values(key) for key in run.columns}
    if "memory_bound" in columns:
        columns["memory_bound"] = [None if flag is None else bool(flag) for flag in columns["memory_bound"]]
    evidence = Evidence(run)
    peak = evidence.peak
    steps = run.step_rows if run.basis == "step" else []
    return {
        "schema": SCHEMA,
        "format": run.format,
        "basis": run.basis,
        "facts": {name: run.facts.get(name, {"value": None, "source": None}) for name in FACTS},
        "totals": evidence.totals,
        "capture": run.capture,
        "steps": _steps(steps, evidence.timing),
        "kinds": [_kind(one, run, evidence.timing) for one in kinds_of(steps)],
        "serving": {key: getattr(evidence.serving, key) for key in _SERVING_KEYS} if evidence.serving else None,
        "layers": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        "origins": run.origins,
        "operators": run.operators,
        "kernels": run.kernel_rows,
        "findings": list(map(_finding, find(evidence))),
        "budget": _budget(evidence.timing, [step.state == "steady" for step in run.step_rows]),
        "memory_at_peak": [{"owner": one.owner, "bytes": one.size_bytes} for one in peak.holdings] if peak else [],
        "notes": [{"text": note.text, "kind": note.kind, "code": note.code.public_name} for note in run.notes],
    }


def _budget(timing: Timing | None, chosen_steps: list[bool]) -> dict[str, float] | None:
    by_step = timing.budget_by_step if timing else {}
    return {part.key: float(times[chosen_steps].mean()) for part, times in by_step.items()} or None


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
