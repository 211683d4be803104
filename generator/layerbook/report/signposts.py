"""Links keep working where what they led to is now part of another page."""

from __future__ import annotations

from pathlib import Path

from layerbook.report import addresses
from layerbook.report.render import Files, render_page
from layerbook.report.widgets import Widgets


def signpost(folder: str, target_folder: str | None, why: str, overrides: Path | None) -> Files:
    """With no target, it leads to the overview."""
    link = addresses.link(folder, target_folder) if target_folder else f"{addresses.root_from(folder)}index.html"
    return render_page("signpost.md.j2", folder, Widgets(), overrides, why=why, link=link)
