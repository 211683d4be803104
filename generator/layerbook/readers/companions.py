"""Which files may belong to one run, by their names alone. Readers decide by content."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_SUFFIXES = re.compile(r"(?:\.(?:gz|json|csv|tsv|txt|log|md))+$")
_ROLES = re.compile(r"[._-]?(?:gpu_kernel(?:_layer_aggre)?_info|layer_?info|layers|graph|metadata|profile)(?=$|[._-])")
_COMPANION_ROLES = re.compile(r"layer|graph|metadata|kernel")


def _stem(path: Path) -> str:
    return _ROLES.sub("", _SUFFIXES.sub("", path.name.lower())).strip("._-")


def find_companions(files: Iterable[Path]) -> dict[Path, tuple[Path, ...]]:
    """For each file that has any, the others in its folder with the same stem: `net.profile.json`, `net.graph.json`."""
    groups: dict[tuple[Path, str], list[Path]] = {}
    for file in files:
        groups.setdefault((file.parent, _stem(file)), []).append(file)
    return {
        file: tuple(other for other in group if other != file)
        for group in groups.values()
        if len(group) > 1 and any(_COMPANION_ROLES.search(member.name.lower()) for member in group)
        for file in group
    }
