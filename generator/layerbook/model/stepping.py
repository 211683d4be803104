"""How a trace falls into steps."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeVar

import numpy as np

from layerbook.model.arrays import NONE, Floats, Ints
from layerbook.model.trace import Mark

Times = TypeVar("Times", Ints, Floats)  # recorded, or predicted

# Where the marks came from. A trace with none is one step, the whole capture.
MarkOrigin = Literal["recorded", "declared", "inferred", "capture"]


@dataclass(eq=False)
class Stepping:
    marks: list[Mark]  # by start
    origin: MarkOrigin
    call_step: Ints  # the step of each call, or NONE
    begin: Ints  # of each step's wall time, which includes the completion of its work
    finish: Ints

    @property
    def concurrent(self) -> bool:
        return run_side_by_side(self.marks)


def run_side_by_side(marks: list[Mark]) -> bool:
    """Whether steps ran at the same time on several threads, as a server's do."""
    return any(later.start < earlier.end and later.thread != earlier.thread for earlier, later in pairwise(marks))


def step_windows(
    mark_start: Times, mark_end: Times, work_step: Ints, work_end: Times, backlog_end: float | None, *, concurrent: bool
) -> tuple[Times, Times]:
    """When each step begins and finishes. It finishes with the last of the work that it queued.

    Where that work runs behind the host, a step begins once the one before it has finished, and the first once the
    backlog has. Else the wait would count again in every step.
    """
    finish = mark_end.copy()
    np.maximum.at(finish, work_step[work_step != NONE], work_end[work_step != NONE])
    if concurrent or not len(work_end):
        return mark_start, finish
    finish = np.maximum.accumulate(finish)
    finish_before = np.append(mark_start[0] if backlog_end is None else backlog_end, finish[:-1])
    return np.minimum(finish, np.maximum(mark_start, finish_before)), finish
