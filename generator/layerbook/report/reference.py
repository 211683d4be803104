"""The reference page that every site carries, derived from the declarations in the code."""

from __future__ import annotations

from pathlib import Path

from layerbook.analysis.devices import DEVICES
from layerbook.analysis.findings import RULES
from layerbook.model.columns import COLUMNS
from layerbook.model.facts import FACTS
from layerbook.model.limits import LIMITS
from layerbook.model.parts import Part
from layerbook.report.render import Files, render_page
from layerbook.report.widgets import Widgets


def reference_page(overrides: Path | None) -> Files:
    declared = {
        "rules": RULES,
        "parts": list(Part),
        "devices": DEVICES,
        "columns": COLUMNS.values(),
        "facts": FACTS.values(),
        "limits": LIMITS,
    }
    return render_page("reference.md.j2", "reference", Widgets(), overrides, **declared)
