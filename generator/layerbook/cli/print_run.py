"""One run, for `layerbook show`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from layerbook.analysis.breakdown import by_family, slowest
from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.totals import shares_pct
from layerbook.cli.printer import Printer
from layerbook.model.kinds import kinds_of
from layerbook.model.run import Run
from layerbook.model.units import human, listed
from layerbook.report.budget import budget_title, critical_path, python_by_function, shares, waits_sentence
from layerbook.report.figures import fact_figures, gain_text, headline_figures, largest_holdings, peak_sentence
from layerbook.report.phases import phase_shares
from layerbook.report.plan import Plan, untold_findings
from layerbook.report.shapes import worst_shapes

if TYPE_CHECKING:  # a single run should not wait for the analysis of jobs
    from layerbook.analysis.jobs.job import Job

_BAR_CELLS = 40
_MOST_ROWS = 10
_MOST_ON_PATH = 8


def _print_budget(out: Printer, evidence: Evidence) -> None:
    if evidence.timing and (parts := shares(evidence.timing)):
        out.heading(budget_title(evidence.run, evidence.timing))
        rows = (
            [
                one.label,
                human(one.time_us, "us"),
                human(one.share_pct, "pct"),
                "#" * round(one.share_pct * _BAR_CELLS / 100),
            ]
            for one in parts
        )
        out.table(["", ">", ">", ""], rows)
    if phases := phase_shares(evidence.run):
        out.heading(f"The same {evidence.run.basis} by phase of training")
        out.table(
            ["", ">", ">"], ([one.label, human(one.time_us, "us"), human(one.share_pct, "pct")] for one in phases)
        )


def _print_findings(out: Printer, plan: Plan, evidence: Evidence) -> None:
    findings = untold_findings(evidence, plan.cards)
    # With a budget, the largest family need not be what holds the step up.
    first = ("fix",) if evidence.timing else ("headline", "fix")
    lead = "Also worth a look" if plan.cards else "What to look at first"
    for title, kinds in ((lead, first), ("Doubts about the measurement", ("doubt",))):
        rows = []
        for one in (finding for finding in findings if finding.kind in kinds):
            has_places = one.layers and one.kind != "headline"
            places = f" See {listed([f'#{index}' for index in one.layers])}." if has_places else ""
            rows.append([one.rule, "" if one.prediction else gain_text(one), one.full_message + places])
        if rows:
            out.heading(title)
            out.table([">", ">", ""], rows)


def _print_plan(out: Printer, plan: Plan, evidence: Evidence) -> None:
    if plan.stairs:
        out.heading(plan.title)
        longest_us = max(one.time_us for one in plan.stairs)
        rows = (
            [one.label, human(one.time_us, "us"), one.range_text, "#" * round(_BAR_CELLS * one.time_us / longest_us)]
            for one in plan.stairs
        )
        out.table(["", ">", "", ""], rows)
        out.line(" ".join(plan.remarks))
    for card in plan.cards:
        out.heading(f"{card.title} (--fix {card.name})" if evidence.timing else card.title)
        out.line(f"{card.evidence} {card.gain}.")
        for line in card.change:
            out.line(f"    {line}", "cyan")
        if card.where:
            out.line(f"Where: {card.where}")
        out.line(f"Caution: {card.caution}")


def _print_python(out: Printer, evidence: Evidence) -> None:
    if functions := python_by_function(evidence.timing):
        out.heading("Python by function")
        rows = ([one.name, one.place or "", human(one.time_us, "us"), human(one.share_pct, "pct")] for one in functions)
        out.table(["Function", "Source", ">Time", ">Of the step"], rows)


def _print_path(out: Printer, evidence: Evidence) -> None:
    if evidence.timing and (path := critical_path(evidence, _MOST_ON_PATH)):
        out.heading("Critical path")
        rows = ([one.name, one.part_label, human(one.time_us, "us"), human(one.share_pct, "pct")] for one in path)
        out.table(["Kernel, or what the host did", "Part", ">On the path", ">Share"], rows)
        if waits := waits_sentence(evidence.timing):
            out.line(waits)


def _print_peak(out: Printer, evidence: Evidence) -> None:
    if peak := evidence.peak:
        out.heading("Memory at the peak")
        out.line(peak_sentence(peak))
        out.table(["", ">"], ([owner, human(size, "bytes")] for owner, size in largest_holdings(peak)))


def _print_kinds(out: Printer, run: Run) -> None:
    kinds = kinds_of(run.step_rows)
    if len(kinds) > 1:
        out.heading("Kinds of step")
        rows = (
            [
                kind.name,
                f"{kind.step_count:,}",
                human(kind.median_us, "us"),
                "shown here" if kind.name == run.kind else f"--kind {kind.name}",
            ]
            for kind in kinds
        )
        out.table(["Kind", ">Steps", ">Median", "Its layers"], rows)


def _print_slowest(out: Printer, evidence: Evidence) -> None:
    run = evidence.run
    if table := worst_shapes(evidence, _MOST_ROWS):
        out.heading("By shape" if run.has("input_shape") else "By operator and kernel")
        out.preview(table)
        return
    indices, names, types, times = map(run.values, ("index", "name", "type", run.time_key))
    layer_shares = shares_pct(run.numbers(run.time_key), evidence.totals.layers_us)
    out.heading(f"Slowest {run.rows}s")
    out.table(
        [">#", "Name", "Type", ">Time", ">Share"],
        (
            [str(indices[p]), names[p], types[p] or "", human(times[p], "us"), human(layer_shares[p], "pct")]
            for p in slowest(run, _MOST_ROWS)
        ),
    )


def print_run(evidence: Evidence, job: Job | None, wait_for_plan: Callable[[], Plan]) -> None:
    """For a job, the evidence is of its typical rank."""
    out, run = Printer(), evidence.run
    out.line(f"{run.fact('model')} ({run.producer})", "bold")
    if job:
        from layerbook.cli.print_job import print_job

        print_job(out, job)
    out.line(
        "; ".join(f"{f.label}: {f.value}" + (f" ({f.remark})" if f.remark else "") for f in fact_figures(run.facts))
    )
    out.line()
    out.table(["", ">", ""], headline_figures(evidence))
    _print_budget(out, evidence)

    # The plan may be under way on another core. So all else is worked out first; the evidence keeps its findings.
    find(evidence)
    details, plan = _details(evidence), wait_for_plan()
    _print_plan(out, plan, evidence)
    _print_kinds(out, run)
    _print_findings(out, plan, evidence)
    out.write(details)


def _details(evidence: Evidence) -> str:
    out, run, totals = Printer(is_held=True), evidence.run, evidence.totals
    _print_python(out, evidence)
    _print_path(out, evidence)

    families = by_family(run)
    durations = families.combined("duration_us")
    rows = zip(families.labels, families.counts, durations, shares_pct(durations, totals.layers_us), strict=True)
    out.heading("Time by family")
    out.table(
        ["Family", f">{run.rows.capitalize()}s", ">Time", ">Share"],
        ([name, str(count), human(time, "us"), human(share, "pct")] for name, count, time, share in rows),
    )

    _print_slowest(out, evidence)
    _print_peak(out, evidence)
    if notes := [note.text for note in run.notes if note.kind in ("reading", "limit")]:
        out.heading("About this trace")
        for note in notes:
            out.line(f"- {note}")
    return out.held
