"""A run as about a page of Markdown, to paste into a pull request or hand to a coding agent."""

from __future__ import annotations

from typing import NamedTuple

from layerbook.analysis.breakdown import slowest
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.jobs.job import Job
from layerbook.model.finding import Finding
from layerbook.model.kinds import kinds_of
from layerbook.model.notes import PROBLEMS
from layerbook.model.run import Run
from layerbook.report import budget, job_tables
from layerbook.report.figures import fact_figures, gain_text, headline_figures, peak_sentence
from layerbook.report.plan import plan_of, untold_findings
from layerbook.report.render import render
from layerbook.report.shapes import worst_shapes

_MOST_FINDINGS = 5
_MOST_NAMED = 3
_MOST_LAYERS = 5


class _Item(NamedTuple):
    finding: Finding
    gain: str
    names: list[str]  # of its first layers: a number such as #12 would become a link to an issue
    unnamed: int


class _Layer(NamedTuple):
    name: str
    time_us: float
    share_pct: float | None


def run_markdown(run: Run, job: Job | None = None) -> str:
    """For a job, `run` is its typical rank."""
    evidence = Evidence(run)
    timing, layers_us, kinds = evidence.timing, evidence.totals.layers_us, kinds_of(run.step_rows)
    plan = plan_of(evidence)
    items = [_item(finding, evidence) for finding in untold_findings(evidence, plan.cards)]
    fixes = [item for item in items if item.finding.kind == "fix"]
    times = evidence.times.tolist()
    return render(
        "run_summary.md.j2",
        run=run,
        facts=[fact for fact in fact_figures(run.facts) if fact.remark],
        job=job,
        job_figures=job_tables.job_figures(job) if job else [],
        job_tables=[job_tables.ranks_table(job, job_tables.lines_of(job)), job_tables.traffic_table(job, _MOST_LAYERS)]
        if job
        else [],
        figures=headline_figures(evidence),
        problems=run.noted(PROBLEMS),
        budget=budget.shares(timing),
        budget_title=budget.budget_title(run, timing) if timing else "",
        kinds=kinds if len(kinds) > 1 else [],
        fixes=fixes[:_MOST_FINDINGS],
        further_fixes=len(fixes[_MOST_FINDINGS:]),
        doubts=[item for item in items if item.finding.kind == "doubt"],
        path=budget.critical_path(evidence, _MOST_LAYERS),
        plan=plan,
        layers=[
            _Layer(evidence.names[place], times[place], 100 * times[place] / layers_us if layers_us else None)
            for place in slowest(run, _MOST_LAYERS)
        ],
        shapes=worst_shapes(evidence, _MOST_LAYERS),
        peak=peak_sentence(evidence.peak),
    )


def _item(finding: Finding, evidence: Evidence) -> _Item:
    names = [evidence.names[evidence.positions[index]] for index in finding.layers[:_MOST_NAMED]]
    return _Item(finding, gain_text(finding), names, len(finding.layers) - len(names))
