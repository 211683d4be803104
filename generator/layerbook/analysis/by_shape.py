"""Layers gathered by operator, shapes and precision. A model runs few different things, each many times."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.roofline import Roofs
from layerbook.analysis.totals import times
from layerbook.model.arrays import Floats, rows_by_group
from layerbook.model.codes import Coded
from layerbook.model.run import Run


class ShapeRow(NamedTuple):
    operator: str
    shapes: str | None
    kernel: str | None  # the main one, which stands in where the shapes are unknown
    precision: str | None
    positions: list[int]  # of its layers, the slowest first
    calls: float
    time_us: float
    gflops_per_s: float | None
    gb_per_s: float | None
    bound: str | None
    roof_pct: float | None
    lost_us: float | None


def by_shape(run: Run, roofs: Roofs) -> list[ShapeRow]:
    """The row that loses most comes first; one with no roof may lose all its time. Empty where rows tell nothing."""
    if run.rows != "layer" or not run.has("type") or not (run.has("input_shape") or (run.trace and run.has("kernel"))):
        return []
    layer_us = times(run)
    columns = zip(
        *map(run.values, ("type", "input_shape", "kernel", "precision")), roofs.precision.tolist(), strict=True
    )
    keys = Coded.of(
        (operator or "(no type)", shapes, None if shapes else kernel, precision and computed)
        for operator, shapes, kernel, precision, computed in columns
    )
    by_time = np.argsort(-layer_us, kind="stable")
    groups = [by_time[rows] for rows in rows_by_group(keys.codes[by_time], len(keys.values))]

    def sums(values: Floats) -> list[float]:
        return list(np.bincount(keys.codes, np.nan_to_num(values), len(groups)).tolist())

    def by_time_of(rates: Floats) -> list[float | None]:
        """A rate of the group is the mean of its layers' rates, weighted by their time."""
        weights = sums(np.where(np.isnan(rates), 0, roofs.busy_us))
        return [work / time if time else None for work, time in zip(sums(rates * roofs.busy_us), weights, strict=True)]

    calls = sums(run.numbers("calls") if run.has("calls") else np.ones(run.size))
    times_us, lost_us, reached = sums(layer_us), sums(roofs.lost_us), by_time_of(100 * roofs.reached)
    gflops, gb = by_time_of(run.numbers("gflops_per_s")), by_time_of(run.numbers("gb_per_s"))
    rows = [
        ShapeRow(
            *key,
            positions=groups[group].tolist(),
            calls=calls[group],
            time_us=times_us[group],
            gflops_per_s=gflops[group],
            gb_per_s=gb[group],
            bound=roofs.bound[groups[group][0]],
            roof_pct=reached[group],
            lost_us=lost_us[group] if reached[group] is not None or roofs.in_cache[groups[group][0]] else None,
        )
        for group, key in enumerate(keys.values)
        if times_us[group]
    ]
    return sorted(rows, key=lambda row: -(row.time_us if row.lost_us is None else row.lost_us))


def repeats_itself(rows: list[ShapeRow], slowest: list[int]) -> bool:
    """Whether a list of the slowest layers would show one thing again and again."""
    wanted = set(slowest)
    return any(len(wanted.intersection(row.positions[: len(wanted)])) > 2 for row in rows)
