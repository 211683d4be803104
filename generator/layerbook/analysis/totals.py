"""Combines a column over layers, by the rule that the column declares."""

from __future__ import annotations

from statistics import fmean

import numpy as np
from msgspec import Struct

from layerbook.analysis.roofline import Roofs, roofs_of
from layerbook.analysis.steps import mean_of_all, mean_of_kind
from layerbook.analysis.utilisation import bandwidth_pct, mfu_pct
from layerbook.model.arrays import Floats, Ints
from layerbook.model.codes import numbered
from layerbook.model.columns import COLUMNS
from layerbook.model.layers import LARGEST, divide, ratio_parts
from layerbook.model.notes import Code
from layerbook.model.run import Run

ENOUGH_COVERAGE = 0.5  # for a rate to stand for the whole run
_ROUNDING = 0.001


class Totals(Struct):
    """On the run's basis, and for its kind of step unless said otherwise."""

    duration_us: float  # the sum of that column, for programs that read it; with several steps it adds up medians
    layers_us: float  # the sum of layers in a mean step: the whole that shares are of
    step_us: float | None  # the median, or the declared latency
    mean_step_us: float | None  # of the recorded steady steps of every kind
    inputs_per_s: float | None
    gpu_us: float | None
    flops: float | None
    dram_read_bytes: float | None
    dram_write_bytes: float | None
    dram_bytes: float | None
    intensity: float | None
    gflops_per_s: float | None
    occupancy_pct: float | None
    peak_memory_bytes: float | None
    mfu_pct: float | None
    bandwidth_pct: float | None

    @property
    def time_us(self) -> float:
        """The one figure by which runs are listed and ranked."""
        return self.step_us or self.layers_us


class Groups(Struct):
    """Layers gathered by some label, the group with the most time first."""

    run: Run
    labels: list[str]
    codes: Ints  # each layer's group

    def combined(self, key: str) -> Floats:
        return combine(self.run, key, self.codes, len(self.labels))

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.labels))

    @property
    def firsts(self) -> list[int]:
        """The position of each group's first layer."""
        return [int(position) for position in np.unique(self.codes, return_index=True)[1]]


def group_by(run: Run, labels: list[str]) -> Groups:
    names, codes = numbered(labels)
    order = np.argsort(-np.bincount(codes, times(run)), kind="stable")
    return Groups(run, [names[place] for place in order], np.argsort(order)[codes])


def times(run: Run) -> Floats:
    """Layer times for adding and ranking, where an unknown time counts for nothing."""
    return _known(run.numbers(run.time_key))


def typical_times(run: Run) -> Floats:
    """The same for holding one layer against another, where a disturbed step should not count."""
    return _known(run.numbers("duration_us"))


def _known(times_us: Floats) -> Floats:
    """No time is infinite, so this does what `nan_to_num` does, without its search for infinities."""
    return np.where(np.isnan(times_us), 0.0, times_us)


def shares_pct(values: Floats, whole: float) -> Floats:
    return values * (100 / whole) if whole > 1 / LARGEST else np.full(len(values), np.nan)


def combine(run: Run, key: str, codes: Ints, size: int) -> Floats:
    """One value per group; NaN where no layer of the group has one."""
    values, rule = run.numbers(run.time_key if key == "duration_us" else key), COLUMNS[key].combine
    result = np.full(size, np.nan)
    if rule == "maximum":
        np.fmax.at(result, codes, values)
    elif rule == "sum":
        known = ~np.isnan(values)
        any_known = np.bincount(codes[known], minlength=size) > 0
        result[any_known] = np.bincount(codes[known], values[known], size)[any_known]
    elif rule != "never":
        above_key, below_key, scale = ratio_parts(key, run.columns)
        if rule == "ratio of sums":
            above, below = run.numbers(above_key) * scale, run.numbers(below_key)
        else:
            below = run.numbers(below_key)
            above = values * below
        # Work with no time to divide by, as that of a CPU layer in a GPU run, must not count against others' time.
        known = ~np.isnan(above) & (below > 0)
        result = divide(np.bincount(codes[known], above[known], size), np.bincount(codes[known], below[known], size))
    return result


def total(run: Run, key: str) -> float | None:
    if key not in run.columns:
        return None
    value = float(combine(run, key, np.zeros(run.size, dtype=np.int64), 1)[0])
    return None if np.isnan(value) else value


def peak_memory_bytes(run: Run) -> float | None:
    return run.peak_memory_bytes or total(run, "in_use_bytes")


def totals_of(run: Run, roofs: Roofs | None = None) -> Totals:
    roofs, wall_us = roofs or roofs_of(run), mean_of_kind(run)
    declared = run.fact("latency_us") if run.basis == "step" else None
    layers_us, mean_step_us = total(run, "duration_us") or 0.0, mean_of_all(run)
    # Throughput comes from the mean step, so that stalls count.
    pace_us = float(declared or mean_step_us or run.step_us or layers_us)
    batch = run.fact("batch_size") if run.basis == "step" and not run.noted({Code.LAYERS_MISSING}) else None
    return Totals(
        duration_us=float(typical_times(run).sum()) if run.has("mean_us") else layers_us,
        layers_us=layers_us,
        step_us=float(declared) if declared else run.step_us,
        mean_step_us=mean_step_us,
        inputs_per_s=float(batch) * run.batches_per_step * 1e6 / pace_us if batch and pace_us else None,
        gpu_us=total(run, "gpu_us"),
        flops=total(run, "flops"),
        dram_read_bytes=total(run, "dram_read_bytes"),
        dram_write_bytes=total(run, "dram_write_bytes"),
        dram_bytes=total(run, "dram_bytes"),
        intensity=total(run, "intensity"),
        gflops_per_s=total(run, "gflops_per_s"),
        occupancy_pct=total(run, "occupancy_pct"),
        peak_memory_bytes=peak_memory_bytes(run),
        mfu_pct=mfu_pct(roofs, wall_us),
        bandwidth_pct=bandwidth_pct(roofs, wall_us),
    )


def flops_coverage(run: Run) -> float:
    """The share of the layers' time whose FLOPs are known, and that a run's throughput and intensity speak for."""
    durations = times(run)
    return float(durations[~np.isnan(run.numbers("flops"))].sum() / (durations.sum() or 1))


def layers_overlap(run: Run, totals: Totals) -> bool:
    """They add up to more than the step that they were recorded in, by more than a file's rounding."""
    recorded_us = fmean(step.step_us for step in run.steps_of_kind) if run.steps_of_kind else run.step_us
    return bool(recorded_us and totals.layers_us > (1 + _ROUNDING) * recorded_us)


def is_all_on_gpu(run: Run) -> bool:
    """Whether every layer's time is its GPU time. Exports of format 1 hold that as a median."""
    gpu_us = np.nan_to_num(run.numbers("gpu_us"))
    return run.has("gpu_us") and any(np.array_equal(gpu_us, each) for each in (times(run), typical_times(run)))
