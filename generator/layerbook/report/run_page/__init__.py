"""The page of one run. Each module here adds the tables and charts of one section, where the run has its data."""

from __future__ import annotations

from pathlib import Path

from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.model.columns import COLUMNS
from layerbook.model.run import Run
from layerbook.report import addresses
from layerbook.report.figures import fact_figures, headline_figures
from layerbook.report.render import Files, render_page
from layerbook.report.run_page import gpu, kernels, layers, memory, modules, roofline, steps, time
from layerbook.report.run_page.findings import shown_findings
from layerbook.report.summary import describe
from layerbook.report.widgets import Widgets

# What a reader may look for in the layer table, and the columns that would hold it.
_EXPECTED = {
    "type": ("type",),
    "shapes": ("shape", "input_shape", "output_shape"),
    "GPU time": ("gpu_us",),
    "FLOPs": ("flops",),
    "DRAM traffic": ("dram_bytes",),
    "occupancy": ("occupancy_pct",),
    "memory": ("allocated_bytes", "peak_bytes", "in_use_bytes", "output_bytes"),
}


def run_page(run: Run, overrides: Path | None) -> Files:
    evidence, widgets = Evidence(run), Widgets()
    folder, totals = addresses.run_folder(run.path), evidence.totals
    for section in (layers, time, steps, gpu, kernels, memory):
        section.add(run, totals, widgets)
    modules.add(evidence, widgets)
    roofline_remarks = roofline.add(evidence, widgets)
    findings = shown_findings(run, find(evidence), widgets)
    model = str(run.fact("model"))
    return render_page(
        "run.md.j2",
        folder,
        widgets,
        overrides,
        run=run,
        totals=totals,
        model=model,
        model_link=addresses.link(folder, addresses.model_folder(model)),
        title=describe(run.facts, ("model", "variant", "device", "batch_size", "rank", "commit")),
        facts=fact_figures(run),
        figures=headline_figures(run, totals),
        findings=findings,
        roofline_remarks=roofline_remarks,
        gpu_figures=gpu.figures(run, totals),
        notes={
            kind: [note.text for note in run.notes if note.kind == kind] for kind in ("warning", "reading", "limit")
        },
        missing=[what for what, keys in _EXPECTED.items() if not any(map(run.has, keys))],
        origins={COLUMNS[key].label: origin for key, origin in run.origins.items() if run.has(key)},
    )
