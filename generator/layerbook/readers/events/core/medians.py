"""Lines up the calls of the steady steps as layers, and takes their medians."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerbook.model.codes import numbered
from layerbook.model.columns import COLUMNS
from layerbook.model.errors import TraceError
from layerbook.model.families import family_of_name, family_of_type
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.run import Floats, Ints, LayerKernel
from layerbook.readers.events.core.timeline import Calls, Work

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
    _, label = numbered(calls.labels)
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


def label_columns(calls: Calls, lineup: Lineup) -> dict[str, Any]:
    """Names, types and all else that does not vary between steps."""
    labels = [calls.labels[call] for call in lineup.examples.tolist()]
    seen: Counter[str] = Counter()
    names = []
    for label in labels:
        seen[label.name] += 1
        names.append(label.name if seen[label.name] == 1 else f"{label.name} #{seen[label.name]}")
    columns: dict[str, Any] = {
        "name": names,
        "type": [label.type for label in labels],
        "family": [
            one.family or (family_of_type(one.type) if one.type else family_of_name(one.name)) for one in labels
        ],
        "module": [label.module for label in labels],
    }
    if {label.phase for label in labels} - {None, "forward"}:
        columns["phase"] = [label.phase for label in labels]
    if lineup.folded:  # calls that share a row need not share their shapes
        return columns | {"calls": np.median(lineup.samples(np.ones(len(calls.labels))), axis=1)}
    described = [calls.describe(call) for call in lineup.examples.tolist()]
    return columns | {key: [one.get(key) for one in described] for key in {key for one in described for key in one}}


def measure_columns(calls: Calls, lineup: Lineup) -> dict[str, Floats]:
    return {key: np.median(lineup.samples(v, COLUMNS[key].combine), axis=1) for key, v in calls.measures.items()}


def kernels_by_layer(work: Work, lineup: Lineup) -> tuple[list[LayerKernel], list[str | None]]:
    """Each kernel's part in each layer, and the short name of each layer's main kernel."""
    names, codes = numbered(work.names)
    kept = lineup.layer[work.call] >= 0
    pairs, pair = np.unique(lineup.layer[work.call[kept]] * len(names) + codes[kept], return_inverse=True)
    cells, size = pair * lineup.step_count + lineup.step[work.call[kept]], len(pairs) * lineup.step_count
    launches, times = (
        np.median(np.bincount(cells, weights, size).reshape(-1, lineup.step_count), axis=1).tolist()
        for weights in (None, (work.end - work.start)[kept] / 1000)
    )
    parts = [
        LayerKernel(key // len(names), names[key % len(names)], count, time)
        for key, count, time in zip(pairs.tolist(), launches, times, strict=True)
        if count
    ]
    main: list[str | None] = [None] * len(lineup.examples)
    for part in sorted(parts, key=lambda part: (part.duration_us, part.name)):
        main[part.layer] = short_kernel_name(part.name)
    return parts, main
