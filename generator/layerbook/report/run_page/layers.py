"""The table of all layers, which also feeds every chart that has a mark per layer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from layerbook.analysis.totals import Totals, shares_pct
from layerbook.model.columns import COLUMNS, Column
from layerbook.model.layers import ratio_parts
from layerbook.model.run import Run
from layerbook.report.widgets import SHARE, Chart, Table, Widgets

MOST_COLUMNS = 150  # a browser takes minutes over thousands
_HIDDEN_AT_FIRST = (
    "min_us",
    "max_us",
    "module",
    "full_name",
    "dram_bytes",
    "tensor_bytes",
    "parameter_bytes",
    "memory_bound",
    "peak_gflops",
)


def add(run: Run, totals: Totals, widgets: Widgets) -> None:
    table = Table(preview=0, interactive=True, options={"anchor": "layer", "noun": f"{run.rows}s"})
    for key in list(run.columns)[:MOST_COLUMNS]:
        values = run.values(key)
        says_nothing = not any(values) or (
            key in ("gpu_us", "type") and values == run.values("name" if key == "type" else run.time_key)
        )
        hidden = key not in ("index", "duration_us", "mean_us") and (says_nothing or _hidden_at_first(run, key))
        table.add(column_of(run, key), run.columns[key], hidden=hidden)
        if key == run.time_key:
            table.add(SHARE, shares_pct(run.numbers(key), totals.layers_us).round(4))
    widgets.tables["layers"] = table


def _hidden_at_first(run: Run, key: str) -> bool:
    return key in _HIDDEN_AT_FIRST and not (key == "dram_bytes" and not run.has("dram_read_bytes"))


def column_of(run: Run, key: str) -> Column:
    """A column, with a label that says so where its values were not recorded as such."""
    column = run.column(key)
    if key == "duration_us" and run.has("mean_us"):
        return replace(column, label="Typical time")
    source = ratio_parts(key, run.columns)[0] if column.combine == "ratio of sums" else key
    origin = run.origins.get(source)
    return replace(column, label=f"{column.label} ({origin})") if origin else column


def layer_link(index: int) -> str:
    return f"#layer-{index}"


def per_layer(run: Run, what: str, keys: list[str], **options: Any) -> Chart:
    """A bar per layer. One column is coloured by family; several are stacked."""
    label = column_of(run, keys[0]).label if len(keys) == 1 else what
    order = "in execution order" if run.ordered else "in the file's order"
    axes = {"x": f"{run.rows.capitalize()}, {order}", "y": label, "unit": COLUMNS[keys[0]].unit}
    return Chart("sequence", f"{what} per {run.rows}", "layers", {"values": keys, **axes, **options})
