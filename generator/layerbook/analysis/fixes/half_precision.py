"""Runs an fp32 model in 16 bits."""

from __future__ import annotations

import re

import numpy as np

from layerbook.analysis.costs import kernel_precision
from layerbook.analysis.fixes.fix import Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.products import GEMMS, beyond_peak_us, gpu_of, named, products_at
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit, ScaleWork
from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import Ints
from layerbook.model.traits import Framework
from layerbook.model.units import human

_PRODUCTS = (*GEMMS, "conv", "attention")
_WITH_BF16 = re.compile(r"ampere|(?:sm|cutlass_)(?:8\d|9\d|1\d\d)")
_WITH_TENSOR_CORES = re.compile(rf"volta|turing|(?:sm|cutlass_)7\d|{_WITH_BF16.pattern}")
_TYPES = {"bf16": "bfloat16", "fp16": "float16"}
_AUTOCAST = """with torch.autocast("cuda", dtype=torch.bfloat16):
    loss = loss_fn(model(inputs), targets)
loss.backward()"""
_AUTOCAST_WITH_SCALER = """scaler = torch.amp.GradScaler()  # once, before the loop
with torch.autocast("cuda", dtype=torch.float16):
    loss = loss_fn(model(inputs), targets)
scaler.scale(loss).backward()
scaler.step(optimizer)
scaler.update()"""
_CAUTIONS = {
    "bf16": "bf16 keeps fp32's range, but only 8 bits of precision; check the loss or the accuracy.",
    "fp16": "fp16 overflows above 65,504, and loses small gradients without a scaler; check the loss or the accuracy.",
}


def _code(precision: str, *, trains: bool) -> dict[Framework, str]:
    dtype = _TYPES[precision]
    cast = f"model = model.to(torch.{dtype})\n"
    cast += f"outputs = model(inputs.to(torch.{dtype}) if inputs.is_floating_point() else inputs)"
    return {
        Framework.PYTORCH: cast if not trains else _AUTOCAST if precision == "bf16" else _AUTOCAST_WITH_SCALER,
        Framework.TENSORFLOW: f'keras.mixed_precision.set_global_policy("mixed_{dtype}")  # before the model is built',
        Framework.JAX: f"params = jax.tree.map(lambda x: x.astype(jnp.{dtype}), params)  # and floating-point inputs",
        Framework.MXNET: "from mxnet.contrib import amp\namp.init()  # before the model is built",
        Framework.TENSORRT: "# Build from the result of: python -m modelopt.onnx.autocast --onnx_path FILE\n"
        "# Up to TensorRT 10, trtexec --fp16 does it too.",
        Framework.ONNX_RUNTIME: "from onnxconverter_common import float16\n"
        "model = float16.convert_float_to_float16(onnx.load(path), keep_io_types=True)",
    }


def _precision(subject: Subject, *, has_bf16: bool) -> str:
    takes_bf16 = subject.framework in (Framework.PYTORCH, Framework.TENSORFLOW, Framework.JAX)
    return "bf16" if has_bf16 and takes_bf16 else "fp16"


def _wide_products(subject: Subject) -> Ints:
    chosen = products_at(subject, ("fp32", "tf32"), _PRODUCTS)
    narrow = products_at(subject, ("bf16", "fp16", "fp8", "fp4", "int8"), _PRODUCTS)
    # In a model that is mostly narrow, what is left in fp32 is so on purpose.
    find_cause(
        subject.time_us(chosen) > subject.time_us(narrow), "its GEMMs and convolutions do not mostly run in fp32"
    )
    return chosen


def _on_unnamed_device(subject: Subject, timing: Timing) -> Proposal:
    """NVIDIA's kernels name their generation, which shows tensor cores, though not how fast they are."""
    chosen, work = _wide_products(subject), timing.trace.work
    rows = subject.pieces.work[chosen]
    kernels = " ".join(work.name.take(rows).values)
    require(_WITH_TENSOR_CORES.search(kernels), "its device is not known")
    precision = _precision(subject, has_bf16=bool(_WITH_BF16.search(kernels)))
    is_tf32 = work.name.take(rows).where(lambda name: kernel_precision(name) == "tf32")

    def edits(setting: Setting) -> list[Edit]:
        # In the table of devices, the 16-bit peak is 2 to 16 times that of fp32, and twice that of TF32.
        factor = np.ones(len(work))
        from_fp32 = setting.case.pick(1 / 4, best=1 / 12, worst=0.6)
        factor[rows] = np.where(is_tf32, setting.case.pick(0.6, best=0.5, worst=0.9), from_fp32)
        return [ScaleWork(factor)]

    return Proposal(
        title=f"Run in {precision}",
        evidence=f"{named(subject, chosen)} on fp32 tensors take {subject.cost(chosen)}, on a GPU with tensor cores "
        "for 16 bits; declare its `device` for a narrower range.",
        change=code_for(subject, _code(precision, trains=subject.trains)),
        caution=_CAUTIONS[precision],
        pieces=chosen,
        edits=edits,
    )


def propose(subject: Subject) -> Proposal:
    """Most of the time in GEMMs, convolutions and attention is in fp32 or TF32, on a GPU with 16-bit tensor cores."""
    if subject.timing and subject.on_gpu and not subject.device:
        return _on_unnamed_device(subject, subject.timing)
    device = gpu_of(subject)
    precision = _precision(subject, has_bf16=bool(device.gflops("bf16")))
    peak_gflops = require(device.gflops(precision), f"the {device.name} has no tensor cores for 16 bits")
    chosen = _wide_products(subject)
    # In a table, the other layers can at best read and write half as much.
    others_us = subject.time_us(np.arange(len(subject.pieces))) - subject.time_us(chosen)
    return Proposal(
        title=f"Run in {precision}",
        evidence=f"{named(subject, chosen)} on fp32 tensors take {subject.cost(chosen)}; the {device.name} does "
        f"{human(peak_gflops, 'gflops')} in {precision}, on half the bytes.",
        change=code_for(subject, _code(precision, trains=subject.trains)),
        caution=_CAUTIONS[precision],
        pieces=chosen,
        precision=precision,
        most_saved_us=0 if subject.timing else beyond_peak_us(subject, chosen, peak_gflops) + others_us / 2,
    )


FIX = Fix("half-precision", "Run in 16 bits", propose, needs_cuda=True)
