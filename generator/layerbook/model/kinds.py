"""The kinds of step that a run has, as its steps state them."""

from __future__ import annotations

from statistics import median
from typing import NamedTuple

from layerbook.model.run import ONLY_KIND, Step


class StepKind(NamedTuple):
    name: str
    steps: list[Step]  # the steady ones

    @property
    def step_count(self) -> int:
        return len(self.steps)

    @property
    def total_us(self) -> float:
        return sum(step.step_us for step in self.steps)

    @property
    def median_us(self) -> float:
        return float(median(step.step_us for step in self.steps))


def kinds_of(steps: list[Step]) -> list[StepKind]:
    """The one that holds most of the time first."""
    by_name: dict[str, list[Step]] = {}
    for step in steps:
        if step.state == "steady":
            by_name.setdefault(step.kind or ONLY_KIND, []).append(step)
    return sorted((StepKind(*entry) for entry in by_name.items()), key=lambda kind: -kind.total_us)
