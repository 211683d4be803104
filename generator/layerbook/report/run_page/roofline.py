"""The roofline of layers, of kernels and of the whole model."""

from __future__ import annotations

from typing import Any

import numpy as np

from layerbook.analysis.findings.doubts import undercounted_layers
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.roofline import Roof, plottable
from layerbook.analysis.totals import ENOUGH_COVERAGE, flops_coverage
from layerbook.model.columns import COLUMNS, Column
from layerbook.model.run import Run
from layerbook.model.units import counted, human
from layerbook.report.widgets import Chart, Widgets

_BOUND = Column(
    "bound", "Bound by", "text", "Which side of the ridge the layer lies on; suspect where its counters are."
)
_OF_ROOF = Column(
    "roof_pct", "Of its roof", "pct", "Throughput over the most that the device allows at this intensity."
)


def roof_options(roofs: list[Roof]) -> list[dict[str, Any]]:
    return [
        {"label": roof.label, "gflops": roof.gflops, "gb_per_s": roof.gb_per_s, "ridge": roof.ridge} for roof in roofs
    ]


def add(evidence: Evidence, widgets: Widgets) -> None:
    run, totals, roof = evidence.run, evidence.totals, evidence.roof
    shown = plottable(run)
    if not shown.any():
        return
    suspects = undercounted_layers(evidence)
    _label_layers(evidence, widgets, suspects)
    roofs = roof_options([roof] if isinstance(roof, Roof) else [])
    whole = {"intensity": totals.intensity, "gflops_per_s": totals.gflops_per_s, "suspect": bool(suspects)}
    tip = ["index", "name", "type", "duration_us", "flops", "bound", "roof_pct"]
    has_whole = shown.sum() > 1 and flops_coverage(run) >= ENOUGH_COVERAGE
    options = {"roofs": roofs, "whole": whole if has_whole else None, "tip": tip}
    widgets.charts["roofline"] = Chart("roofline", f"Roofline of {run.rows}s", "layers", options)
    _add_kernels(run, widgets, roofs)


def remarks(evidence: Evidence) -> list[str]:
    """The sentences that go beside the chart."""
    run, roof, shown = evidence.run, evidence.roof, plottable(evidence.run)
    if isinstance(roof, Roof):
        peaks = f"{human(roof.gflops, 'gflops')} and {human(roof.gb_per_s * 1e9, 'bytes')}/s"
        remarks = [f"{roof.label}: {peaks}, so the ridge lies at {human(roof.ridge, 'intensity')}."]
    else:
        remarks = [f"There is no roof, because {roof.reason}. Declare peak_gflops and peak_gb_per_s to draw one."]
    if not run.has("dram_bytes"):
        remarks.append("FLOPs and bytes are estimated from shapes; real traffic may be higher.")
    elif run.origins.get("flops") == "lower bound":
        remarks.append("FLOPs are a lower bound, so points may belong further up and to the right.")
    if not shown.all():
        left_out = np.flatnonzero(~shown).tolist()
        cost = evidence.cost(evidence.time_of(left_out))
        remarks.append(
            f"Not plotted, for lack of FLOPs, bytes or a kernel: {counted(len(left_out), run.rows)} ({cost})."
        )
    return remarks


def _label_layers(evidence: Evidence, widgets: Widgets, suspects: list[int]) -> None:
    run, roof, table = evidence.run, evidence.roof, widgets.tables["layers"]
    shown, intensity = plottable(run), run.numbers("intensity")
    bounds = np.full(len(shown), None)
    if isinstance(roof, Roof):
        bounds[shown] = np.where(intensity[shown] < roof.ridge, "memory", "compute")
        reached = np.full(len(shown), np.nan)
        reached[shown] = 100 * run.numbers("gflops_per_s")[shown] / roof.attainable(intensity[shown])
        reached[suspects] = np.nan
        table.add(_OF_ROOF, reached.round(2))
    bounds[suspects] = "suspect"
    table.add(_BOUND, bounds)
    for position in suspects if "memory_bound" in table.data else ():
        table.data["memory_bound"][position] = None


def _add_kernels(run: Run, widgets: Widgets, roofs: list[dict[str, Any]]) -> None:
    counted_ones = [
        kernel if kernel.flops and kernel.dram_bytes and kernel.duration_us else None for kernel in run.kernel_rows
    ]
    if "kernels" in widgets.tables and any(counted_ones):
        table = widgets.tables["kernels"]
        table.add(COLUMNS["intensity"], [one and (one.flops or 0) / (one.dram_bytes or 1) for one in counted_ones])
        table.add(COLUMNS["gflops_per_s"], [one and (one.flops or 0) / one.duration_us / 1e3 for one in counted_ones])
        options = {"roofs": roofs, "tip": ["name", "duration_us", "launches", "flops"]}
        if run.rows != "kernel":
            widgets.charts["kernel-roofline"] = Chart("roofline", "Roofline of kernels", "kernels", options)
