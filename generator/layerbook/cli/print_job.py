"""What `layerbook show` says of a job, before it comes to a typical rank."""

from __future__ import annotations

from layerbook.analysis.jobs.job import Job
from layerbook.analysis.jobs.verdict import verdict_of
from layerbook.cli.printer import Printer
from layerbook.report import job_tables


def print_job(out: Printer, job: Job) -> None:
    out.line(verdict_of(job), "bold")
    for caution in job.cautions:
        out.line(f"- {caution}")
    out.line()
    out.table(["", ">", ""], job_tables.job_figures(job))
    out.heading(job_tables.budgets_title(job))
    out.preview(job_tables.ranks_table(job, job_tables.lines_of(job)))
    if traffic := job_tables.traffic_table(job):
        out.heading(
            "Collectives" if traffic.size <= traffic.preview else f"The costliest of {traffic.size:,} collectives"
        )
        out.preview(traffic)
    out.heading(f"Rank {job.ranks[job.typical].rank}, a typical one")
