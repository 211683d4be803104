"""What each kernel and copy of a trace does, in the cost model's terms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property

import numpy as np

from layerbook.analysis.costs import stand_ins
from layerbook.analysis.costs.kernels import (
    fastest_fp32_gflops,
    is_helper,
    kernel_precision,
    only_helps,
    streaming_sort,
)
from layerbook.analysis.costs.model import fitted_model
from layerbook.analysis.costs.operators import product_of, streaming_of
from layerbook.analysis.costs.source import decoded_tokens, source_device, usual_precision
from layerbook.analysis.costs.work import Attention, Convolution, Product, Sort, Streaming, Transfer, Work
from layerbook.analysis.devices import Device, device_named
from layerbook.model.arrays import Floats, Ints, Mask, distinct_rows, sums_by_group, through
from layerbook.model.codes import Coded
from layerbook.model.families import HEAVY, family_of_type
from layerbook.model.kernel_names import kernel_family
from layerbook.model.records import Direction
from layerbook.model.run import Run
from layerbook.model.tables import UNKNOWN
from layerbook.model.trace import Trace

_MOST_ELEMENTS = 2**40  # no device holds more, so such sizes are damaged
_INDEXED_BYTES = 2**31  # that one elementwise kernel of PyTorch can address
_ANY_DEVICE = "B200 SXM"  # sizes the stand-ins of a device that is not known. It has every precision


class Basis(StrEnum):
    """What a description rests on. Only with `INPUTS` are its sizes the real ones."""

    INPUTS = "inputs"
    SIGNATURE = "signature"  # the FLOPs and bytes of its call
    NAME = "name"


@dataclass(frozen=True, eq=False)
class Workload:
    """Columns over `trace.work`. Where an operator launches several kernels, each has the work of them all."""

    work: Coded[Work | None]  # None for a collective, and for what cannot be modelled
    basis: Coded[Basis | None]
    share: Floats  # each row's part of its operator's time; they add up to 1 for each time that it ran
    is_helper: Mask  # beside a product's own kernel: it adds up a split sum, changes a layout, or clears a buffer

    @classmethod
    def of(cls, run: Run, device: Device | None = None) -> Workload:
        """`device` stands in for that which the run names."""
        assert run.trace, "a table has no kernels to describe"
        return _Describer(run, run.trace, device or source_device(run)).workload()

    @cached_property
    def is_exact(self) -> Mask:
        return self.basis.where(lambda basis: basis == Basis.INPUTS)

    @cached_property
    def precision(self) -> Coded[str | None]:
        """In which each row's work computes. For a GEMM or a convolution, `fp32` is off the tensor cores."""
        return self.work.map(lambda work: None if work is None or isinstance(work, Transfer) else work.precision)


