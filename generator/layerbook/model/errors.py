"""What can go wrong with a file."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """Why one file gave no run, or only part of one."""

    path: str
    cause: str
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.path}, line {self.line}" if self.line else self.path
        return f"{place}: {self.cause}" if place else self.cause


class TraceError(Exception):
    """A trace, or a `.meta.yml` that describes it, cannot be read."""

    def __init__(self, cause: str, line: int | None = None, path: str = "") -> None:
        super().__init__(cause, line, path)
        self.cause = cause
        self.line = line
        self.path = path

    @property
    def problem(self) -> Problem:
        return Problem(self.path, self.cause, self.line)

    def __str__(self) -> str:
        return str(self.problem)


class NotATraceError(TraceError):
    """The file is sound but holds no run. A site passes it over without a warning."""


class CompanionError(NotATraceError):
    """The file is read as part of a run that lies beside it."""


class NeedsExportError(TraceError):
    """The file is a profiler's binary report, which its own tool must export first."""


class SiteError(Exception):
    """The site as a whole cannot be built."""
