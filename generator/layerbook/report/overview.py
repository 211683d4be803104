"""The first page: every run side by side, what changed, and the files that gave no run."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from msgspec import structs

from layerbook.analysis.roofline import Roof
from layerbook.analysis.series import comparable, rankable
from layerbook.analysis.summary import Summary
from layerbook.model.columns import COLUMNS, Column
from layerbook.model.errors import Problem
from layerbook.model.units import human
from layerbook.report import addresses
from layerbook.report.changes import Change, recent_changes
from layerbook.report.render import Files, render_page
from layerbook.report.run_page.roofline import roof_options
from layerbook.report.runs_table import TIME_KIND, Models, landing_folder, mix_chart, runs_table, serving_table
from layerbook.report.widgets import Chart, Table, Widgets

_DEVICES_SHOWN = 8
_MOST_DEVICES = 50
_MOST_LISTED = 60


def overview_page(
    models: Models, changes: list[Change], problems: list[Problem], passed_over: list[Problem], overrides: Path | None
) -> Files:
    widgets = Widgets()
    runs = [run for group in models.values() for run in group]
    if runs:
        widgets.tables["runs"] = runs_table(models, "", with_models=True)
        widgets.charts["mix"] = mix_chart()
    if serving := serving_table(models, "", with_models=True):
        widgets.tables["serving"] = serving
    plotted = _add_roofline(runs, widgets)
    devices_left_out = _add_devices(rankable(runs), widgets)
    if changes:
        widgets.tables["changes"] = recent_changes(changes)
    for name, files in (("problems", problems), ("passed-over", passed_over)):
        if files:
            widgets.tables[name] = _files_table(files)
    counts = {"model_count": len(models), "run_count": len(runs), "unplotted": len(runs) - plotted}
    # The first page of the table may hold a single model's runs.
    crowded = len(runs) > widgets.tables["runs"].preview and len(models) <= _MOST_LISTED if runs else False
    listed = {model: addresses.link("", landing_folder(model, group)) for model, group in models.items() if crowded}
    return render_page(
        "overview.md.j2", "", widgets, overrides, listed=listed, devices_left_out=devices_left_out, **counts
    )


def _add_roofline(runs: list[Summary], widgets: Widgets) -> int:
    """Gives the number of runs that have a place on it."""
    plotted = [run for run in runs if run.on_roofline]
    if len(plotted) > 1:
        table = widgets.tables["runs"]
        table.add(COLUMNS["intensity"], [r.totals.intensity if r.on_roofline else None for r in runs], hidden=True)
        table.add(COLUMNS["gflops_per_s"], [run.totals.gflops_per_s for run in runs], hidden=True)
        table.add(Column("bound", "DRAM counters"), ["suspect" if r.suspect_dram else None for r in runs], hidden=True)
        roofs = {run.path: _named(run.roof, run) for run in plotted if run.roof}
        table.add(Column("roof", "Roof"), [roofs[r.path].label if r.path in roofs else None for r in runs], hidden=True)
        options = {"size": False, "colour": "device", "link": "run", "tip": ["title", "device", "roof"]}
        drawn = roof_options(list(dict.fromkeys(roofs.values())))
        widgets.charts["roofline"] = Chart("roofline", "Whole runs", "runs", {"roofs": drawn, **options})
    return len(plotted)


def _named(roof: Roof, run: Summary) -> Roof:
    """Peaks that come from the device table bear their device's name already."""
    label = f"{run.fact('device') or 'Unknown device'}, {human(roof.gflops, 'gflops')}"
    return roof if roof.precision else structs.replace(roof, label=f"{label}, {human(roof.gb_per_s, 'gb_per_s')}")


def _add_devices(runs: list[Summary], widgets: Widgets) -> int:
    """A row for each model and batch size, and a column for each device. Gives the number of devices left out."""
    uses = Counter(str(run.fact("device")) for run in runs)
    devices = [device for device, _ in uses.most_common(_MOST_DEVICES)]
    runs = [run for run in runs if run.fact("device") in devices]
    rows = comparable(runs, lambda run: run.configuration.on_any_device)
    if len(comparable(runs, lambda run: run.configuration.batch_size)) == len(runs):
        return 0  # no two of them can be compared
    rows.sort(key=lambda row: (int(row[0].fact("batch_size") or 0), row[0].time_kind))
    firsts, keys = [row[0] for row in rows], [f"{device} (us)" for device in devices]
    within = dict.fromkeys(keys, ("batch_size", "time_kind"))
    table = Table(
        interactive=True, options={"noun": "rows", "filters": ["batch_size", "time_kind"], "sort_within": within}
    )
    table.add(Column("model", "Model"), [run.model for run in firsts])
    settings = [run.configuration.setting.words or None for run in firsts]
    table.add(Column("setting", "Setting"), settings, hidden=len(set(settings)) == 1)
    table.add(Column("batch_size", "Batch size", "id"), [run.fact("batch_size") for run in firsts])
    table.add(TIME_KIND, [run.time_kind for run in firsts])
    for place, (key, device) in enumerate(zip(keys, devices, strict=True)):
        cells = [next((run for run in row if run.fact("device") == device), None) for row in rows]
        links = [addresses.run_link("", run.path) if run else None for run in cells]
        times = [run and run.totals.time_us for run in cells]
        table.add(Column(key, device, "us"), times, links=links, hidden=place >= _DEVICES_SHOWN)
    widgets.tables["devices"] = table
    return len(uses) - len(devices)


def _files_table(files: list[Problem]) -> Table:
    table = Table(preview=20, options={"noun": "files"})
    table.add(Column("path", "File"), [file.path for file in files])
    table.add(Column("line", "Line", "id"), [file.line for file in files])
    return table.add(Column("cause", "Cause"), [file.cause for file in files])
