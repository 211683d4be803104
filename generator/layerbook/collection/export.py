"""A run as a small file that can stand in its trace's place."""

from __future__ import annotations

import gzip
from dataclasses import replace
from pathlib import Path

from layerbook.collection.names import is_default_name
from layerbook.model import stored
from layerbook.model.run import Run


def exported(run: Run, trace: Path, out: Path) -> bytes:
    facts = dict(run.facts)
    facts.pop("baseline", None)  # a path, which holds only in the folder where it was declared
    if facts["model"].source == "inferred" and is_default_name(trace):
        del facts["model"]  # taken from a folder or a host, whose names may be private
    content = stored.encode(replace(run, facts=facts)) + b"\n"
    return gzip.compress(content, mtime=0) if out.suffix == ".gz" else content
