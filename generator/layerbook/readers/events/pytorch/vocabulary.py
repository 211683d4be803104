"""What PyTorch's events are, in the categories of every version."""

from __future__ import annotations

import re

from layerbook.readers.events.core.table import Kind

LEGACY_PROCESS = "CPU functions"
DISPATCH = "autograd::engine::evaluate_function: "
MODULE = "nn.Module: "
STEP = "ProfilerStep#"

# Older versions file these ranges among the operators.
_ANNOTATION = re.compile(r"Optimizer\.\w+#|enumerate\(DataLoader\)|DistributedDataParallel\.forward|## |nccl:|gloo:")


def _among_operators(kind: Kind) -> bool:
    return kind.category in ("cpu_op", "Operator") or kind.process == LEGACY_PROCESS


def is_step(kind: Kind) -> bool:
    return kind.name.startswith(STEP) and (kind.category == "user_annotation" or _among_operators(kind))


def is_annotation(kind: Kind) -> bool:
    listed = kind.category == "user_annotation" or (_among_operators(kind) and _ANNOTATION.match(kind.name))
    return bool(listed) and not is_step(kind)


def is_operator(kind: Kind) -> bool:
    return _among_operators(kind) and not is_step(kind) and not is_annotation(kind)


def is_module(kind: Kind) -> bool:
    return kind.category == "python_function" and kind.name.startswith(MODULE)


def is_api_call(kind: Kind) -> bool:
    return kind.category == "Runtime" or kind.category.endswith(("_runtime", "_driver"))


def is_launch(kind: Kind) -> bool:
    return is_api_call(kind) and "Launch" in kind.name


def is_kernel(kind: Kind) -> bool:
    return kind.category in ("kernel", "Kernel")


def is_copy(kind: Kind) -> bool:
    return kind.category in ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")
