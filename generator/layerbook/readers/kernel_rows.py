"""What the formats that list only kernels share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from layerbook.model.kernel_names import kernel_family, short_kernel_name
from layerbook.model.run import Capture, Kernel, LayerKernel

_API_CALL = re.compile(r"(?:__)?(?:hip|cuda|cu|roctx)[A-Z][A-Za-z0-9]+(?:_v\d+|_ptsz)?|hsa_\w+")


@lru_cache(maxsize=16_384)
def is_api_call(name: str) -> bool:
    """Of a GPU's runtime. A kernel's name has its arguments, or words joined by `_`."""
    return bool(_API_CALL.fullmatch(name))


def sum_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def merged(name: str, parts: list[Kernel]) -> Kernel:
    """Several launches, or rows of launches, as one."""
    weighted = [(part.occupancy_pct, part.duration_us) for part in parts if part.occupancy_pct is not None]
    weight = sum(time for _, time in weighted)
    launches = sum_known(part.launches for part in parts)
    return Kernel(
        name,
        None if launches is None else round(launches),
        sum(part.duration_us for part in parts),
        sum_known(part.flops for part in parts),
        sum_known(part.dram_bytes for part in parts),
        sum(value * time for value, time in weighted) / weight if weight else None,
    )


def by_name(kernels: Iterable[Kernel]) -> list[Kernel]:
    groups: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        groups.setdefault(kernel.name, []).append(kernel)
    return sorted((merged(name, parts) for name, parts in groups.items()), key=lambda kernel: -kernel.duration_us)


def layer_kernels(indices: Iterable[int], parts: Iterable[list[Kernel]]) -> list[LayerKernel]:
    """From each layer's index, and its kernels by name."""
    return [
        LayerKernel(index, kernel.name, kernel.launches or 0, kernel.duration_us)
        for index, part in zip(indices, parts, strict=True)
        for kernel in part
    ]


def capture_of(kernels: list[Kernel]) -> Capture:
    whole = merged("", kernels)
    return Capture(kernel_us=whole.duration_us, kernel_launches=whole.launches) if kernels else Capture()


def kernel_columns(rows: list[Kernel]) -> dict[str, list[Any]]:
    """The layer table of a run whose rows are kernels."""
    columns: dict[str, list[Any]] = {
        "name": [short_kernel_name(row.name) for row in rows],
        "full_name": [row.name for row in rows],
        "family": [kernel_family(row.name) for row in rows],
        "gpu_us": [row.duration_us for row in rows],
    }
    keys = ("duration_us", "launches", "flops", "dram_bytes", "occupancy_pct")
    return columns | {key: [getattr(row, key) for row in rows] for key in keys}
