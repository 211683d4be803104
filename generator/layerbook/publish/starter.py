"""The files of a new site, for `layerbook init`."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from layerbook.model.errors import SiteError
from layerbook.publish import own_source
from layerbook.report.render import TEMPLATES, Files

WORKFLOW = ".github/workflows/layerbook.yml"
_FILES = {
    "mkdocs.yml": "mkdocs.yml",
    "docs/about.md": "about.md",
    "traces/.meta.yml": "meta.yml",
    ".gitignore": "gitignore",
}


def init(folder: Path, source: str | None) -> tuple[list[str], list[str]]:
    """Gives the files that it wrote, and those that were there already."""
    written, kept = [], []
    for name, content in _starter_files(folder, source).items():
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(folder / name):
                kept.append(name)
                continue
            with (folder / name).open("xb") as file:
                file.write(content)
        except OSError as error:
            raise SiteError(f"{folder / name}: it cannot be written: {error.strerror}") from None
        written.append(name)
    return written, kept


def _starter_files(folder: Path, source: str | None) -> Files:
    starter = TEMPLATES / "starter"
    files = {name: (starter / template).read_bytes() for name, template in _FILES.items()}
    if os.path.lexists(folder / "mkdocs.yml") or any(folder.glob("docs/*")):
        del files["docs/about.md"]  # the site has pages of its own
    if (folder / "docs/index.md").exists():
        files["mkdocs.yml"] = files["mkdocs.yml"].replace(b"section: .", b"section: reports")
    if source is not None and not re.fullmatch(r"[^\n\r]*[/\\.][^\n\r]*", source):
        raise SiteError(f"--source must be a path or a git URL, not `{source}`: Layerbook is on no package index")
    if not (source := source or own_source.git_url()):
        name, wheel = own_source.wheel()
        source = f"./.github/{name}"
        if not os.path.lexists(folder / WORKFLOW):
            files[source[2:]] = wheel
    workflow = (starter / "workflow.yml").read_text(encoding="utf-8")
    return files | {WORKFLOW: workflow.replace("LAYERBOOK_SOURCE", shlex.quote(source)).encode()}
