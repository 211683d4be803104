"""`layerbook export`: a file, or all the ranks of a job, as one export."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from layerbook.cli.output import warn_of_losses
from layerbook.cli.targets import job_in_folder
from layerbook.collection.batch import read_cached
from layerbook.collection.loader import entry_of_file, run_of
from layerbook.model.facts import facts_from
from layerbook.model.text import printable
from layerbook.model.trace import Trace
from layerbook.model.units import counted, human
from layerbook.publish.export import export, keep_public_facts


def export_path(path: Path, out: Path) -> None:
    if path.is_dir():
        found = job_in_folder(path)
        traces: list[Trace] = []
        readings = {entry.file: read_cached(entry) for entry in {one.file: one for one in found.entries}.values()}
        for entry, rank in zip(found.entries, found.job.ranks, strict=True):
            trace = readings[entry.file][entry.part]
            assert isinstance(trace, Trace)  # a table is no rank
            # Its file's name may be all that gave its rank, and may give each rank another model.
            trace.facts = facts_from("inferred", rank=rank.rank) | trace.facts
            keep_public_facts(trace, replace(entry, model=found.model))
            traces.append(trace)
        size, sources = export(traces, out), list(readings)
    else:
        with entry_of_file(path) as entry:
            reading = entry.read()
            warn_of_losses(run_of(reading[0], entry))  # which also refuses a trace that gives no run
        for part in reading:
            keep_public_facts(part, entry)
        size, sources = export(reading, out), [path]
    before = human(sum(file.stat().st_size for file in sources), "bytes")
    what = "a trace" if len(sources) == 1 else counted(len(sources), "trace")
    click.echo(printable(f"Wrote {out} ({human(size, 'bytes')}, from {what} of {before})."))
