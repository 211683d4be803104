"""A run as `layerbook show --json` prints it. Keys are public: add to them, never rename or remove one."""

from __future__ import annotations

from typing import Any

from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.timing.timing import Timing
from layerbook.model.facts import FACTS
from layerbook.model.finding import Finding
from layerbook.model.kinds import kinds_of
from layerbook.model.run import Run, Step

SCHEMA = 1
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
        "kinds": [{"kind": one.name, "steps": one.step_count, "step_us": one.median_us} for one in kinds_of(steps)],
        "layers": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        "origins": run.origins,
        "operators": run.operators,
        "kernels": run.kernel_rows,
        "findings": list(map(_finding, find(evidence))),
        "budget": {part.key: time for part, time in evidence.timing.budget.items()} if evidence.timing else None,
        "memory_at_peak": [{"owner": one.owner, "bytes": one.size_bytes} for one in peak.holdings] if peak else [],
        "notes": [{"text": note.text, "kind": note.kind, "code": note.code.public_name} for note in run.notes],
    }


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
