"""Tells the steady steps from warm-up and stubs."""

from __future__ import annotations

import numpy as np

from layerbook.model.arrays import Floats, Ints
from layerbook.model.errors import TraceError
from layerbook.model.run import StepState

_STUB_SHARE = 0.1  # of the calls in a usual step
_WARM_UP_FACTOR = 1.5  # times the median of the later steps


def states(step_us: Floats, call_counts: Ints, warm_up: int | None, *, cold: bool, cut_short: bool) -> list[StepState]:
    usual = np.median(call_counts[call_counts > 0]) if len(call_counts) > 2 else call_counts.max()
    found: list[StepState] = ["stub" if count < max(1, _STUB_SHARE * usual) else "steady" for count in call_counts]
    if cut_short:  # the last step that has events cannot be shown to have all of them
        found[int(np.flatnonzero(call_counts)[-1])] = "incomplete"
    whole = [step for step, state in enumerate(found) if state == "steady"]
    if not whole:
        raise TraceError("the file is cut short, and no whole step can be saved; copy or record it again")
    if warm_up is None:
        warm_up = _slow_start(step_us[whole], int(cold and len(whole) > 1))
    elif warm_up >= len(whole):
        raise TraceError(f"`warmup_steps` is {warm_up}, which leaves none of the trace's {len(whole)} steps")
    for step in whole[:warm_up]:
        found[step] = "warm-up"
    return found


def _slow_start(step_us: Floats, least: int) -> int:
    """How many of the first steps are far slower than the later ones. Never more than half."""
    count = least
    while count < len(step_us) // 2 and step_us[count] > _WARM_UP_FACTOR * np.median(step_us[count + 1 :]):
        count += 1
    return count
