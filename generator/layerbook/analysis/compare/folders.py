"""Pairs the runs of two folders."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from layerbook.analysis.compare import compare
from layerbook.analysis.compare.result import WORST_FIRST, Comparison, Verdict
from layerbook.analysis.compare.verdict import Bounds
from layerbook.analysis.repeats import Recording, group_repeats
from layerbook.analysis.totals import total
from layerbook.model.configuration import Configuration
from layerbook.model.run import Run

Repeats = list[Run]


@dataclass
class FolderComparison:
    comparisons: list[Comparison]  # the worst first
    missing: list[str]
    new: list[str]

    @property
    def verdict(self) -> Verdict | None:
        return self.comparisons[0].verdict if self.comparisons else None


def compare_folders(base: list[Run], new: list[Run], bounds: Bounds) -> FolderComparison:
    """Runs pair by a path, or else where each folder has exactly one other run of a configuration."""
    earlier, later = (group_repeats(runs, _recording) for runs in (base, new))
    by_path = {run.path: place for place, group in enumerate(earlier) for run in group}
    pairs: list[tuple[Repeats, Repeats]] = []
    paired: set[int] = set()
    left: dict[Configuration, tuple[list[Repeats], list[Repeats]]] = defaultdict(lambda: ([], []))
    for group in later:
        if places := [by_path[run.path] for run in group if run.path in by_path]:
            # Two runs that were apart in the base may have become alike. Each is then held against its own.
            for place in dict.fromkeys(places):
                pairs.append((earlier[place], [run for run in group if by_path.get(run.path, place) == place]))
            paired.update(places)
        else:
            left[Configuration.of(group[0].facts)][1].append(group)
    for group in (group for place, group in enumerate(earlier) if place not in paired):
        left[Configuration.of(group[0].facts)][0].append(group)

    pairs += [(old[0], now[0]) for old, now in left.values() if len(old) == len(now) == 1]
    alone = [(old, now) for old, now in left.values() if not len(old) == len(now) == 1]
    comparisons = (compare(old, now, bounds) for old, now in pairs)
    return FolderComparison(
        sorted(comparisons, key=lambda one: (WORST_FIRST.index(one.verdict), one.new.path)),
        missing=sorted(run.path for old, _ in alone for group in old for run in group),
        new=sorted(run.path for _, now in alone for group in now for run in group),
    )


def _recording(run: Run) -> Recording:
    return Recording(run.path, run.facts, run.basis, run.size, total(run, "flops"))
