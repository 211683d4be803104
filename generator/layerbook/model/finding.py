"""Something that a rule found in a run."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

# A headline and doubts about the measurement stand outside the ranking of what to fix.
FindingKind = Literal["headline", "fix", "doubt"]


class Finding(Struct):
    rule: str
    kind: FindingKind
    message: str
    layers: list[int]  # their indices
    at_stake_us: float | None
    max_gain: float | None  # the speed-up if all the time at stake went away
