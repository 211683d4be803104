"""Layerbook turns ML profiler output into a static, searchable site.

The names in `__all__` are the public Python interface. Every submodule is internal.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from layerbook.model.errors import TraceError

if TYPE_CHECKING:
    from os import PathLike

    from layerbook.model.run import Run

__all__ = ["Run", "TraceError", "load"]


def load(path: str | PathLike[str]) -> Run:
    """Read one trace, with the facts that the `.meta.yml` files around it declare.

    Raises `TraceError`, which names the file and the cause, when it cannot be read.
    """
    from layerbook.collection.loader import load_file

    return load_file(Path(path))


def __getattr__(name: str) -> object:
    # `Run` needs numpy, which is slow to import: `layerbook --help` should not pay that.
    if name == "Run":
        from layerbook.model.run import Run

        return Run
    raise AttributeError(f"module 'layerbook' has no attribute {name!r}")
