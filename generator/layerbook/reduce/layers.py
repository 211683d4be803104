"""The layer table of one kind of step.

Whatever adds up is a mean over the steps. The one median is a layer's own time, and only where the layer does the same
work in every step: there the differences are noise, and anywhere else they are work.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import NONE, Floats, Ints, Mask
from layerbook.model.columns import COLUMNS
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.layers import divide, make_layers
from layerbook.model.notes import DISTORTING
from layerbook.model.run import Columns, LayerKernel
from layerbook.model.trace import Calls, Trace
from layerbook.reduce.kernels import kernels_by_layer, mean_occupancy
from layerbook.reduce.lineup import Lineup

_TEXTS = ("input_shape", "output_shape", "precision", "backend")
_AMOUNTS = ("flops", "tensor_bytes", "output_bytes", "in_use_bytes")


class LayerTable(Struct):
    columns: Columns
    samples: dict[str, Floats]  # by column: layers by steps
    kernels: list[LayerKernel]
    rare: Mask  # the layers that some steps do not run
    resized: Mask  # the layers whose shapes differ between steps


def layer_table(trace: Trace, lineup: Lineup, memory_by_call: dict[str, Floats]) -> LayerTable:
    calls = trace.calls
    call_counts = lineup.sums(np.ones(len(calls)))
    example, shape_counts = _usual_calls(calls, lineup)
    rare, resized = (call_counts == 0).any(axis=1), (shape_counts > 1) & (not lineup.folded)
    varies = rare | resized | (call_counts != call_counts[:, :1]).any(axis=1)

    def typical(samples: Floats) -> Floats:
        return np.where(varies, samples.mean(axis=1), np.median(samples, axis=1))

    columns = _label_columns(calls, example)
    if lineup.folded:  # calls that share a row need not share their shapes
        columns["calls"] = call_counts.mean(axis=1)
    else:
        signatures = calls.signature.take(example).tolist()
        columns |= {key: [getattr(signature, key) for signature in signatures] for key in _TEXTS}
    amounts = {key: _amounts(calls, key) for key in _AMOUNTS} | memory_by_call
    for key, values in amounts.items():
        if not np.isnan(values).all():
            adds_up = COLUMNS[key].combine == "sum"
            columns[key] = lineup.sums(values).mean(axis=1) if adds_up else typical(lineup.maxima(values))

    samples = {"duration_us": lineup.sums(trace.call_us)}
    columns["duration_us"] = typical(samples["duration_us"])
    if lineup.step_count > 1:
        times = samples["duration_us"]
        columns |= {"mean_us": times.mean(axis=1), "min_us": times.min(axis=1), "max_us": times.max(axis=1)}
    kernels = kernels_by_layer(trace.work, lineup)
    if trace.has_kernels:
        samples["host_us"] = lineup.sums(trace.host_us)
        columns |= {"host_us": samples["host_us"].mean(axis=1), **_device_columns(trace, lineup, kernels)}
    table = _with_rates(make_layers(columns), trace, lineup, amounts)
    return LayerTable(table, samples if lineup.step_count > 1 else {}, kernels, rare, resized)


def _amounts(calls: Calls, key: str) -> Floats:
    return calls.signature.numbers(lambda signature: getattr(signature, key))


def _usual_calls(calls: Calls, lineup: Lineup) -> tuple[Ints, Ints]:
    """For each layer, a call with its most common shapes, and how many different shapes it has."""
    shapes = calls.signature.map(lambda signature: (signature.input_shape, signature.output_shape, signature.flops))
    rows = np.flatnonzero(lineup.layer != NONE)
    pair = lineup.layer[rows] * len(shapes.values) + shapes.codes[rows]
    _, first, uses = np.unique(pair, return_index=True, return_counts=True)
    candidates = rows[first]
    candidates = candidates[np.lexsort((calls.start[candidates], -uses))]  # the most used first, then the earliest
    _, best, shape_counts = np.unique(lineup.layer[candidates], return_index=True, return_counts=True)
    return candidates[best], shape_counts


def _label_columns(calls: Calls, example: Ints) -> dict[str, Any]:
    labels = calls.label.take(example).tolist()
    uses: Counter[str] = Counter()
    names = []
    for label in labels:
        uses[label.name] += 1
        names.append(label.name if uses[label.name] == 1 else f"{label.name} #{uses[label.name]}")
    columns: dict[str, Any] = {
        "name": names,
        "type": [label.type for label in labels],
        "family": [label.work_family for label in labels],
        "module": [label.module for label in labels],
    }
    if {label.phase for label in labels} - {None, "forward"}:  # in inference it would say nothing
        columns["phase"] = [label.phase for label in labels]
    return columns


def _device_columns(trace: Trace, lineup: Lineup, kernels: list[LayerKernel]) -> dict[str, Any]:
    work = trace.work
    launches = np.bincount(work.call[~work.is_copy], minlength=len(trace.calls)).astype(np.float64)
    main_kernel: list[str | None] = [None] * lineup.layer_count
    for part in sorted(kernels, key=lambda part: (part.duration_us, part.name)):  # the longest is written last
        main_kernel[part.layer] = short_kernel_name(part.name)
    return {
        "gpu_us": lineup.sums(trace.device_us).mean(axis=1),
        "launches": lineup.sums(launches).mean(axis=1),
        "kernel": main_kernel,
        "occupancy_pct": mean_occupancy(work, lineup.layer[work.call], lineup.layer_count),
    }


def _with_rates(columns: Columns, trace: Trace, lineup: Lineup, amounts: dict[str, Floats]) -> Columns:
    """A rate is the work of the calls whose work and time are both known, over the time of those same calls."""
    # Work over a time that is not the work's would mislead.
    misleads = any(note.code in DISTORTING for note in trace.notes)
    columns = dict(columns)
    for key, work in (("gflops_per_s", amounts["flops"]), ("gb_per_s", amounts["tensor_bytes"])):
        known = ~np.isnan(work) & (trace.call_us > 0)
        totals = (lineup.totals(np.where(known, values, 0)) for values in (work, trace.call_us))
        columns[key] = divide(*totals) / 1000
        if misleads or np.isnan(columns[key]).all():
            del columns[key]
    return {key: columns[key] for key in COLUMNS if key in columns}
