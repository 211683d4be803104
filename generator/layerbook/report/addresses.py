"""Where pages live. These addresses are public: links to them must keep working.

Every page is an `index.md` in a folder of its own, so a relative link is the same in the source and on the site,
with or without directory URLs, and whether or not the site builder rewrites it.
"""

from __future__ import annotations

import hashlib
import re

ASSETS = "assets/layerbook"


def _slug(text: str) -> str:
    """Readable and safe on any file system. The hash keeps apart names that differ only in case or punctuation."""
    readable = re.sub(r"[^a-z0-9_]+", "-", text.lower())[-80:].strip("-")
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:8]}".lstrip("-")


def run_folder(path: str) -> str:
    return f"runs/{_slug(path)}"


def model_folder(model: str) -> str:
    return f"models/{_slug(model)}"


def root_from(folder: str) -> str:
    """The way back up to the reports' root, as a prefix."""
    return "../" * (folder.count("/") + 1) if folder else ""


def link(source_folder: str, target_folder: str) -> str:
    return f"{root_from(source_folder)}{target_folder}/index.html"
