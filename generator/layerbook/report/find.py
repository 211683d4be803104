"""The page that finds a layer in any run, and its index."""

from __future__ import annotations

from pathlib import Path

import msgspec

from layerbook.analysis.summary import Summary, title_of
from layerbook.model.run import Run
from layerbook.report import addresses
from layerbook.report.render import Files, render_page
from layerbook.report.widgets import Widgets


class Searchable(msgspec.Struct):
    """One run's part of the index, as JSON that is ready to join."""

    layers: bytes  # columns of index, name, type and shape; the same for most runs of a model
    times: bytes


def searchable(run: Run) -> Searchable:
    shapes = [run.values(key) for key in ("shape", "input_shape", "output_shape") if run.has(key)]
    joined = [" → ".join(filter(None, parts)) for parts in zip(*shapes, strict=True)]
    times = [time and float(f"{time:.5g}") for time in run.values("duration_us")]
    layers = [run.values("index"), run.values("name"), run.values("type"), joined]
    return Searchable(msgspec.json.encode(layers), msgspec.json.encode(times))


def find_page(runs: list[tuple[Summary, Searchable]], overrides: Path | None) -> Files:
    structures: dict[bytes, int] = {}
    entries = [
        {
            "title": title_of(summary.facts),
            "link": addresses.run_link("find", summary.path),
            "structure": structures.setdefault(part.layers, len(structures)),
            "times": msgspec.Raw(part.times),
            "total": summary.totals.duration_us,
        }
        for summary, part in runs
    ]
    widgets = Widgets(extra={"runs": entries, "structures": list(map(msgspec.Raw, structures))})
    layer_count = sum(summary.layer_count for summary, _ in runs)
    return render_page("find.md.j2", "find", widgets, overrides, layer_count=layer_count, run_count=len(runs))
