"""Bounds on input, so that a hostile or runaway file is refused before it exhausts memory."""

from __future__ import annotations

import os
from dataclasses import dataclass

from layerbook.model.errors import TraceError


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int
    counts: str

    @property
    def setting(self) -> str:
        return os.environ.get(self.variable, "")

    @property
    def value(self) -> int:
        text = self.setting
        if not text:
            return self.default
        if not text.isdecimal():
            raise TraceError(f"{self.variable} must be a whole number, not {text!r}")
        return int(text)

    def check(self, amount: float, line: int | None = None) -> None:
        if amount > self.value:
            raise TraceError(f"more than {self.value:,} {self.counts}; set {self.variable} to allow more", line)


UNPACKED_MB = Limit("LAYERBOOK_MAX_UNPACKED_MB", 8_000, "MB in an event trace, unpacked")
TABLE_MB = Limit("LAYERBOOK_MAX_TABLE_MB", 256, "MB in a table, log or export, unpacked")
XPLANE_MB = Limit("LAYERBOOK_MAX_XPLANE_MB", 1_000, "MB in an .xplane.pb, which is parsed whole")
QUERY_SECONDS = Limit("LAYERBOOK_MAX_QUERY_SECONDS", 300, "seconds for one query of a database")
LINE_MB = Limit("LAYERBOOK_MAX_LINE_MB", 16, "MB in one line of a table, or in one event")
ROWS = Limit("LAYERBOOK_MAX_ROWS", 2_000_000, "lines in a table, or layers in a run")
EVENTS = Limit("LAYERBOOK_MAX_EVENTS", 30_000_000, "events in a trace")
PACKING = Limit("LAYERBOOK_MAX_PACKING", 250, "times its packed size in a gzip stream, past its first 32 MB")
EXPORT_PACKING = Limit("LAYERBOOK_MAX_EXPORT_PACKING", 20, "events for each byte of an export, past its first 200,000")
CELLS = Limit("LAYERBOOK_MAX_CELLS", 10_000, "cells in one row of a table")
NESTING = Limit("LAYERBOOK_MAX_NESTING", 100, "levels of nesting in JSON or YAML")
YAML_ALIASES = Limit("LAYERBOOK_MAX_YAML_ALIASES", 50, "aliases in a .meta.yml")

LIMITS = (
    UNPACKED_MB,
    TABLE_MB,
    XPLANE_MB,
    QUERY_SECONDS,
    PACKING,
    EXPORT_PACKING,
    LINE_MB,
    ROWS,
    CELLS,
    EVENTS,
    NESTING,
    YAML_ALIASES,
)


JOBS_VARIABLE = "LAYERBOOK_JOBS"
# Reading makes millions of objects and few cycles, so our own processes look for those only after so many.
RARE_COLLECTIONS = 500_000


def wanted_jobs() -> int | None:
    """How many processes the user allows at once, if they say."""
    wanted = os.environ.get(JOBS_VARIABLE, "")
    return max(1, int(wanted)) if wanted.isdecimal() else None
