"""Which symbolic links are followed. Any other could publish a file from anywhere on the machine that builds."""

from __future__ import annotations

import os
from pathlib import Path

_STORES = (".git/annex/objects", ".dvc/cache")  # where git-annex and DVC keep the content of a repository's files


def leads_into(path: Path, folder: Path) -> bool:
    """Whether a path ends within a folder, or in the store of large files of a repository around that."""
    end, folder = Path(os.path.realpath(path)), folder.resolve()
    stores = (above / store for above in (folder, *folder.parents) for store in _STORES)
    return end.is_relative_to(folder) or any(map(end.is_relative_to, stores))
