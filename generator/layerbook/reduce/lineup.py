"""Lines up the calls of the steps of one kind as layers."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import NONE, Floats, Ints, Mask, rows_by_group, sums_by_group
from layerbook.model.errors import TraceError
from layerbook.model.records import Signature
from layerbook.model.shapes import parse_shapes
from layerbook.model.trace import Calls
from layerbook.reduce.align import Layout

_MOST_LAYERS = 150_000
_MOST_SAMPLES = 50_000_000


class Lineup(Struct):
    """Which layer, and which of the steps, each call belongs to: NONE for the calls of other steps."""

    layer: Ints  # layers are numbered in the order in which they run
    cell: Ints  # in a flattened matrix of layers by steps
    layer_count: int
    step_count: int
    folded: bool  # there were too many calls for a row each, so calls with one label share a row

    def sums(self, values: Floats) -> Floats:
        """Layers by steps. A layer that did not run in a step took nothing in it; one with no known value is NaN."""
        return self._matrix(sums_by_group(self.cell, values, self.layer_count * self.step_count), values)

    def maxima(self, values: Floats) -> Floats:
        """The same, for values that do not add up."""
        known, largest = self._known(values), np.zeros(self.layer_count * self.step_count)
        np.maximum.at(largest, self.cell[known], values[known])
        return self._matrix(largest, values)

    def totals(self, values: Floats) -> Floats:
        """Of each layer, over all the steps."""
        return sums_by_group(self.layer, values, self.layer_count)

    def _known(self, values: Floats) -> Mask:
        known: Mask = (self.layer != NONE) & ~np.isnan(values)
        return known

    def _matrix(self, flat: Floats, values: Floats) -> Floats:
        matrix, has_value = flat.reshape(self.layer_count, self.step_count), np.zeros(self.layer_count, bool)
        has_value[self.layer[self._known(values)]] = True
        matrix[~has_value] = np.nan
        return matrix


def line_up(calls: Calls, step: Ints, step_count: int) -> Lineup:
    """`step` numbers the steps that are to be lined up from 0, and is NONE for the calls of any other."""
    by_start = np.argsort(calls.start, kind="stable")
    calls_by_step = [by_start[rows] for rows in rows_by_group(step[by_start], step_count)]
    layer = _aligned(calls, calls_by_step)
    lineup_layer = _by_label(calls, calls_by_step) if layer is None else layer
    layer_count = int(lineup_layer.max()) + 1
    if layer_count * step_count > _MOST_SAMPLES:
        raise TraceError(f"its {step_count:,} steps have too few of their {layer_count:,} layers in common")
    cell = np.where(lineup_layer != NONE, lineup_layer * step_count + step, NONE)
    return Lineup(lineup_layer, cell, layer_count, step_count, folded=layer is None)


def _aligned(calls: Calls, calls_by_step: list[Ints]) -> Ints | None:
    """Each call's layer, or None where that would make too many."""
    shapes = calls.signature.map(lambda one: Signature(one.input_shape, one.output_shape, flops=one.flops))
    layout = Layout(lambda one, other: _may_be_resized(shapes.values[one], shapes.values[other]))
    layer = np.full(len(calls), NONE)
    for rows in calls_by_step:
        if len(rows) > _MOST_LAYERS:
            return None
        layer[rows] = layout.place(calls.label.codes[rows], shapes.codes[rows])
        if layout.size > _MOST_LAYERS:
            return None
    return layout.renumbered(layer)


def _may_be_resized(one: Signature, other: Signature) -> bool:
    """Whether two calls may be one layer on other inputs. In a product, those change one size, such as the length."""
    if one.flops is None and other.flops is None:
        return True
    before, after = parse_shapes(one.input_shape), parse_shapes(other.input_shape)
    if list(map(len, before)) != list(map(len, after)):
        return False
    sizes = {pair for shapes in zip(before, after, strict=True) for pair in zip(*shapes, strict=True)}
    return sum(old != new for old, new in sizes) <= 1


def _by_label(calls: Calls, calls_by_step: list[Ints]) -> Ints:
    """A layer for each label, in the order of their first calls."""
    rows = np.concatenate(calls_by_step)
    _, first_call, label = np.unique(calls.label.codes[rows], return_index=True, return_inverse=True)
    place_of_label = np.argsort(np.argsort(first_call))
    layer = np.full(len(calls), NONE)
    layer[rows] = place_of_label[label]
    return layer
