"""The files of a new site, for `layerbook init`."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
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
            _create(folder / name, content)
        except OSError as error:
            raise SiteError(f"{folder / name}: it cannot be written: {error.strerror}") from None
        written.append(name)
    return written, kept


def config_file(folder: Path) -> Path:
    """MkDocs takes `mkdocs.yml` before `mkdocs.yaml`, so a new one would hide the user's."""
    found = (folder / name for name in ("mkdocs.yml", "mkdocs.yaml") if os.path.lexists(folder / name))
    return next(found, folder / "mkdocs.yml")


def ignored_by_git(folder: Path, names: list[str]) -> list[str]:
    """Those that `git add .` would leave behind. None, without git or outside a repository."""
    try:
        answer = subprocess.run(["git", "check-ignore", "--", *names], cwd=folder, capture_output=True, check=False)
    except OSError:
        return []
    return answer.stdout.decode(errors="replace").splitlines()


def _create(path: Path, content: bytes) -> None:
    """Whole or not at all: a second `init` would keep half a file."""
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()
        raise


def _free_section(docs: Path) -> str:
    """The site's root, unless one of the user's pages has an address that the reports need."""

    def is_free(section: str) -> bool:
        pages = ("index.md", "README.md", "index.html")
        return not any(
            (docs / section / part / page).exists() for part in ("", "find", "compare", "reference") for page in pages
        )

    return next(filter(is_free, (".", "reports", "performance")), "layerbook")


def _starter_files(folder: Path, source: str | None) -> Files:
    starter = TEMPLATES / "starter"
    files = {name: (starter / template).read_bytes() for name, template in _FILES.items()}
    config = config_file(folder)
    if os.path.lexists(config) or any(folder.glob("docs/*")):
        del files["docs/about.md"]  # the site has pages of its own
    section = f"section: {_free_section(folder / 'docs')}"
    files = {config.name: files.pop("mkdocs.yml").replace(b"section: .", section.encode())} | files
    if source is not None and not re.fullmatch(r"[^\n\r]*[/\\.][^\n\r]*", source):
        raise SiteError(f"--source must be a path or a git URL, not `{source}`: Layerbook is on no package index")
    if not (source := source or own_source.git_url()):
        name, wheel = own_source.wheel()
        source = f"./.github/{name}"
        if not os.path.lexists(folder / WORKFLOW):
            files[source[2:]] = wheel
            # Most Python projects ignore wheels, and the nearest .gitignore wins.
            files[".github/.gitignore"] = b"# The workflow installs this wheel.\n!layerbook-*.whl\n"
    workflow = (starter / "workflow.yml").read_text(encoding="utf-8")
    return files | {WORKFLOW: workflow.replace("LAYERBOOK_SOURCE", shlex.quote(source)).encode()}
