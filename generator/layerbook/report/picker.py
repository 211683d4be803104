"""The page that joins any two runs in the browser, from the data files of their own pages."""

from __future__ import annotations

import shlex
from pathlib import Path

from layerbook.analysis.summary import Summary, distinct_labels
from layerbook.report import addresses
from layerbook.report.render import Files, render_page
from layerbook.report.runs_table import Models
from layerbook.report.widgets import Widgets


def picker_page(models: Models, overrides: Path | None) -> Files:
    runs = [
        _choice(run, label)
        for group in models.values()
        for run, label in zip(group, distinct_labels(group), strict=True)
    ]
    return render_page("picker.md.j2", addresses.PICKER, Widgets(extra={"runs": runs}), overrides, run_count=len(runs))


def _choice(run: Summary, label: str) -> dict[str, object]:
    return {
        "id": addresses.run_id(run.path),
        "model": run.model,
        "label": label,
        "argument": shlex.quote(f"./{run.path}" if run.path.startswith("-") else run.path),
        "facts": {name: run.fact(name) for name in ("device", "batch_size", "precision", "framework")},
        "basis": run.basis,
        "step_us": run.totals.step_us,
        "duration_us": run.totals.duration_us,
    }
