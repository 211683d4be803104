"""The page that joins any two runs in the browser, from the data files of their own pages."""

from __future__ import annotations

import shlex
from pathlib import Path

from layerbook.analysis.summary import Summary, distinct_labels
from layerbook.model.facts import FACTS
from layerbook.model.time_kind import TimeKind
from layerbook.report import addresses
from layerbook.report.render import Files, render_page
from layerbook.report.runs_table import Models
from layerbook.report.widgets import Widgets


def picker_page(models: Models, members: list[Summary], overrides: Path | None) -> Files:
    """A job is offered with its typical rank's layers. Other ranks and repeats, the `members`, need a link."""
    runs = [
        _choice(run, label)
        for group in models.values()
        for run, label in zip(group, distinct_labels(group), strict=True)
    ]
    offered = {run.layers_path for group in models.values() for run in group}
    runs += [_choice(run, run.path) | {"unlisted": True} for run in members if run.layers_path not in offered]
    return render_page("picker.md.j2", addresses.PICKER, Widgets(extra={"runs": runs}), overrides, run_count=len(runs))


def _choice(run: Summary, label: str) -> dict[str, object]:
    path = run.layers_path
    # The layers that the script adds up are means, so the step beside them is one too.
    wall_us = run.totals.step_us if run.fact("latency_us") else run.totals.mean_step_us or run.totals.step_us
    return {
        "id": addresses.run_id(path),
        "model": run.model,
        "label": label,
        "argument": shlex.quote(f"./{path}" if path.startswith("-") else path),
        "facts": {FACTS[name].label: value for name, value in run.configuration.conditions.items()},
        "basis": run.basis,
        # The script takes wall times where both runs have one, and else the sums.
        "wall": {"time_us": wall_us, "kind": TimeKind.of(run.basis, has_wall_time=True)},
        "sum": {"time_us": run.totals.layers_us, "kind": TimeKind.of(run.basis, has_wall_time=False)},
    }
