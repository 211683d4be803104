"""What each call worked on: its shapes and precision, and the FLOPs and bytes of the operators in it."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask
from layerbook.model.codes import Coded
from layerbook.model.shapes import write_shapes
from layerbook.model.trace import Signature
from layerbook.readers.events.core.nesting import Forest
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.pytorch.estimates import ESTIMATED, Estimate, Inputs, estimate


def signatures_of(events: Events, operators: Forest, places: Ints, call_of: Ints, opened: Mask) -> Coded[Signature]:
    """For the operators at `places`, which are the calls. Calls that were given the same are described once."""
    rows = operators.rows[places]
    estimates = _estimates_by_call(events, operators, call_of)
    has_formula = events.where(lambda kind: kind.name in ESTIMATED)[rows].tolist()
    # A wrapper's inputs say nothing of the work that it does by itself. The detail 0 stands for no arguments.
    details = np.where(opened[places], 0, events.detail[rows]).tolist()

    @cache
    def describe(detail: int, found: tuple[Estimate, ...], is_estimated_itself: bool) -> Signature:
        inputs = Inputs.of(events.detail_args(detail))
        signature = Signature(input_shape=write_shapes(filter(None, inputs.dims)), precision=inputs.precision)
        if not found:
            return signature
        sizes = [one.tensor_bytes for one in found if one.tensor_bytes]
        gives_output = len(found) == 1 and is_estimated_itself and found[0].output
        return signature._replace(
            flops=float(sum(one.flops for one in found)),
            precision=found[0].precision,
            tensor_bytes=float(sum(sizes)) if len(sizes) == len(found) else None,
            output_shape=write_shapes([found[0].output]) if gives_output else None,
        )

    return Coded.of(
        describe(detail, estimates.get(call, ()), has_formula[call]) if detail else Signature()
        for call, detail in enumerate(details)
    )


def _estimates_by_call(events: Events, operators: Forest, call_of: Ints) -> dict[int, tuple[Estimate, ...]]:
    """Of the outermost operators in each call that have a formula: `linear` counts, and the `addmm` in it does not."""

    @cache
    def estimate_once(name: str, detail: int) -> Estimate | None:
        return estimate(name, events.detail_args(detail))

    has_formula = events.where(lambda kind: kind.name in ESTIMATED)[operators.rows] & (call_of != NONE)
    candidates = np.flatnonzero(has_formula & (events.detail[operators.rows] > 0))
    names = dict(zip(candidates.tolist(), events.names(operators.rows[candidates]), strict=True))
    parents = operators.parent.tolist()
    counted: dict[int, Estimate] = {}  # by operator
    for place, name in names.items():  # parents come before their children
        above = parents[place]
        while above != NONE and above not in counted:
            above = parents[above]
        # Under autocast an operator calls itself again with the types that it really computes in.
        calls_itself = above != NONE and above == parents[place] and names[above] == name
        if (above == NONE or calls_itself) and (
            found := estimate_once(name, int(events.detail[operators.rows[place]]))
        ):
            counted[above if calls_itself else place] = found
    by_call: dict[int, tuple[Estimate, ...]] = defaultdict(tuple)
    for place, one in counted.items():
        by_call[int(call_of[place])] += (one,)
    return by_call
