"""What ROCm's profilers list among the kernels, though it is none."""

from __future__ import annotations


def is_copy(name: str) -> bool:
    return name.startswith(("__amd_rocclr_copyBuffer", "__amd_rocclr_fillBuffer"))


def is_barrier(name: str) -> bool:
    """A wait for another queue. In one real file these hold half of the time."""
    return name == "<barrier packet>"


def without_suffix(name: str) -> str:
    return name.removesuffix(" [clone .kd]").removesuffix(".kd")
