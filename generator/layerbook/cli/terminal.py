"""Prints for people at a terminal, and plainly when piped."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable

import click
import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from layerbook.analysis.breakdown import by_family, slowest
from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.totals import shares_pct, totals_of
from layerbook.model.run import Run
from layerbook.model.text import printable
from layerbook.model.units import human, listed
from layerbook.report.figures import fact_figures, gain_text, headline_figures

_PIPED_WIDTH = 160


def print_json(document: object) -> None:
    text = msgspec.json.encode(document).decode()
    # Escaped beyond ASCII, it survives any console's encoding and holds no terminal control.
    click.echo(re.sub(r"[^\x00-\x7e]+", lambda match: _escaped(match[0]), text))


def _escaped(text: str) -> str:
    digits = text.encode("utf-16-be").hex()
    return "".join(f"\\u{digits[place : place + 4]}" for place in range(0, len(digits), 4))


def print_warnings(run: Run) -> None:
    for note in run.notes:
        if note.kind == "warning":
            click.echo(printable(f"Warning: {run.path}: {note.text}"), err=True)


class Printer:
    def __init__(self) -> None:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="replace")
        self._console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False)

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(self, columns: list[str], rows: Iterable[Iterable[str]]) -> None:
        """A column whose title starts with `>` is set to the right."""
        table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(c.strip(">") for c in columns))
        for title in columns:
            right = title.startswith(">")
            table.add_column(title.lstrip(">"), justify="right" if right else "left", no_wrap=right, overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        with self._console.capture() as captured:
            self._console.print(table)
        self._console.file.write(re.sub(r" +\n", "\n", captured.get()))


def _print_findings(out: Printer, run: Run) -> None:
    findings = find(Evidence(run))
    for title, kinds in (("What to look at first", ("headline", "fix")), ("Doubts about the measurement", ("doubt",))):
        rows = []
        for one in (finding for finding in findings if finding.kind in kinds):
            places = (
                f" See {listed([f'#{index}' for index in one.layers])}."
                if one.layers and one.kind != "headline"
                else ""
            )
            rows.append([one.rule, gain_text(one), one.message + places])
        if rows:
            out.heading(title)
            out.table([">", ">", ""], rows)


def print_run(run: Run) -> None:
    out, totals = Printer(), totals_of(run)
    out.line(f"{run.fact('model')} ({run.producer})", "bold")
    out.line("; ".join(f"{f.label}: {f.value}" + (f" ({f.remark})" if f.remark else "") for f in fact_figures(run)))
    out.line()
    out.table(["", ">", ""], headline_figures(run, totals))
    _print_findings(out, run)

    families = by_family(run)
    durations = families.combined("duration_us")
    rows = zip(families.labels, families.counts, durations, shares_pct(durations, totals.duration_us), strict=True)
    out.heading("Time by family")
    out.table(
        ["Family", f">{run.rows.capitalize()}s", ">Time", ">Share"],
        ([name, str(count), human(time, "us"), human(share, "pct")] for name, count, time, share in rows),
    )

    indices, names, types, times = map(run.values, ("index", "name", "type", "duration_us"))
    shares = shares_pct(run.numbers("duration_us"), totals.duration_us)
    out.heading(f"Slowest {run.rows}s")
    out.table(
        [">#", "Name", "Type", ">Time", ">Share"],
        (
            [str(indices[p]), names[p], types[p] or "", human(times[p], "us"), human(shares[p], "pct")]
            for p in slowest(run, 10)
        ),
    )
    if notes := [note.text for note in run.notes if note.kind in ("reading", "limit")]:
        out.heading("About this trace")
        for note in notes:
            out.line(f"- {note}")
