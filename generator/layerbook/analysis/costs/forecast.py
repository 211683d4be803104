"""A run on another device, at another precision or batch size, or with some work replaced: factors on its kernels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from layerbook.analysis.costs.memory import Memory, Resizing, memory_of
from layerbook.analysis.costs.model import fitted_model, peak_gflops
from layerbook.analysis.costs.narrowing import PRECISIONS, Changed, Narrowing
from layerbook.analysis.costs.repricing import Repricing, as_run_on, can_run, reprice, unmodelled
from layerbook.analysis.costs.source import recorded_batch, source_device, steady_weights
from layerbook.analysis.costs.tensors import Tensors, grown
from layerbook.analysis.costs.work import Attention, Product, Streaming, Work, width_bytes
from layerbook.analysis.costs.workload import Basis, Workload
from layerbook.analysis.devices import Device
from layerbook.model.arrays import Floats, Mask, distinct_rows, repeated, sums_by_group
from layerbook.model.codes import Coded
from layerbook.model.errors import TraceError
from layerbook.model.run import Run
from layerbook.model.trace import Trace

_OTHER_SIZE = 1.5  # a driver reports a little less memory than the maker does, and a larger card has twice as much
_LARGEST_BATCH = 10**9
_STRAY_SHARE = 0.05  # of the kernels' time. So little at a precision that the target lacks does not stop a forecast


class Target(NamedTuple):
    """None leaves a thing as it is."""

    device: Device | None = None
    precision: str | None = None  # one of PRECISIONS
    batch: int | None = None
    casts_model: bool = False  # the weights and all tensors get 16 bits, as in inference; else as autocast does it


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each method gives a new one on top of this, so changes stack. Arrays are over `trace.work`, unless they say."""

    run: Run
    trace: Trace
    tensors: Tensors
    source: Device
    device: Device
    workload: Workload  # as it is after the changes
    factor: Floats  # on the recorded time
    below: Floats  # logarithms of the factors that give the range
    above: Floats
    unmodelled: Mask  # what a change would affect, and still keeps its time. Collectives are not among it
    added_launches: Floats  # for each call: casts and quantisation. Their time on the device is in `factor`
    resizing: Resizing

    @classmethod
    def of(cls, run: Run, source: Device | None = None) -> Forecast:
        """With nothing changed. `source` stands in for the device that the run names."""
        if run.trace is None or run.stepping is None:
            raise TraceError("a forecast needs a trace that says when things happened")
        if not run.trace.has_kernels:
            raise TraceError(
                "it holds no GPU kernels, and only those are modelled: a run on a CPU shows neither the kernels that a "
                "GPU would run, nor how its own threads and caches would take another batch size or precision"
            )
        if run.traits.accelerator != "GPU":
            raise TraceError(f"it ran on a {run.traits.accelerator}, and only a GPU's kernels are modelled")
        if not (source := source or source_device(run)):
            raise TraceError(
                f"the peaks of its device ({run.fact('device') or 'not named'}) are not known; declare `device`, "
                "or `peak_gflops` and `peak_gb_per_s`, in a .meta.yml"
            )
        trace, workload, rows = run.trace, Workload.of(run, source), len(run.trace.work)
        return cls(
            run,
            trace,
            Tensors(trace, workload, recorded_batch(run)),
            source,
            device=source,
            workload=workload,
            factor=repeated(1.0, rows),
            below=repeated(0.0, rows),
            above=repeated(0.0, rows),
            unmodelled=np.zeros(rows, bool),
            added_launches=repeated(0.0, len(trace.calls)),
            resizing=Resizing(repeated(1.0, rows)),
        )

    @cached_property
    def low(self) -> Floats:
        """Kernels err together, so the replay of all the low factors gives the low end of a step."""
        return self.factor * np.exp(-self.below)

    @cached_property
    def high(self) -> Floats:
        return self.factor * np.exp(self.above)

    @cached_property
    def time_us(self) -> Floats:
        """After the changes."""
        time_us: Floats = (self.trace.work.end - self.trace.work.start) / 1000 * self.factor
        return time_us

    @property
    def batch_ratio(self) -> float:
        """To the recorded batch. Loading data grows by it too, on the host."""
        return self.resizing.batch_ratio

    @property
    def device_us(self) -> float:
        """The summed time of a mean steady step's kernels, without collectives and copies."""
        return float(self._kernel_us.sum())

    def share_of(self, rows: Mask) -> float:
        """Of `device_us`."""
        return float(self._kernel_us[rows].sum()) / (self.device_us or 1)

    @cached_property
    def _kernel_us(self) -> Floats:
        return self.time_us * steady_weights(self.run) * ~(self.trace.work.is_copy | self.trace.communicates)

    @cached_property
    def memory(self) -> Memory | None:
        """None where it was not recorded."""
        return memory_of(self.run, self.tensors, self.resizing, self.device, has_run_there=self.device == self.source)

    def to(self, target: Target, only: Mask | None = None) -> Forecast:
        """`only` holds the change of precision to some rows. Raises `TraceError` for what cannot be forecast."""
        device = target.device or self.device
        device = _as_recorded(device, self.source) if device.name == self.source.name else device
        if device.maker == "Google":
            raise TraceError(f"the {device.name} runs no GPU kernels, and only those are modelled")
        if target.precision:
            if target.precision not in PRECISIONS:
                raise TraceError(f"the precision `{target.precision}` is none of {', '.join(PRECISIONS)}")
            peak_gflops(device, target.precision)
        forecast = self._at_batch(target.batch) if target.batch is not None else self
        return forecast._on(device, target, only) if device != self.device or target.precision else forecast

    def scaled(self, factor: Floats, low: Floats | None = None, high: Floats | None = None) -> Forecast:
        """With further factors of the caller's own, and their range. 0 takes a row away."""
        with np.errstate(divide="ignore", invalid="ignore"):
            below, above = (
                np.nan_to_num(np.abs(np.log((factor if end is None else end) / factor)), posinf=0)
                for end in (low, high)
            )
        ranges = {"below": np.hypot(self.below, below), "above": np.hypot(self.above, above)}
        return replace(self, factor=self.factor * factor, **ranges)

    def replacing(self, rows: Mask, work: Work, times: float) -> Forecast:
        """Some rows together become this work, run so many times. Each keeps its share of their time."""
        time_us, spread = fitted_model().time_and_spread(work, self.device)
        total_us = self.time_us[rows].sum() or 1
        old, size = self.workload, len(rows)
        workload = Workload(
            old.work.unless(rows, Coded.filled(work, size)),
            old.basis.unless(rows, Coded.filled(Basis.INPUTS, size)),
            np.where(rows, self.time_us * times / total_us, old.share),
            old.is_helper,
        )
        return replace(
            self,
            workload=workload,
            factor=self.factor * np.where(rows, times * time_us / total_us, 1),
            below=np.where(rows, spread, self.below),
            above=np.where(rows, spread, self.above),
            unmodelled=self.unmodelled & ~rows,
        )

    def _at_batch(self, batch: int) -> Forecast:
        if not (recorded := recorded_batch(self.run)):
            raise TraceError("its batch size is not known; declare `batch_size` in a .meta.yml")
        if not 1 <= batch <= _LARGEST_BATCH:
            raise TraceError(f"a batch size lies between 1 and {_LARGEST_BATCH:,}")
        ratio = batch / recorded / self.batch_ratio
        if ratio == 1:
            return self
        work, is_exact, growth = self.workload.work, self.workload.is_exact, self.tensors.growth
        firsts, codes = distinct_rows(work.codes, is_exact, growth.codes)
        changes = [Changed(grown(old, growth[row], ratio)) if (old := work[row]) else None for row in firsts.tolist()]
        forecast = self._changed(firsts.tolist(), Coded(changes, codes), self.device, unmodelled(ratio))
        factor = np.minimum(forecast.factor, self.factor * self._most_growth(forecast, ratio))
        return replace(forecast, factor=factor, resizing=self.resizing._replace(batch_ratio=batch / recorded))

    def _most_growth(self, grown_to: Forecast, ratio: float) -> Floats:
        """Attention has blocks for each request and head. While some SMs have none, further requests cost nothing.

        So it grows by its waves at most, unless its bytes take longer to read. Infinite for other kernels.
        """
        blocks = self.trace.work.geometry.numbers(lambda one: math.prod(one.grid) if one and one.grid else None)
        sm_count = self.device.multiprocessors or 0
        is_underfilled = (blocks < sm_count) & self.workload.work.where(lambda work: isinstance(work, Attention))
        rows, most = np.flatnonzero(is_underfilled & (self.time_us > 0) & (ratio > 1)), np.full(len(blocks), np.inf)

        def streaming_us(work: Work | None) -> float:
            return fitted_model().time_and_spread(Streaming(work.size_bytes), self.device)[0] if work else 0

        least_us = grown_to.workload.work.take(rows).numbers(streaming_us) * self.workload.share[rows]
        most[rows] = np.maximum(np.ceil(blocks[rows] * ratio / sm_count), least_us / self.time_us[rows])
        return most

    def _on(self, device: Device, target: Target, only: Mask | None) -> Forecast:
        """Device and precision change at once: the recorded precision need not exist there, nor the new one here."""
        work, tensors, is_exact = self.workload.work, self.tensors, self.workload.is_exact
        narrows = np.ones(len(work), bool) if only is None else only
        narrowing, is_wide = None, self.is_wide
        if target.precision:
            forward = [one for one, _ in tensors.forward_work(self.workload)]
            narrowing = Narrowing(
                target.precision, forward, casts_model=target.casts_model, trains=self.run.trains, is_wide=is_wide
            )

        def change(row: int) -> Changed | None:
            if not (old := work[row]):
                return None
            moved = as_run_on(old, self.device, device)
            if not narrowing or not narrows[row] or (tensors.in_optimiser[row] and not target.casts_model):
                return Changed(moved)
            return narrowing.of(moved, is_exact=is_exact[row], is_backward=tensors.is_backward[row])

        firsts, codes = distinct_rows(work.codes, is_exact, narrows, tensors.is_backward, tensors.in_optimiser)
        changes = Coded(list(map(change, firsts.tolist())), codes)
        self._refuse_what_cannot_run(changes, device)
        if device != self.device:
            unknown = unmodelled(self.device.gb_per_s / device.gb_per_s)
        else:  # work of an unknown sort gains only where its tensors get narrower
            unknown = unmodelled(0.5) if is_wide and target.precision != "tf32" else Repricing()
        is_affected = narrows | (device != self.device)
        forecast = self._changed(firsts.tolist(), changes, device, unknown, is_affected)
        resizing = self.resizing.narrowed(
            self.workload,
            forecast.workload,
            changes.numbers(lambda new: new.output_ratio if new else 1),
            uses=steady_weights(self.run) * ~tensors.is_backward * ~tensors.in_optimiser,
            halves_model=target.casts_model and is_wide and target.precision not in (None, "tf32"),
            # Autocast, and training in fp8, keep a narrow copy beside each weight.
            keeps_weights=not target.casts_model and (self.run.trains or target.precision != "fp8"),
        )
        return replace(forecast, resizing=resizing)

    @property
    def is_wide(self) -> bool:
        """Whether its products mostly work on 32 bits."""
        widths = self.workload.work.numbers(
            lambda work: width_bytes(work.precision) if isinstance(work, Product) else 0
        )
        return self.share_of(widths >= 4) >= self.share_of((widths > 0) & (widths < 4))

    def _refuse_what_cannot_run(self, changes: Coded[Changed | None], device: Device) -> None:
        cannot = changes.where(lambda new: new and not can_run(new.work, device))
        if device != self.source and self.share_of(cannot) > _STRAY_SHARE:
            worst = changes[int((self._kernel_us * cannot).argmax())]
            assert worst and isinstance(worst.work, Product)
            try:
                peak_gflops(device, worst.work.precision)
            except TraceError as error:
                raise TraceError(f"it multiplies in {worst.work.precision}, and {error.cause}") from None

    def _changed(
        self,
        firsts: list[int],
        changes: Coded[Changed | None],
        device: Device,
        unknown: Repricing,
        is_affected: Mask | bool = True,
    ) -> Forecast:
        """`firsts` has a row for each value of `changes`, and `unknown` is for the work that cannot be priced."""
        old = self.workload

        def price(row: int, new: Changed | None) -> Repricing:
            work = old.work[row]
            if not work or not new or not can_run(work, self.device) or not can_run(new.work, device):
                return unknown
            return reprice(fitted_model(), work, new, self.device, device, is_exact=old.is_exact[row])

        # The last is for the work that stays as it is.
        prices = np.array([*map(price, firsts, changes.values), Repricing()], float)
        codes = np.where(is_affected & ~self.trace.communicates, changes.codes, len(prices) - 1)
        ratio, before_us, persistence, below, above, is_modelled = (column[codes] for column in prices.T)
        deviation = np.divide(self.time_us, old.share * before_us, np.ones(len(ratio)), where=self.time_us > 0)
        launches = changes.numbers(lambda new: len(new.added) if new else 0) * old.share
        return replace(
            self,
            device=device,
            workload=replace(old, work=Coded([new and new.work for new in changes.values], changes.codes)),
            factor=self.factor * ratio * deviation ** (persistence - 1),
            below=np.hypot(self.below, below),
            above=np.hypot(self.above, above),
            unmodelled=self.unmodelled | (is_modelled == 0),
            added_launches=self.added_launches + sums_by_group(self.trace.work.call, launches, len(self.trace.calls)),
        )


def _as_recorded(named: Device, source: Device) -> Device:
    """The recording knows its own card better than the table does, unless the user names its other size."""
    sizes = named.memory_gb + source.memory_gb
    is_other_size = len(named.memory_gb) == 1 and max(sizes) > _OTHER_SIZE * min(sizes)
    return structs.replace(source, memory_gb=named.memory_gb) if is_other_size else source
