"""Where the traces lie within `docs/`, MkDocs would copy them to the site, with all that is private in them."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path

from mkdocs.structure.files import Files

from layerbook.collection.discovery import printable_path

# What a site's own pages are made of. All else there may be a profiler's, even where we cannot read it.
_OF_PAGES = frozenset(
    [
        ".md",
        ".markdown",
        ".html",
        ".css",
        ".js",
        ".png",
        ".jpg",
        ".jpeg",
        ".gif",
        ".svg",
        ".webp",
        ".ico",
        ".pdf",
        ".woff",
        ".woff2",
    ]
)


def leave_out_traces(files: Files, docs: Path, traces: Path, runs: Container[str]) -> None:
    """`runs` are the paths that gave a run: a table in Markdown is a trace too."""
    docs, traces = docs.resolve(), traces.resolve()
    for file in list(files):
        if file.src_dir is None or Path(file.src_dir).resolve() != docs:
            continue
        path = docs / file.src_uri
        if not path.is_relative_to(traces) or (path.parent == docs and path.name == "CNAME"):
            continue
        if path.suffix.lower() not in _OF_PAGES or printable_path(path.relative_to(traces)) in runs:
            files.remove(file)
