"""Where a CI runner can get this Layerbook from. It is on no package index, and the runner cannot see this disk."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from layerbook.report.render import TEMPLATES

_PACKAGE = Path(__file__).parents[1]


def git_url() -> str | None:
    """The commit that was installed, if it came from a host that needs no key or password."""
    origin = json.loads(distribution("layerbook").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if "vcs_info" in origin and url.scheme == "https" and "@" not in url.netloc:
        return f"git+{url.geturl()}@{origin['vcs_info']['commit_id']}"
    return None


def wheel() -> tuple[str, bytes]:
    """The installed package as a wheel, with its file name."""
    installed = distribution("layerbook")
    stem = f"layerbook-{installed.version}"
    files = {
        f"{prefix}/{path.relative_to(root).as_posix()}": path.read_bytes()
        for prefix, root in (("layerbook", _PACKAGE), ("layerbook/templates", TEMPLATES))
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_checksum(content)},{len(content)}\n" for name, content in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _checksum(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
