"""Pairs the runs of two folders."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from layerbook.analysis.compare import compare
from layerbook.analysis.compare.result import WORST_FIRST, Comparison, Verdict
from layerbook.model.configuration import Configuration
from layerbook.model.run import Run


@dataclass
class FolderComparison:
    comparisons: list[Comparison]  # the worst first
    missing: list[str]
    new: list[str]

    @property
    def verdict(self) -> Verdict | None:
        return self.comparisons[0].verdict if self.comparisons else None


def compare_folders(base: list[Run], new: list[Run], max_total_pct: float | None = None) -> FolderComparison:
    """Runs pair by their paths, or else where each folder has exactly one other run of a configuration."""
    earlier = {run.path: run for run in base}
    pairs = [(earlier.pop(run.path), run) for run in new if run.path in earlier]
    paired = {run.path for _, run in pairs}
    left: dict[Configuration, tuple[list[Run], list[Run]]] = defaultdict(lambda: ([], []))
    for side, runs in enumerate((earlier.values(), [run for run in new if run.path not in paired])):
        for run in runs:
            left[Configuration.of(run.facts)][side].append(run)
    alone = [sides for sides in left.values() if tuple(map(len, sides)) != (1, 1)]
    pairs += [(old[0], now[0]) for old, now in left.values() if len(old) == len(now) == 1]
    return FolderComparison(
        sorted(
            (compare(*pair, max_total_pct) for pair in pairs),
            key=lambda one: (WORST_FIRST.index(one.verdict), one.new.path),
        ),
        missing=sorted(run.path for old, _ in alone for run in old),
        new=sorted(run.path for _, now in alone for run in now),
    )
