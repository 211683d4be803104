"""What each call worked on: its shapes and precision, and the FLOPs and bytes of the operators in it."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask, distinct_rows, places_among, through
from layerbook.model.batch import DECODE, PREFILL, Batch
from layerbook.model.codes import Coded
from layerbook.model.families import family_of_type
from layerbook.model.layers import LARGEST
from layerbook.model.records import Signature
from layerbook.model.shapes import write_shapes
from layerbook.readers.operators.dispatch import called_from_python, hands_work_on
from layerbook.readers.operators.formulas import Estimate, Inputs, Paging, estimate, is_arithmetic, is_streaming
from layerbook.readers.operators.table import Arguments
from layerbook.readers.ranges.nesting import Forest


class Described(NamedTuple):
    """A call as far as its own inputs tell."""

    signature: Signature = Signature()
    paging: Paging | None = None

    def in_batch(self, batch: Batch | None) -> Signature:
        """With the work of attention over a server's cache, where the step's context lengths are known."""
        if not (self.paging and batch and batch.attended_pairs and batch.context_tokens and batch.tokens):
            return self.signature
        per_pair = self.paging.flops_per_pair
        if self.paging.flops_per_decoded_pair and batch.stage != PREFILL:
            if batch.stage != DECODE:  # the step does not say how its pairs fall to the two ways
                return self.signature
            per_pair = self.paging.flops_per_decoded_pair
        flops = per_pair * batch.attended_pairs + self.paging.flops_per_new_token * batch.tokens
        traffic = self.paging.bytes_per_context_token * batch.context_tokens
        traffic += self.paging.bytes_per_new_token * batch.tokens
        if flops > LARGEST:
            return self.signature
        return self.signature._replace(flops=float(flops), tensor_bytes=None if math.isnan(traffic) else traffic)


def describe_calls(
    operators: Forest, arguments: Coded[Arguments | None], places: Ints, call_of: Ints, opened: Mask, is_abandoned: Mask
) -> Coded[Described]:
    """For the operators at `places`, which are the calls. Calls that were given the same are described once."""
    found = _estimates(operators, arguments, _counted(operators, places, call_of))
    has_estimate = found.where(bool)
    hands_on = hands_work_on(operators, has_estimate) | is_abandoned | operators.holding(is_abandoned)
    estimates = _by_call(operators, found, has_estimate & ~hands_on, call_of, len(places))
    # Its result was at hand, or was not wanted after all. That is no work, which is not the same as unknown work.
    is_spared = (hands_on & has_estimate)[places] & ~operators.holding(has_estimate & ~hands_on)[places]
    has_formula = operators.name.where(is_arithmetic)[places]
    # A wrapper's inputs say nothing of the work that it does by itself.
    given = arguments.through(np.where(opened[places], NONE, places), None)

    def describe(call: int) -> Described:
        own, found = given[call], estimates[call]
        if not own:
            return Described()
        inputs = Inputs.of(own)
        signature = Signature(input_shape=write_shapes(filter(None, inputs.dims)), precision=inputs.precision)
        if not found:
            return Described(signature._replace(flops=0.0) if is_spared[call] and has_formula[call] else signature)
        sizes = [one.tensor_bytes for one in found if one.tensor_bytes]
        gives_output = len(found) == 1 and has_formula[call] and found[0].output
        counted = signature._replace(
            flops=float(sum(one.flops or 0 for one in found)) or None,
            precision=found[0].precision if found[0].flops else signature.precision,
            tensor_bytes=float(sum(sizes)) if len(sizes) == len(found) else None,
            output_shape=write_shapes([found[0].output]) if gives_output else None,
        )
        return Described(counted, found[0].paging if len(found) == 1 else None)

    firsts, codes = distinct_rows(given.codes, estimates.codes, has_formula, is_spared)
    return Coded(firsts.tolist(), codes).map(describe)


def _counted(operators: Forest, places: Ints, call_of: Ints) -> Mask:
    """The operators whose formulas apply. Bytes alone stand for a call only where they are all that it does."""
    names = operators.name
    # `to`, `contiguous` and `reshape` often do nothing. Where they do something, that is a `copy_` within them.
    moves = names.where(lambda name: family_of_type(name) == "data movement")[places]
    copies = names.where(lambda name: name == "aten::copy_") & through(moves, call_of, False)
    streams = names.where(is_streaming)
    call = through(places, call_of)
    stands_in = (names.codes == through(names.codes, call)) | called_from_python(operators)
    applies = names.where(is_arithmetic) | (streams & through(streams, call, False) & stands_in) | copies
    counted: Mask = applies & (call_of != NONE)
    return counted


def _estimates(operators: Forest, arguments: Coded[Arguments | None], applies: Mask) -> Coded[Estimate | None]:
    """For each operator."""
    applies = applies & arguments.where(bool)
    candidates, names = np.flatnonzero(applies), operators.name
    firsts, codes = distinct_rows(names.codes[candidates], arguments.codes[candidates])
    found = Coded(candidates[firsts].tolist(), codes).map(
        lambda place: estimate(names[place], arguments[place] or Arguments())
    )
    return Coded([*found.values, None], through(found.codes, places_among(applies), len(found.values)))


def _by_call(
    operators: Forest, found: Coded[Estimate | None], holds_good: Mask, call_of: Ints, call_count: int
) -> Coded[tuple[Estimate, ...]]:
    """Of the outermost operators in each call whose estimates hold: `linear` counts, and the `addmm` in it does not."""
    counted = np.flatnonzero(operators.outermost_of(holds_good) == np.arange(len(operators)))
    estimate_of = found.codes
    # Nearly every call has one at most, so only the others need a loop.
    call, values = call_of[counted], [(one,) if one else () for one in found.values]
    by_call = np.full(call_count, len(values))
    by_call[call] = estimate_of[counted]
    of_several: dict[int, tuple[Estimate, ...]] = defaultdict(tuple)
    for place in counted[np.bincount(call)[call] > 1].tolist():
        of_several[int(call_of[place])] += values[estimate_of[place]]
    by_call[list(of_several)] = len(values) + 1 + np.arange(len(of_several))
    return Coded([*values, (), *of_several.values()], by_call).tidied()
