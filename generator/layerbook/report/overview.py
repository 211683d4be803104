"""The first page: every run side by side, and the files that gave none."""

from __future__ import annotations

from pathlib import Path

from layerbook.model.columns import Column
from layerbook.model.errors import Problem
from layerbook.report.render import Files, render_page
from layerbook.report.runs_table import Models, mix_chart, runs_table
from layerbook.report.widgets import Table, Widgets


def overview_page(models: Models, problems: list[Problem], passed_over: list[Problem], overrides: Path | None) -> Files:
    widgets = Widgets()
    if models:
        widgets.tables["runs"] = runs_table(models, "", with_models=True)
        widgets.charts["mix"] = mix_chart()
    for name, files in (("problems", problems), ("passed-over", passed_over)):
        if files:
            widgets.tables[name] = _files_table(files)
    run_count = sum(map(len, models.values()))
    return render_page("overview.md.j2", "", widgets, overrides, model_count=len(models), run_count=run_count)


def _files_table(files: list[Problem]) -> Table:
    table = Table(preview=20, options={"noun": "files"})
    table.add(Column("path", "File"), [file.path for file in files])
    table.add(Column("line", "Line", "id"), [file.line for file in files])
    return table.add(Column("cause", "Cause"), [file.cause for file in files])
