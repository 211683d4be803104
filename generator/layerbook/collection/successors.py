"""An export that takes its trace's place also takes over its `.meta.yml`, and its part as a baseline."""

from __future__ import annotations

from pathlib import Path

from layerbook.collection.names import bare_name
from layerbook.model.errors import TraceError
from layerbook.readers.source import Source


def is_export(file: Path) -> bool:
    from layerbook.readers import export  # its schema is slow to import, and few folders have a file left behind

    try:
        return file.is_file() and export.recognise(Source(file))
    except (TraceError, OSError):
        return False


def successor_of(trace: Path) -> Path | None:
    """`net.layerbook.json.gz`, once `net.json` is gone."""
    name = bare_name(trace.name)
    if name == trace.name or trace.exists():
        return None
    namesakes = (file for file in sorted(trace.parent.glob("*")) if bare_name(file.name) == name)
    return next(filter(is_export, namesakes), None)
