"""The comparisons that a site holds: each run against its declared baseline, and against the run before it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from layerbook.analysis.compare.result import Verdict
from layerbook.analysis.series import histories
from layerbook.analysis.summary import Summary, title_of
from layerbook.model.columns import Column
from layerbook.model.errors import Problem
from layerbook.report import addresses
from layerbook.report.comparison.page import BASE, NEW
from layerbook.report.comparison.words import change_pct
from layerbook.report.widgets import Table

VERDICT = Column("verdict", "Verdict", "text", "What `layerbook compare` says. It leads to the full comparison.")
TOTAL_CHANGE = Column("change_pct", "Change", "change_pct", "Of the base's time.")


class Pair(NamedTuple):
    base: Summary
    new: Summary
    against: addresses.Against

    @property
    def folder(self) -> str:
        return addresses.change_folder(self.new.path, self.against)


@dataclass
class Change:
    pair: Pair
    verdict: Verdict
    base_us: float
    new_us: float
    total_ratio: float | None


def pairs_to_compare(runs: list[Summary], members: dict[str, Summary]) -> tuple[list[Pair], list[Problem]]:
    """At most two for each run, so that the site does not grow with the square of their number.

    `members` gives the run that stands for each rank and repeat: to name one as a baseline is to name that run.
    """
    by_path = {run.path: run for run in runs} | members
    pairs, problems = [], []
    for run in runs:
        declared = str(run.fact("baseline") or run.path)
        if declared not in by_path:
            problems.append(Problem(run.path, f"its baseline, {declared}, is not among the runs of this site"))
        elif by_path[declared] is not run:
            pairs.append(Pair(by_path[declared], run, "baseline"))
    pairs += [Pair(base, new, "previous") for history in histories(runs) for base, new in pairwise(history)]
    return pairs, problems


def recent_changes(changes: list[Change]) -> Table:
    """For the overview: the newest first, and undated ones last."""
    changes = sorted(changes, key=lambda change: str(change.pair.new.fact("date") or ""), reverse=True)
    runs, links = [one.pair.new for one in changes], [addresses.link("", one.pair.folder) for one in changes]
    table = Table(preview=10, options={"noun": "changes", "filters": ["verdict"]})
    table.add(Column("run", "Run"), [title_of(run.facts) for run in runs], links=links)
    table.add(Column("date", "Date"), [run.fact("date") for run in runs])
    against = ["its baseline" if one.pair.against == "baseline" else "the run before" for one in changes]
    table.add(Column("against", "Against"), against)
    table.add(BASE, [one.base_us for one in changes]).add(NEW, [one.new_us for one in changes])
    table.add(TOTAL_CHANGE, [change_pct(one.total_ratio) for one in changes])
    return table.add(VERDICT, [one.verdict for one in changes], links=links)
