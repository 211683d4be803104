"""The table by shape, as the page, the terminal and Markdown all show it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from layerbook.analysis.breakdown import slowest
from layerbook.analysis.by_shape import ShapeRow, repeats_itself
from layerbook.analysis.findings.evidence import Evidence
from layerbook.model.columns import COLUMNS, Column
from layerbook.report.widgets import Table

BOUND = Column(
    "bound",
    "Bound by",
    "text",
    "The nearer peak: compute or memory. Latency for brief kernels far from both, and cache for what beats the memory.",
)
OF_ROOF = Column("roof_pct", "Of its roof", "pct", "Its share of the nearer peak, at its own precision.")
LOST = Column("lost_us", "Time lost", "us", "Its time beyond what it would take at its roof.")

_COLUMNS: tuple[tuple[Column, Callable[[ShapeRow], Any]], ...] = (
    (Column("operator", "Operator"), lambda row: row.operator),
    (COLUMNS["input_shape"], lambda row: row.shapes),
    (COLUMNS["kernel"], lambda row: row.kernel if row.kernel != row.operator else None),
    (Column("duration_us", "Time", "us", "Of all its calls."), lambda row: row.time_us),
    (LOST, lambda row: row.lost_us),
    (OF_ROOF, lambda row: row.roof_pct),
    (BOUND, lambda row: row.bound),
    (COLUMNS["gflops_per_s"], lambda row: row.gflops_per_s),
    (COLUMNS["gb_per_s"], lambda row: row.gb_per_s),
    (Column("calls", "Calls", "count", "In one step."), lambda row: row.calls),
    (COLUMNS["precision"], lambda row: row.precision),
)


def shape_table(rows: list[ShapeRow], links: list[str] | None = None, preview: int = 10) -> Table:
    table = Table(preview=preview, options={"noun": "shapes"}, names=("operator", "input_shape"))
    has_shapes = any(row.shapes for row in rows[:preview])
    for column, read in _COLUMNS:
        values = list(map(read, rows))
        is_aside = (column.key == "kernel" and has_shapes) or not any(values[:preview])
        table.add(column, values, links=links if column.key == "operator" else None, hidden=is_aside)
    return table


def replaces_slowest(evidence: Evidence, most: int) -> bool:
    """Whether a list of so many slowest layers would only repeat a row of this table."""
    return repeats_itself(evidence.shapes, slowest(evidence.run, most))


def worst_shapes(evidence: Evidence, most: int) -> Table | None:
    """For a short report, which has room for either this or the slowest layers."""
    has_roofs = any(row.roof_pct for row in evidence.shapes[:most])
    return shape_table(evidence.shapes[:most], preview=most) if has_roofs or replaces_slowest(evidence, most) else None
