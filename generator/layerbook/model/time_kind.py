"""What a run's one figure of time covers. Only times of one kind can be ranked or subtracted."""

from __future__ import annotations

from enum import StrEnum

from layerbook.model.run import Basis


class TimeKind(StrEnum):
    STEP = "step time"
    LAYERS = "sum of layers"  # stands in where wall time is unknown
    SOME_LAYERS = "sum of some layers"  # the table lacks layers that the model has
    CAPTURE = "whole capture"
    TRAINING_STEP = "training step time"
    PER_TOKEN = "time per token"
    PREFILL = "prefill time"
    TRAINING_LAYERS = "training sum of layers"

    @classmethod
    def of(cls, basis: Basis, *, has_wall_time: bool) -> TimeKind:
        """How the time was measured."""
        if not has_wall_time:
            return cls.LAYERS
        return cls.STEP if basis == "step" else cls.CAPTURE

    @classmethod
    def for_ranking(cls, basis: Basis, *, has_wall_time: bool, training: bool, incomplete: bool) -> TimeKind:
        """The same, but also apart by what was run: training is never ranked against inference."""
        if basis == "capture":
            return cls.CAPTURE
        if incomplete:
            return cls.SOME_LAYERS
        if training:
            return cls.TRAINING_STEP if has_wall_time else cls.TRAINING_LAYERS
        return cls.of(basis, has_wall_time=has_wall_time)

    @property
    def noun(self) -> str:
        """For a sentence such as "the step goes from 5 ms to 6 ms"."""
        return {TimeKind.STEP: "the step", TimeKind.CAPTURE: "the capture"}.get(self, f"the {self}")
