"""The table by shape, each row with a link to its layers."""

from __future__ import annotations

from layerbook.analysis.findings.evidence import Evidence
from layerbook.model.units import counted
from layerbook.report.shapes import shape_table
from layerbook.report.widgets import Widgets


def add(evidence: Evidence, widgets: Widgets) -> None:
    if not (rows := evidence.shapes):
        return
    indices = evidence.run.values("index")
    selections = widgets.tables["layers"].options.setdefault("selections", {})
    for number, row in enumerate(rows, 1):
        label = (
            f"{counted(len(row.positions), f'{row.operator} layer')} of the same {'shapes' if row.shapes else 'kernel'}"
        )
        selections[f"shape-{number}"] = {"label": label, "indices": [indices[place] for place in row.positions]}
    widgets.tables["shapes"] = shape_table(rows, [f"#shape-{number}" for number in range(1, len(rows) + 1)])
