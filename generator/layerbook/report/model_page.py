"""The page of one model: its runs side by side, by batch size, by variant and over time."""

from __future__ import annotations

from pathlib import Path

from layerbook.analysis.series import LEVEL, Sweep, histories, sweeps, variants
from layerbook.analysis.summary import Summary, describe, distinct_labels
from layerbook.model.columns import Column
from layerbook.model.facts import is_named_device
from layerbook.model.families import FAMILIES
from layerbook.report import addresses
from layerbook.report.changes import TOTAL_CHANGE, VERDICT, Change
from layerbook.report.comparison.words import change_pct
from layerbook.report.render import Files, render_page
from layerbook.report.runs_table import RATE, TIME, TIME_KIND, mix_chart, runs_table
from layerbook.report.widgets import Chart, Table, Widgets

_SETTING = ("framework", "device", "precision", "variant", "rank")
_BATCH = Column("batch_size", "Batch size", "id")


def model_page(model: str, runs: list[Summary], changes: list[Change], overrides: Path | None) -> Files:
    folder, widgets = addresses.model_folder(model), Widgets()
    widgets.tables["runs"] = runs_table({model: runs}, folder, with_models=False)
    widgets.charts["mix"] = mix_chart()
    found = sweeps(runs)
    if found:
        _add_sweeps(found, folder, widgets)
    _add_variants(runs, [change for change in changes if change.pair.against == "baseline"], folder, widgets)
    steps = {change.pair.new.path: change for change in changes if change.pair.against == "previous"}
    series = histories(runs)
    labels = _labels([history[0] for history in series], (*_SETTING, "batch_size"))
    for number, history in enumerate(series, 1):
        _add_history(f"history-{number}", history, steps, folder, widgets)
    return render_page(
        "model.md.j2",
        folder,
        widgets,
        overrides,
        model=model,
        run_count=len(runs),
        incomplete=sum(run.incomplete for run in runs),
        level_pct=100 * LEVEL,
        unnamed_device=any(not is_named_device(sweep.best.fact("device")) for sweep in found),
        histories=[(label, all(run.fact("date") for run in one)) for label, one in zip(labels, series, strict=True)],
    )


def _labels(runs: list[Summary], names: tuple[str, ...]) -> list[str]:
    """The device, variant and batch, and whatever else tells these runs apart."""
    always = ("device", "variant", "batch_size")
    differing = tuple(name for name in names if name in always or len({run.fact(name) for run in runs}) > 1)
    mixed = len({run.time_kind for run in runs}) > 1
    return [(describe(run.facts, differing) or "unknown device") + f" ({run.time_kind})" * mixed for run in runs]


def _links(runs: list[Summary], folder: str) -> list[str]:
    return [addresses.link(folder, addresses.run_folder(run.path)) for run in runs]


def _add_sweeps(found: list[Sweep], folder: str, widgets: Widgets) -> None:
    labels, line = _labels([sweep.best for sweep in found], _SETTING), Column("line", "Series")
    runs = [run for sweep in found for run in sweep.runs]
    points = Table().add(line, [label for label, sweep in zip(labels, found, strict=True) for _ in sweep.runs])
    points.add(_BATCH, [run.fact("batch_size") for run in runs], links=_links(runs, folder))
    points.add(TIME, [run.totals.time_us for run in runs]).add(RATE, [run.inputs_per_s for run in runs])
    widgets.tables["sweep-points"] = points.add(TIME_KIND, [run.time_kind for run in runs])
    kinds = {run.time_kind for run in runs}
    time = kinds.pop().capitalize() if len(kinds) == 1 else "Time"
    shared = {"x": "batch_size", "by": "line", "tip": ["line", "batch_size", "time_us", "inputs_per_s", "time_kind"]}
    widgets.charts["latency"] = Chart(
        "lines", f"{time} by batch size", "sweep-points", {**shared, "values": ["time_us"], "y": time, "log": True}
    )
    widgets.charts["throughput"] = Chart(
        "lines", "Throughput by batch size", "sweep-points", {**shared, "values": ["inputs_per_s"], "y": RATE.label}
    )
    best, level = [sweep.best for sweep in found], [sweep.level or sweep.runs[-1] for sweep in found]
    levels = [
        f"batch {run.fact('batch_size')}" if sweep.level else f"still rising at {run.fact('batch_size')}"
        for sweep, run in zip(found, level, strict=True)
    ]
    table = Table().add(line, labels).add(Column("level", "Levels off at"), levels, links=_links(level, folder))
    table.add(Column("time_us", f"{time} there", "us"), [run.totals.time_us for run in level])
    table.add(Column("best", "Most inputs per second", "number"), [run.inputs_per_s for run in best])
    table.add(Column("batch_size", "At batch", "id"), [r.fact("batch_size") for r in best], links=_links(best, folder))
    widgets.tables["sweeps"] = table


def _add_variants(runs: list[Summary], declared: list[Change], folder: str, widgets: Widgets) -> None:
    changes = {change.pair.new.path: change for change in declared}
    pairs = variants(runs, {path: change.pair.base for path, change in changes.items()})
    if not pairs:
        return
    labels = dict(zip((run.path for run in runs), distinct_labels(runs), strict=True))
    bases, news = [base for base, _ in pairs], [new for _, new in pairs]
    found = [changes.get(run.path) for run in news]
    times = [
        (one.base_us, one.new_us) if one else (base.totals.time_us, new.totals.time_us)
        for one, (base, new) in zip(found, pairs, strict=True)
    ]
    ratios = [one.total_ratio if one else after / before if before else None
              for one, (before, after) in zip(found, times, strict=True)]  # fmt: skip
    links = [
        addresses.link(folder, one.pair.folder) if one else addresses.picker_link(folder, new.path, base.path)
        for one, (base, new) in zip(found, pairs, strict=True)
    ]
    table = Table(options={"noun": "variants"})
    table.add(Column("run", "Run"), [labels[run.path] for run in news], links=_links(news, folder))
    table.add(TIME, [after for _, after in times])
    names = [labels.get(run.path, run.path) for run in bases]
    table.add(Column("baseline", "Baseline"), names, links=_links(bases, folder))
    table.add(Column("base_us", "Its time", "us"), [before for before, _ in times])
    table.add(TOTAL_CHANGE, list(map(change_pct, ratios)))
    widgets.tables["variants"] = table.add(
        VERDICT, [one.verdict if one else "differences" for one in found], links=links
    )


def _add_history(name: str, runs: list[Summary], steps: dict[str, Change], folder: str, widgets: Widgets) -> None:
    runs = runs[::-1]  # the table has the newest first
    changes = [steps.get(run.path) for run in runs]
    pages = _links(runs, folder)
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
