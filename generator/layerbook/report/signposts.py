"""Links to a file's address keep working where the file only serves another's report."""

from __future__ import annotations

from pathlib import Path

from layerbook.report import addresses
from layerbook.report.render import Files, render_page
from layerbook.report.widgets import Widgets


def signposts(path: str, model: str, served_path: str | None, overrides: Path | None) -> Files:
    """At the addresses of its run and of its model. They lead to the run that it serves, or else to the overview."""
    files: Files = {}
    for folder in (addresses.run_folder(path), addresses.model_folder(model)):
        link = addresses.run_link(folder, served_path) if served_path else f"{addresses.root_from(folder)}index.html"
        target = f"the report of {served_path}" if served_path else "the overview"
        files |= render_page("signpost.md.j2", folder, Widgets(), overrides, path=path, link=link, target=target)
    return files
