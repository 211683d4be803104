"""What each call worked on: its shapes and precision, and the FLOPs and bytes of the operators in it."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask
from layerbook.model.batch import Batch
from layerbook.model.codes import Coded
from layerbook.model.families import family_of_type
from layerbook.model.layers import LARGEST
from layerbook.model.shapes import write_shapes
from layerbook.model.trace import Signature
from layerbook.readers.events.core.nesting import Forest
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.pytorch.formulas import Estimate, Inputs, Paging, estimate, is_arithmetic, is_streaming


class Described(NamedTuple):
    """A call as far as its own inputs tell."""

    signature: Signature = Signature()
    paging: Paging | None = None

    def in_batch(self, batch: Batch | None) -> Signature:
        """With the work of attention over a server's cache, where the step's context lengths are known."""
        if not (self.paging and batch and batch.attended_pairs and batch.context_tokens and batch.tokens):
            return self.signature
        flops = self.paging.flops_per_pair * batch.attended_pairs
        traffic = self.paging.bytes_per_context_token * batch.context_tokens
        traffic += self.paging.bytes_per_new_token * batch.tokens
        if flops > LARGEST:
            return self.signature
        return self.signature._replace(flops=float(flops), tensor_bytes=None if math.isnan(traffic) else traffic)


def describe_calls(events: Events, operators: Forest, places: Ints, call_of: Ints, opened: Mask) -> Coded[Described]:
    """For the operators at `places`, which are the calls. Calls that were given the same are described once."""
    rows = operators.rows[places]
    estimates = _estimates_by_call(events, operators, places, call_of)
    has_formula = events.where(lambda kind: is_arithmetic(kind.name))[rows].tolist()
    # A wrapper's inputs say nothing of the work that it does by itself. The detail 0 stands for no arguments.
    details = np.where(opened[places], 0, events.detail[rows]).tolist()

    @cache
    def describe(detail: int, found: tuple[Estimate, ...], is_estimated_itself: bool) -> Described:
        inputs = Inputs.of(events.detail_args(detail))
        signature = Signature(input_shape=write_shapes(filter(None, inputs.dims)), precision=inputs.precision)
        if not found:
            return Described(signature)
        sizes = [one.tensor_bytes for one in found if one.tensor_bytes]
        gives_output = len(found) == 1 and is_estimated_itself and found[0].output
        counted = signature._replace(
            flops=float(sum(one.flops or 0 for one in found)) or None,
            precision=found[0].precision if found[0].flops else signature.precision,
            tensor_bytes=float(sum(sizes)) if len(sizes) == len(found) else None,
            output_shape=write_shapes([found[0].output]) if gives_output else None,
        )
        return Described(counted, found[0].paging if len(found) == 1 else None)

    nothing = Described()
    return Coded.of(
        describe(detail, estimates.get(call, ()), has_formula[call]) if detail else nothing
        for call, detail in enumerate(details)
    )


def _counted(events: Events, operators: Forest, places: Ints, call_of: Ints) -> Mask:
    """The operators whose formulas apply. Bytes alone stand for a call only where they are all that it does."""
    kinds = events.coded(operators.rows, lambda kind: kind.name)
    is_call = np.zeros(len(operators), bool)
    is_call[places] = True
    # `to`, `contiguous` and `reshape` often do nothing. Where they do something, that is a `copy_` within them.
    moves = np.append(kinds.where(lambda name: family_of_type(name) == "data movement")[places], False)
    copies = kinds.where(lambda name: name == "aten::copy_") & moves[call_of]
    applies = kinds.where(is_arithmetic) | (is_call & kinds.where(is_streaming)) | copies
    counted: Mask = applies & (call_of != NONE) & (events.detail[operators.rows] > 0)
    return counted


def _estimates_by_call(
    events: Events, operators: Forest, places: Ints, call_of: Ints
) -> dict[int, tuple[Estimate, ...]]:
    """Of the outermost operators in each call that have a formula: `linear` counts, and the `addmm` in it does not."""

    @cache
    def estimate_once(name: str, detail: int) -> Estimate | None:
        return estimate(name, events.detail_args(detail))

    candidates = np.flatnonzero(_counted(events, operators, places, call_of))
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
