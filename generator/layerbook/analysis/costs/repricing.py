"""From the model's times before and after a change to a factor on the recorded time."""

from __future__ import annotations

import math
from typing import NamedTuple

from layerbook.analysis.costs.model import CostModel
from layerbook.analysis.costs.narrowing import Changed
from layerbook.analysis.costs.work import Attention, Convolution, Product, Transfer, Work
from layerbook.analysis.devices import Device, rate_field


class Repricing(NamedTuple):
    ratio: float = 1  # of the model's times
    before_us: float = 1  # the model's
    persistence: float = 1  # the power of the recorded time's deviation from the model that remains
    below: float = 0  # logarithms of the factors that give the range
    above: float = 0
    is_modelled: bool = True


def can_run(work: Work, device: Device) -> bool:
    """As far as the model knows: a precision whose peak is not known cannot be priced."""
    return not isinstance(work, Product) or bool(device.gflops(work.precision))


def as_run_on(work: Work, source: Device, target: Device) -> Work:
    """The precision that a program gets on another device without asking."""
    if not isinstance(work, Product):
        return work
    if work.precision == "tf32" and "tf32" not in target.precisions:
        return work.but(precision="fp32")
    # cuDNN convolves in TF32 wherever it can, unless it is told not to.
    gains_tf32 = target.maker == "NVIDIA" and target.tf32 and "tf32" not in source.precisions
    return (
        work.but(precision="tf32")
        if gains_tf32 and isinstance(work, Convolution) and work.precision == "fp32"
        else work
    )


def reprice(model: CostModel, old: Work, new: Changed, source: Device, target: Device, *, is_exact: bool) -> Repricing:
    if new.work == old and source == target and not new.added:
        return Repricing()
    before_us, source_spread = model.time_and_spread(old, source)
    after_us, target_spread = model.time_and_spread(new.work, target)
    if source == target and _is_narrower(new.work, old):  # a library that may use the tensor cores need not
        after_us = min(after_us, before_us)
    after_us += sum(model.time_and_spread(added, target)[0] for added in new.added)
    ratio, figures = after_us / before_us, model.figures
    if after_us == before_us and (source == target or isinstance(old, Transfer)):
        return Repricing()

    is_other_kernel = _is_other_kernel(old, new.work, source, target)
    # A stand-in was sized to take the recorded time, so it has no deviation to lose.
    persistence = figures.persistence if is_other_kernel and is_exact else 1
    if isinstance(old, Transfer):
        spread = figures.transfer_spreads[True]  # the recording shows what this host's memory allows
    elif source == target and not is_other_kernel:
        # Whatever a device borrows is in both times, and a small change cannot be far off.
        spread = min(source_spread, model.least_spread(old), abs(math.log(ratio)))
    else:
        spread = max(target_spread, persistence * source_spread)
    spread = spread if is_exact else math.hypot(spread, min(figures.by_name_spread, abs(math.log(ratio)) + spread))
    return Repricing(ratio, before_us, persistence, spread, spread)


def _is_narrower(new: Work, old: Work) -> bool:
    return isinstance(old, Product) and isinstance(new, Product) and old.precision == "fp32" != new.precision


def _is_other_kernel(old: Work, new: Work, source: Device, target: Device) -> bool:
    """The GEMM and convolution libraries have kernels for each architecture. A framework keeps its own attention."""
    if not isinstance(old, Product) or not isinstance(new, Product):
        return False
    is_ported = source.architecture != target.architecture and not isinstance(old, Attention)
    return is_ported or rate_field(old.precision) != rate_field(new.precision)


def unmodelled(likely_ratio: float) -> Repricing:
    """It keeps its time. Its range reaches to what it would take if it were like most work."""
    change = math.log(likely_ratio)
    return Repricing(below=max(0, -change), above=max(0, change), is_modelled=False)
