"""What a comparison finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from layerbook.model.parts import Part
from layerbook.model.run import Run
from layerbook.model.time_kind import TimeKind

Verdict = Literal["regressed", "improved", "shifted", "unchanged"]
WORST_FIRST: tuple[Verdict, ...] = ("regressed", "shifted", "improved", "unchanged")
Status = Literal["slower", "faster", "same", "added", "removed"]


class TimeChange(NamedTuple):
    base_us: float | None
    new_us: float | None
    change_us: float


class Relief(NamedTuple):
    part: Part
    saved_us: float  # in a mean step


class LayerChange(Struct):
    name: str
    status: Status
    base_us: float | None
    new_us: float | None
    type: str | None
    family: str
    base_index: int | None
    new_index: int | None
    base_host_us: float | None = None
    new_host_us: float | None = None
    on_host: bool = False  # its host time, and not its GPU time, earned it the status

    @property
    def change_us(self) -> float:
        return (self.new_us or 0) - (self.base_us or 0)

    @property
    def judged_times(self) -> TimeChange:
        """The time that earned the layer its status."""
        before, after = (self.base_host_us, self.new_host_us) if self.on_host else (self.base_us, self.new_us)
        return TimeChange(before, after, (after or 0) - (before or 0))


@dataclass
class Comparison:
    base: Run
    new: Run
    verdict: Verdict
    time_kind: TimeKind
    base_us: float
    new_us: float
    common_shift: float | None
    layers: list[LayerChange]  # the largest change first; empty where the runs are compared by family only
    outside_growth_us: float | None  # where the time between layers stands out
    cautions: list[str]
    host_shift: float | None = None  # the common shift of host times, beside that of GPU times
    relief: Relief | None = None
    exceeded_pct: float | None = None  # the user's bound on the total, where the total broke it

    @property
    def total_ratio(self) -> float | None:
        return self.new_us / self.base_us if self.base_us and self.base.basis == self.new.basis else None

    def having(self, *statuses: Status) -> list[LayerChange]:
        return [layer for layer in self.layers if layer.status in statuses]
