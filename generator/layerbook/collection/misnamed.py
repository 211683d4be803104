"""Finds files that were meant to be a `.meta.yml`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from layerbook.collection.declaration import KEYS

# meta.yml, _meta.yaml, .meta, .metadata.yml, net.json.meta, net.json_meta.yml, net.json.yml
_NEAR_MISS = re.compile(r"(?i)(?P<trace>.*?)(?:[._-]?meta(?:data)?(?:\.ya?ml)?|\.ya?ml)")
_ENDINGS = ("meta", "metadata", ".yml", ".yaml")  # of all those. A folder may hold thousands of other files
_KEY = re.compile(r"(?m)^(\w+)\s*:")
_HEAD_BYTES = 4096


def misnamed_declarations(folder: Path, suffix: str) -> Iterator[tuple[Path, str]]:
    """Each with the name that it should have. One that only ends in `.yaml` is an error of its traces already."""
    try:
        names = {entry.name for entry in os.scandir(folder) if entry.is_file()}
    except OSError:
        return
    for name in sorted(name for name in names if name.lower().endswith(_ENDINGS)):
        if name.endswith((suffix, suffix.replace(".yml", ".yaml"))) or not (near := _NEAR_MISS.fullmatch(name)):
            continue
        if (not near["trace"] or near["trace"] in names) and _declares_facts(folder / name):
            yield folder / name, near["trace"] + suffix


def _declares_facts(file: Path) -> bool:
    """MLflow and conda have a `meta.yaml` of their own, with other keys."""
    try:
        with file.open("rb") as opened:
            keys = _KEY.findall(opened.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace"))
    except OSError:
        return False
    return bool(keys) and 2 * sum(key in KEYS for key in keys) >= len(keys)
