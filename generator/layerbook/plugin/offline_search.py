"""Makes Material's search work on file://. Material's own `offline` plugin does so with a script from a CDN."""

from __future__ import annotations

import json
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig

from layerbook.report.render import TEMPLATES

_SHIM = "search/offline.js"


def _wanted(config: MkDocsConfig) -> bool:
    # With directory URLs, no link of the site works on file:// anyway.
    plugins = config.plugins
    return "material/search" in plugins and "material/offline" not in plugins and not config.use_directory_urls


def configure(config: MkDocsConfig) -> None:
    if _wanted(config) and _SHIM not in config.extra.setdefault("polyfills", []):
        config.extra["polyfills"].append(_SHIM)


def write(config: MkDocsConfig) -> None:
    site = Path(config.site_dir)
    index, worker = site / "search/search_index.json", next(site.glob("assets/javascripts/workers/search.*.js"), None)
    if _wanted(config) and index.is_file() and worker:
        index.with_suffix(".js").write_bytes(b"var __index = " + index.read_bytes())
        shim = (TEMPLATES / "assets/offline-search.js").read_text(encoding="utf-8")
        source = json.dumps(worker.read_text(encoding="utf-8"))
        (site / _SHIM).write_text(shim.replace("WORKER_SOURCE", source), encoding="utf-8")
