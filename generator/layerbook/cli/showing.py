"""`layerbook show`: a run or a job, in the form that was asked for."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.plan import advice_of
from layerbook.cli import output
from layerbook.collection.discovery import printable_path
from layerbook.collection.loader import blamed_on, of_kind
from layerbook.model.errors import Problem
from layerbook.model.forks import aside
from layerbook.model.notes import Code
from layerbook.model.run import Run
from layerbook.model.threads import on_thread
from layerbook.report.plan import plan_of
from layerbook.targets.loading import load_target

if TYPE_CHECKING:
    from layerbook.analysis.jobs.job import Job

_CALLS_WORTH_A_FORK = 2000


def show_path(
    path: Path, kind: str | None, layer: str | None, module: str | None, *, as_json: bool, as_markdown: bool
) -> None:
    target = load_target(path, output.warn)
    found, run = (None, target) if isinstance(target, Run) else (target, target.typical_run())
    job = found.job if found else None
    with blamed_on(printable_path(path)):
        run = of_kind(run, kind)
        chosen = None
        if (layer, module) != (None, None):
            from layerbook.analysis.selection import layers_named

            chosen = layers_named(run, layer, module)
    if as_json:
        from layerbook.collection.batch import load_cached
        from layerbook.reduce.whole_file import with_whole_file
        from layerbook.report.run_json import run_json

        # A merged file's totals are of all its processes. An export's are those that its source gives.
        is_merged = found and found.entries[0].part_count > 1 and not _is_export_of_folder(run)
        whole = with_whole_file(run, map(load_cached, found.entries)) if found and is_merged else run
        document = run_json(whole, job)
        if chosen:
            document["layers"] = [document["layers"][position] for position in chosen]
        output.print_json(document)
    elif chosen:
        from layerbook.cli.print_layers import print_layer, print_module

        print_module(run, module or "", chosen) if layer is None else print_layer(run, chosen)
    elif as_markdown:
        from layerbook.report.run_markdown import run_markdown

        click.echo(run_markdown(run, job).encode(), nl=False)
    else:
        _print_in_full(run, job)
    if found:
        output.warn(Problem(rank.path, text) for rank in found.job.ranks for text in rank.problems)
    else:
        output.warn_of_losses(run)


def _print_in_full(run: Run, job: Job | None) -> None:
    """The plan takes about as long as all the rest, with the import of what prints it. So a fork works it out."""
    evidence, is_long = Evidence(run), run.trace is not None and len(run.trace.calls) >= _CALLS_WORTH_A_FORK
    if timing := evidence.timing:
        with on_thread(advice_of(evidence).predictor.prepare, rows=timing.timeline.slice_count):
            # These are cached, or both processes would work them out.
            _ = timing.budget, timing.unprofiled_step_us, timing.replay, evidence.idling
    with aside(partial(plan_of, evidence), is_long=is_long) as wait_for_plan:
        from layerbook.cli.print_run import print_run

        print_run(evidence, job, wait_for_plan)


def _is_export_of_folder(run: Run) -> bool:
    if run.predecessor:
        return run.predecessor.is_one_of_many
    # One of format 2 does not name its source. But the parts of a merged file have a note that says so.
    return bool(run.noted({Code.NARROW_EXPORT})) and not run.noted({Code.SEVERAL_PROCESSES})
