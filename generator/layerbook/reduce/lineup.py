"""Lines up the calls of some steps as layers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from layerbook.model.arrays import Floats, Ints
from layerbook.model.errors import TraceError
from layerbook.model.trace import Calls

_MOST_LAYERS = 150_000
_MOST_SAMPLES = 50_000_000


@dataclass
class Lineup:
    """Which layer, and which steady step, each call belongs to: -1 for calls that are set aside."""

    layer: Ints
    step: Ints
    examples: Ints  # one call of each layer
    step_count: int
    folded: bool  # there were too many calls for a row each, so calls with one label share a row

    def samples(self, values: Floats, rule: str = "sum") -> Floats:
        """Layers by steps. A layer that did not run in a step took nothing in it; an unknown value stays unknown."""
        kept = (self.layer >= 0) & ~np.isnan(values)
        cells, size = self.layer[kept] * self.step_count + self.step[kept], len(self.examples) * self.step_count
        if rule == "sum":
            matrix = np.bincount(cells, values[kept], size).astype(np.float64)
        else:
            np.maximum.at(matrix := np.zeros(size), cells, values[kept])
        matrix = matrix.reshape(-1, self.step_count)
        matrix[np.bincount(self.layer[kept], minlength=len(self.examples)) == 0] = np.nan
        return matrix


def line_up(calls: Calls, step: Ints, step_count: int) -> Lineup:
    """A layer is the n-th call with one label in each step."""
    label = calls.label.codes
    kept = np.flatnonzero(step >= 0)
    kept = kept[np.lexsort((calls.start[kept], label[kept], step[kept]))]
    opens_group = np.append(True, (np.diff(label[kept]) != 0) | (np.diff(step[kept]) != 0))
    nth = np.arange(len(kept)) - np.flatnonzero(opens_group)[np.cumsum(opens_group) - 1]
    keys = label[kept] * (nth.max() + 1) + nth
    folded = len(np.unique(keys)) > _MOST_LAYERS
    _, first, layer = np.unique(label[kept] if folded else keys, return_index=True, return_inverse=True)
    examples = kept[first]
    if len(examples) * step_count > _MOST_SAMPLES:
        raise TraceError(f"its {step_count:,} steps have too few of their {len(examples):,} layers in common")
    origin = np.full(step_count, np.iinfo(np.int64).max)
    np.minimum.at(origin, step[kept], calls.start[kept])
    order = np.lexsort((examples, calls.start[examples] - origin[step[examples]]))
    layers = np.full(len(label), -1)
    layers[kept] = np.argsort(order)[layer]
    return Lineup(layers, step, examples[order], step_count, folded)
