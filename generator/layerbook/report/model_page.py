"""The page of one model: its runs side by side."""

from __future__ import annotations

from pathlib import Path

from layerbook.report import addresses
from layerbook.report.render import Files, render_page
from layerbook.report.runs_table import mix_chart, runs_table
from layerbook.report.summary import Summary
from layerbook.report.widgets import Widgets


def model_page(model: str, runs: list[Summary], overrides: Path | None) -> Files:
    folder, widgets = addresses.model_folder(model), Widgets()
    widgets.tables["runs"] = runs_table({model: runs}, folder, with_models=False)
    widgets.charts["mix"] = mix_chart()
    return render_page("model.md.j2", folder, widgets, overrides, model=model, run_count=len(runs))