class _Describer:
    """Tries each basis in turn, on the rows that are left. Rows that are alike are described once."""

    def __init__(self, run: Run, trace: Trace, device: Device | None) -> None:
        self.run, self.trace, self.rows = run, trace, trace.work
        self.device, self._usual_precision = device, usual_precision(run)
        self.time_us = (self.rows.end - self.rows.start) / 1000
        self.is_kernel = ~self.rows.is_copy & ~trace.communicates
        # Both grow as rows are described, and may hold a value twice until the end.
        self.work: Coded[Work | None] = Coded([None], np.zeros(len(self.rows), np.int64))
        self.basis: Coded[Basis | None] = Coded([None], np.zeros(len(self.rows), np.int64))
        self.share = np.ones(len(self.rows))
        self.is_left = ~trace.communicates

    def workload(self) -> Workload:
        self._copies()
        self._operators()
        self._signatures()
        self._names()
        in_product = self.work.where(lambda work: isinstance(work, Product))
        of_product = self.rows.operator.where(lambda name: name and family_of_type(name) in HEAVY)
        helps = (in_product | of_product) & (self.rows.name.where(is_helper) | self.rows.is_copy)
        return Workload(self.work.tidied(), self.basis.tidied(), self.share, helps)

    def _take(self, rows: Ints, works: list[Work | None], codes: Ints, basis: Basis) -> Ints:
        """Notes `works[codes]` for some rows, and gives those of them that got a description."""
        is_described = Coded(works, codes).where(lambda work: work is not None)
        described: Ints = rows[is_described]
        self.work.codes[described] = len(self.work.values) + codes[is_described]
        self.work.values.extend(works)
        self.basis.codes[described] = len(self.basis.values)
        self.basis.values.append(basis)
        self.is_left[described] = False
        return described

    def _copies(self) -> None:
        route, size_bytes = self.rows.route, self.rows.size_bytes
        rows = np.flatnonzero(self.rows.is_copy & (size_bytes != UNKNOWN))
        firsts, codes = distinct_rows(route.codes[rows], size_bytes[rows])
        self._take(
            rows, [self._copy(row, float(size_bytes[row])) for row in rows[firsts].tolist()], codes, Basis.INPUTS
        )

    def _copy(self, row: int, size_bytes: float) -> Work | None:
        direction, is_pinned = self.rows.route[row] or (None, None)
        if direction in (Direction.TO_DEVICE, Direction.TO_HOST):
            return Transfer(size_bytes, bool(is_pinned))
        passes = {Direction.WITHIN_DEVICE: 2, Direction.FILL: 1}.get(direction) if direction else None
        return Streaming(passes * size_bytes, Sort.COPY) if passes else None

    def _operators(self) -> None:
        names, operator, inputs = self.rows.name, self.rows.operator, self.rows.inputs
        rows = np.flatnonzero(self.is_kernel & inputs.where(bool))
        firsts, codes = distinct_rows(operator.codes[rows], inputs.codes[rows])
        # The kernel that takes longest speaks for all that an operator launches with the same inputs.
        by_time = np.lexsort((self.time_us[rows], ~names.where(is_helper)[rows]))
        longest = np.empty(len(firsts), np.int64)
        longest[codes[by_time]] = rows[by_time]
        rows = self._take(rows, [self._from_inputs(row) for row in longest.tolist()], codes, Basis.INPUTS)

        firsts, group = distinct_rows(self.rows.call[rows], operator.codes[rows], inputs.codes[rows])
        # A call may run one operator many times, as a recurrent layer does. Then each of its kernels repeats.
        of_kernel, kernel = distinct_rows(group, names.codes[rows])
        repeats = np.full(len(firsts), len(rows))
        np.minimum.at(repeats, group[of_kernel], np.bincount(kernel))
        is_chunked = self.work.where(_is_chunked)
        self._share_out(rows, group, np.where(is_chunked[rows[firsts]], 1, repeats))

    def _share_out(self, rows: Ints, group: Ints, repeats: Ints) -> None:
        weights = self.time_us[rows] + 1e-3  # a kernel may be recorded as taking no time
        self.share[rows] = weights * (repeats / sums_by_group(group, weights, len(repeats)))[group]

    def _from_inputs(self, row: int) -> Work | None:
        kernel, operator, inputs = self.rows.name[row], self.rows.operator[row] or "", self.rows.inputs[row]
        if any(math.prod(one.sizes or ()) > _MOST_ELEMENTS for one in inputs):
            return None
        if product := product_of(operator, inputs):
            return self._as_computed(product, kernel, self.time_us[row])
        family = family_of_type(operator)
        sort = None if family in HEAVY else streaming_sort(kernel, family)
        list_precision = "fp32" if sort == Sort.OPTIMISER else self._tensor_precision(kernel)
        return streaming_of(operator, inputs, sort, list_precision) if sort else None

    def _as_computed(self, product: Product, kernel: str, time_us: float) -> Product:
        """With TF32, where its kernel's name or its speed shows that."""
        if product.precision != "fp32" or isinstance(product, Attention):
            return product
        named = kernel_precision(kernel)
        is_too_fast = not named and time_us and product.flops / time_us / 1000 > fastest_fp32_gflops(self.device)
        return product.but(precision="tf32") if named == "tf32" or is_too_fast else product

    @cached_property
    def _family(self) -> Coded[str]:
        """Of each kernel. A convolution may run a GEMM's kernel, and attention may too."""
        of_call = self.trace.calls.label.map(lambda label: label.work_family).through(self.rows.call, "other")
        own = self.rows.name.map(kernel_family)
        convolves = own.where(lambda family: family == "matmul") & of_call.where(lambda one: one == "convolution")
        return own.unless(convolves | own.where(lambda family: family == "other"), of_call)

    @cached_property
    def _multiplies(self) -> Mask:
        return self.is_kernel & self._family.where(HEAVY.__contains__) & ~self.rows.name.where(is_helper)

    def _signatures(self) -> None:
        signature, call = self.trace.calls.signature, self.rows.call
        is_counted = through(signature.where(lambda one: one.flops and one.tensor_bytes), call, False)
        # A call's totals are those of its products together, so none of them may have been described already.
        is_taken = np.isin(call, call[self._multiplies & ~self.is_left])
        rows = np.flatnonzero(self._multiplies & is_counted & ~is_taken)
        firsts, codes = distinct_rows(signature.codes[call[rows]], self._family.codes[rows])
        rows = self._take(rows, [self._from_signature(row) for row in rows[firsts].tolist()], codes, Basis.SIGNATURE)
        firsts, group = distinct_rows(call[rows])
        self._share_out(rows, group, np.ones(len(firsts), np.int64))

    def _from_signature(self, row: int) -> Work | None:
        signature, kernel = self.trace.calls.signature[self.rows.call[row]], self.rows.name[row]
        if not (precision := signature.precision or kernel_precision(kernel) or self._usual_precision):
            return None
        product = stand_ins.with_totals(self._family[row], signature.flops or 1, signature.tensor_bytes or 1, precision)
        return self._as_computed(product, kernel, np.inf)

    def _names(self) -> None:
        rows = np.flatnonzero(self.is_left)
        octave = np.round(np.log2(np.maximum(self.time_us[rows], 1))).astype(np.int64)  # of its time
        decoded = decoded_tokens(self.run)[rows]
        firsts, codes = distinct_rows(self.rows.name.codes[rows], self._family.codes[rows], octave, decoded)
        mean_us = sums_by_group(codes, self.time_us[rows], len(firsts)) / np.bincount(codes, minlength=len(firsts))
        alike = zip(rows[firsts].tolist(), mean_us.tolist(), decoded[firsts].tolist(), strict=True)
        self._take(rows, [self._from_name(*one) for one in alike], codes, Basis.NAME)

    def _from_name(self, row: int, time_us: float, decoded_tokens: int) -> Work | None:
        kernel, family, device = self.rows.name[row], self._family[row], self.device or _any_device()
        if self.rows.is_copy[row]:  # whose size was not recorded
            copy = self._copy(row, 1)
            return copy and stand_ins.lasting(time_us, lambda size: copy.but(size_bytes=size), device, fitted_model())
        joins_parts = bool(decoded_tokens) and only_helps(kernel)  # of a split attention or GEMM, and reads no cache
        if self._multiplies[row] and not joins_parts:
            precision = kernel_precision(kernel) or self._usual_precision
            if not precision or not _any_device().gflops(precision):
                return None
            device = device if device.gflops(precision) else _any_device()
            usual = stand_ins.usual_product(family, kernel, precision, decoded_tokens or None)
            return stand_ins.lasting(time_us, usual, device, fitted_model())
        if not (sort := Sort.ELEMENTWISE if joins_parts else streaming_sort(kernel, family)):
            return None
        streaming = stand_ins.usual_streaming(sort, self._tensor_precision(kernel))
        if decoded_tokens:
            return stand_ins.in_decoding(time_us, streaming, decoded_tokens, device, fitted_model())
        return stand_ins.lasting(time_us, streaming, device, fitted_model())

    def _tensor_precision(self, kernel: str) -> str | None:
        """Of streaming work. Around 8-bit and 4-bit products, tensors have 16 bits."""
        precision = kernel_precision(kernel) or self._usual_precision
        return precision and {"tf32": "fp32", "fp8": "bf16", "fp4": "bf16", "int8": "bf16"}.get(precision, precision)


def _is_chunked(work: Work | None) -> bool:
    """One run launches a kernel many times: for each pass or group, or each piece of a list or of a huge tensor."""
    if isinstance(work, Streaming):
        return work.sort == Sort.OPTIMISER or work.size_bytes > _INDEXED_BYTES
    return isinstance(work, Convolution)


@cache
def _any_device() -> Device:
    return device_named(_ANY_DEVICE)
