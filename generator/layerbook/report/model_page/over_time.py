"""The history of one configuration."""

from __future__ import annotations

from layerbook.analysis.summary import Summary
from layerbook.model.columns import Column
from layerbook.model.families import FAMILIES
from layerbook.report import addresses
from layerbook.report.changes import TOTAL_CHANGE, VERDICT, Change
from layerbook.report.comparison.words import change_pct
from layerbook.report.model_page.labels import run_links
from layerbook.report.widgets import Chart, Table, Widgets


def add_history(name: str, runs: list[Summary], steps: dict[str, Change], folder: str, widgets: Widgets) -> None:
    runs = runs[::-1]  # the table has the newest first
    changes = [steps.get(run.path) for run in runs]
    pages = run_links(runs, folder)
    diffs = [addresses.link(folder, one.pair.folder) if one else None for one in changes]
    table = Table(preview=10, options={"noun": "runs"})
    table.add(
        Column("place", "#", "id"),
        range(len(runs), 0, -1),
        links=[d or p for d, p in zip(diffs, pages, strict=True)],
        hidden=True,
    )
    for fact in ("date", "commit"):
        table.add(Column(fact, fact.capitalize()), [run.fact(fact) for run in runs], links=pages)
    table.add(Column("time_us", runs[0].time_kind.capitalize(), "us"), [run.totals.time_us for run in runs])
    table.add(TOTAL_CHANGE, [one and change_pct(one.total_ratio) for one in changes])
    table.add(VERDICT, [one and one.verdict for one in changes], links=diffs)
    for family in FAMILIES:
        table.add(Column(family, family, "us"), [run.family_us.get(family) for run in runs], hidden=True)
    widgets.tables[name] = table
    ticks = "commit" if all(run.fact("commit") for run in runs) else "date"
    options = {"x": "place", "ticks": ticks, "values": ["time_us", *FAMILIES], "y": "Time"}
    tip = ["date", "commit", "change_pct", "verdict"]
    widgets.charts[name] = Chart("lines", "Total, and time by family", name, {**options, "tip": tip})
