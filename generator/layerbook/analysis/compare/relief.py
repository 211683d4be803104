"""Time that a new run no longer loses to its loader or its compiler. A faster machine does not explain that."""

from __future__ import annotations

from layerbook.analysis.compare.result import Relief
from layerbook.analysis.timing.timing import Timing
from layerbook.model.parts import Part
from layerbook.model.run import Run

_LEAST_SHARE = 0.1  # of the base's step
_LEFT_OVER = 0.25  # of the part: a machine is hardly four times as fast


def relief_of(base: Run, new: Run) -> Relief | None:
    has_stalls = base.trace and base.trace.spans.role.where(lambda role: role.is_apart_from_model).any()
    before, after = (Timing.of(base), Timing.of(new)) if has_stalls else (None, None)
    if not before or not after:
        return None
    part = max((Part.DATA_LOADING, Part.COMPILATION), key=lambda part: before.budget[part] - after.budget[part])
    saved_us = before.budget[part] - after.budget[part]
    is_gone = after.budget[part] <= _LEFT_OVER * before.budget[part]
    shortens_step = min(saved_us, before.step_us - after.step_us) > _LEAST_SHARE * before.step_us
    return Relief(part, saved_us) if is_gone and shortens_step else None
