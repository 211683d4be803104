"""A run as `layerbook show --json` prints it. Keys are public: add to them, never rename or remove one."""

from __future__ import annotations

from typing import Any

from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.totals import totals_of
from layerbook.model.facts import FACTS
from layerbook.model.kinds import kinds_of
from layerbook.model.run import Run

SCHEMA = 1
_STEP_KEYS = ("label", "kind", "state", "step_us", "requests", "tokens")


def run_json(run: Run) -> dict[str, Any]:
    columns = {key: run.values(key) for key in run.columns}
    if "memory_bound" in columns:
        columns["memory_bound"] = [None if flag is None else bool(flag) for flag in columns["memory_bound"]]
    steps = run.step_rows if run.basis == "step" else []
    return {
        "schema": SCHEMA,
        "format": run.format,
        "basis": run.basis,
        "facts": {name: run.facts.get(name, {"value": None, "source": None}) for name in FACTS},
        "totals": totals_of(run),
        "capture": run.capture,
        "steps": [{key: getattr(step, key) for key in _STEP_KEYS} for step in steps],
        "kinds": [{"kind": one.name, "steps": one.step_count, "step_us": one.median_us} for one in kinds_of(steps)],
        "layers": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        "origins": run.origins,
        "operators": run.operators,
        "kernels": run.kernel_rows,
        "findings": find(Evidence(run)),
        "notes": [{"text": note.text, "kind": note.kind, "code": note.code.public_name} for note in run.notes],
    }
