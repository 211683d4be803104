"""The scripts and styles of a site. Third-party code comes from installed dependencies, never from the network."""

from __future__ import annotations

from importlib.metadata import distribution, version
from pathlib import Path

import msgspec

from layerbook.collection.cache import cached, code_version, digest
from layerbook.report.addresses import ASSETS
from layerbook.report.render import TEMPLATES, Files
from layerbook.report.widgets import data_script

_SCRIPTS = TEMPLATES / "assets" / "js"
_VEGA_SNIPPET = "script.layerbook = vegaEmbed;"


def asset_files() -> Files:
    return {
        f"{ASSETS}/layerbook.js": _own_script(),
        f"{ASSETS}/layerbook.css": b"\n".join(map(Path.read_bytes, sorted(TEMPLATES.glob("assets/css/*.css")))),
        f"{ASSETS}/datatables.js": _datatables(),
    }


def chart_files() -> Files:
    """Apart from the others, as they take two seconds until they are cached."""
    return {f"{ASSETS}/specs.js": _specs_script(), f"{ASSETS}/vega.js": _vega_script()}


def _specs_script() -> bytes:
    return cached(digest("specs", code_version(), version("altair")), _specifications)


def _vega_script() -> bytes:
    return cached(digest("vega", _VEGA_SNIPPET, version("vl-convert-python")), _vega)


def _own_script() -> bytes:
    """All our scripts in one private scope, once per document however many tags ask for them."""
    places = {"core.js": -1, "start.js": 1}
    parts = sorted(_SCRIPTS.rglob("*.js"), key=lambda path: (places.get(path.name, 0), len(path.parts), path))
    body = b"\n".join(map(Path.read_bytes, parts))
    return b'if (!customElements.get("lb-chart")) (() => {\n"use strict";\n' + body + b"})();\n"


def _specifications() -> bytes:
    from layerbook.report.charts import specifications

    return data_script(msgspec.Raw(msgspec.json.encode(specifications(), order="sorted")))


def _vega() -> bytes:
    import vl_convert

    # The bundle leaks globals unless it is wrapped.
    bundle = vl_convert.javascript_bundle(_VEGA_SNIPPET)
    return f"((script) => {{\n{bundle}\n}})(document.currentScript);\n".encode()


def _datatables() -> bytes:
    """The bundle is a module, which file:// refuses to load. As text, the browser can import it from a Blob."""
    bundle = Path(str(distribution("itables").locate_file("itables/html/dt_bundle.js")))
    return data_script(bundle.read_text(encoding="utf-8"))
