"""The roof that fits a run's device and precision."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from layerbook.analysis.devices import Device, find_device
from layerbook.model.arrays import Floats, Mask
from layerbook.model.precision import usual_spelling
from layerbook.model.run import Run

_TF32_KERNEL = re.compile(r"tf32|s1688gemm(?!_f16)|tensorop_s1688")
_LEAST_TIME_US = 5  # shorter layers are timed too coarsely to prove that a roof is too low


class Roof(Struct, frozen=True):
    label: str
    gflops: float
    gb_per_s: float
    precision: str | None = None

    @property
    def ridge(self) -> float:
        """The intensity from which a layer is bound by compute, not by memory."""
        return self.gflops / self.gb_per_s

    def attainable(self, intensity: Floats) -> Floats:
        return np.minimum(self.gflops, intensity * self.gb_per_s)


@dataclass(frozen=True)
class NoRoof:
    reason: str


def roof_of(run: Run) -> Roof | NoRoof:
    device = find_device(str(run.fact("device") or ""))
    given_gflops, given_gb = run.fact("peak_gflops"), run.fact("peak_gb_per_s")
    gb_per_s = float(given_gb) if given_gb else device.gb_per_s if device else None
    if given_gflops and gb_per_s:
        label = "Peaks at the profile's clocks" if run.facts["peak_gflops"].source == "recorded" else "Declared peaks"
        return Roof(label, float(given_gflops), gb_per_s)
    if not device or not gb_per_s:
        return NoRoof("the device's peaks are not known")
    stated = usual_spelling(run.fact("precision"))
    precision = "tf32" if stated in ("", "fp32") and _used_tf32(run, device) else stated or "fp32"
    half = device.fp16_tflops
    tflops = {"fp32": device.fp32_tflops, "tf32": device.tf32_tflops, "fp16": half, "bf16": half}.get(precision)
    if not tflops:
        return NoRoof(f"the {device.name}'s peak at {precision} is not known")
    if precision == "fp32" and _fastest_gflops(run) > 2500 * tflops:  # beyond even what Winograd's method saves
        return NoRoof(f"layers run faster than the {device.name} can at fp32, so their precision must be another")
    return Roof(f"{device.name} at {precision}{'' if stated else ' (assumed)'}", tflops * 1000, gb_per_s, precision)


def _fastest_gflops(run: Run, family: str | None = None) -> float:
    kept = run.numbers("duration_us") >= _LEAST_TIME_US
    if family:
        kept &= np.array(run.values("family")) == family
    return float(np.nan_to_num(run.numbers("gflops_per_s")[kept]).max(initial=0))


def _used_tf32(run: Run, device: Device) -> bool:
    """Tensors stay fp32 under TF32. Only the kernels' names, or a speed that fp32 cannot reach, give it away."""
    if not device.tf32_tflops:
        return False
    named = any(_TF32_KERNEL.search(kernel.name) for kernel in run.kernel_rows)
    return named or _fastest_gflops(run, "matmul") > 1000 * device.fp32_tflops


def plottable(run: Run) -> Mask:
    """The layers that have a place on logarithmic axes."""
    on_cpu = run.numbers("gpu_us") == 0  # of a GPU run, whose roof is not theirs
    placed: Mask = (run.numbers("intensity") > 0) & (run.numbers("gflops_per_s") > 0) & ~on_cpu
    return placed
