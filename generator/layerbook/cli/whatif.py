"""`layerbook whatif`: a run's step as a replay predicts it."""

from __future__ import annotations

from pathlib import Path

from layerbook.analysis.findings import doubts
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.timing.options import caveats_of
from layerbook.analysis.timing.scales import Scale, change_of
from layerbook.analysis.timing.timing import Timing
from layerbook.cli import output
from layerbook.cli.printer import Printer
from layerbook.collection.loader import entry_of_file, of_kind, run_of
from layerbook.model.errors import TraceError
from layerbook.model.notes import DISTORTING, Code
from layerbook.model.units import human
from layerbook.report.comparison.words import change_pct

SCHEMA = 1


def print_whatif(file: Path, scales: list[Scale], kind: str | None, *, as_json: bool) -> None:
    with entry_of_file(file) as entry:
        evidence = Evidence(of_kind(run_of(entry.read(), entry), kind))
        evidence.timing = Timing.of(evidence.run, kind)
        run, timing = evidence.run, evidence.timing
        if not timing:
            cause = (
                "this export has format 1; export its trace again"
                if run.noted({Code.OLD_EXPORT})
                else "this is a table"
            )
            raise TraceError(f"a replay needs a trace that says when things happened, and {cause}")
        predicted_us = timing.predict_us(change_of(scales, timing.trace))
    missing = doubts.missing_work(evidence)
    cautions = run.noted(DISTORTING) + ([missing.message] if missing else []) + caveats_of(timing)
    if as_json:
        output.print_json(
            {"schema": SCHEMA, "step_us": timing.step_us, "predicted_us": predicted_us, "cautions": cautions}
        )
    else:
        out = Printer()
        change = human(change_pct(predicted_us / timing.step_us if timing.step_us else None), "change_pct")
        what = f"mean {kind + ' ' if kind else ''}step" if run.basis == "step" else "capture"
        times = f"{human(timing.step_us, 'us')} to about {human(predicted_us, 'us')} ({change})"
        out.line(f"Predicted with {', '.join(map(str, scales)) or 'no change'}: the {what} goes from {times}.", "bold")
        for caution in cautions:
            out.line(f"- {caution}")
    output.warn_of_losses(run)
