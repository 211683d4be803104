"""What a fix is: a function from a run to a proposal, or to the reason why it has none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from layerbook.analysis.costs import Forecast
from layerbook.analysis.findings.rules import Check
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit
from layerbook.model.arrays import Ints
from layerbook.model.records import SourceLine
from layerbook.model.traits import Framework

Value = TypeVar("Value")


class Case(Enum):
    """A prediction, and the two ends of its range."""

    EXPECTED = auto()
    BEST = auto()
    WORST = auto()

    def pick(self, expected: Value, *, best: Value, worst: Value) -> Value:
        return {Case.EXPECTED: expected, Case.BEST: best, Case.WORST: worst}[self]


class Setting(NamedTuple):
    """What an edit may depend on, besides the recording."""

    case: Case
    forecast: Forecast | None  # the kernels at the device, precision and batch in question; None where not modelled


class NotApplicableError(Exception):
    """Ends the sentence "it does not apply, because ..."."""


class NothingToFixError(NotApplicableError):
    """The trace would show its cause, and does not. So a comparison may say that the fix was made."""


@dataclass(eq=False)
class Proposal:
    evidence: str  # one sentence, with figures
    change: str  # code, which holds no text from the trace
    caution: str
    title: str | None = None  # where the run allows a more exact one than the fix's own
    pieces: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # those of the subject's that it is about
    source: SourceLine | None = None  # where that is not the place of its pieces
    # A trace is priced by these two. Each edit works on what the fixes before it in the catalogue have left.
    edits: Callable[[Setting], Sequence[Edit]] = lambda setting: ()
    precision: str | None = None
    job_factor: Callable[[Case], float] = lambda case: 1  # on the step, where only a whole job's replay can price it
    most_saved_us: float = 0  # a table cannot be replayed, and gets this bound
    freed_bytes: float | None = None
    extent: float | None = None  # how much of its cause a step has, in any unit, unless its pieces' share says

    def extent_in(self, subject: Subject) -> float:
        """A share, since another change may shrink all the work and leave the cause as it was."""
        share = subject.time_us(self.pieces) / (float(subject.pieces.time_us.sum()) or 1)
        return share if self.extent is None else self.extent


class Fix(Struct, frozen=True):
    name: str  # public
    title: str  # an action
    propose: Callable[[Subject], Proposal]  # its docstring says when it applies; else it raises `NotApplicableError`
    covers: tuple[Check, ...] = ()  # the rules whose findings it says better
    needs_cuda: bool = False  # or ROCm, which takes the same code. A TPU or an NPU does not
    is_local: bool = False  # it is made where its pieces are, and not once for the whole model

    @property
    def applies_when(self) -> str:
        return " ".join((self.propose.__doc__ or "").split())


def require(condition: Value | None, otherwise: str) -> Value:
    if not condition:
        raise NotApplicableError(otherwise)
    return condition


def find_cause(cause: Value | None, otherwise: str) -> Value:
    if not cause:
        raise NothingToFixError(otherwise)
    return cause


def code_for(subject: Subject, by_framework: dict[Framework, str]) -> str:
    code = by_framework.get(subject.framework) if subject.framework else None
    return require(code, f"Layerbook knows no switch for it in {subject.framework or 'this framework'}")
