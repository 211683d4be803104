"""The parts of a step's budget, declared once. Each instant belongs to the first that applies."""

from __future__ import annotations

from enum import IntEnum


class Part(IntEnum):
    COMPUTE = 0
    COMMUNICATION = 1
    COPIES = 2
    QUEUED = 3
    DATA_LOADING = 4
    COMPILATION = 5
    OPERATORS = 6
    PYTHON = 7

    @property
    def key(self) -> str:
        """Its public name."""
        return self.name.lower().replace("_", "-")

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def words(self) -> str:
        """Its label within a sentence."""
        return self.label if self == Part.PYTHON else self.label.lower()

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Part.COMPUTE: "A kernel runs that is no collective. Without a device, an operator of the model runs.",
    Part.COMMUNICATION: "A collective runs, and no other kernel or operator. It includes waiting for other ranks.",
    Part.COPIES: "A copy or memset runs, and no kernel.",
    Part.QUEUED: "The device is idle, though work has been launched. Microseconds are the latency of a launch.",
    Part.DATA_LOADING: "Nothing computes, and the host is in a data loader.",
    Part.COMPILATION: "Nothing computes, and the host is compiling.",
    Part.OPERATORS: "The device is idle, and the host is in an operator or a runtime call.",
    Part.PYTHON: "Anything else: Python, a runtime's dispatch between operators, waiting, and the profiler itself.",
}
