"""Readable short names for GPU kernels, whose own can run to thousands of characters."""

from __future__ import annotations

import re
from functools import lru_cache

from layerbook.model.families import family_of_type

# Templates that run whatever their arguments say: the functor is the name that matters.
_GENERIC = re.compile(r"(?i)elementwise|reduce_kernel|multi_tensor_apply|^(device_)?kernel\d*$")
_FUNCTOR = re.compile(
    r"\b(cutlass_\w+|\w+_kernel_(?:cuda|impl)\w*|\w+KernelImpl|(?![AB]UnaryFunctor|BinaryFunctor|BinaryOp)\w*Functor\w*"
    r"|launch_\w+|\w+Ops|Gemm\w+|Flash\w+|(?!gpu_kernel)\w+_(?:kernel|cuda))\b"
)
# DeepEP's kernels have plain names, such as `dispatch` and `combine`. One of them only counts tokens.
_EXPERT_EXCHANGE = re.compile(r"\b(?:deep_ep|dpsk::ep)::(?!(?:\w+::)*get_dispatch_layout)")
_COLLECTIVE_WORDS = re.compile(r"all_reduce|all_gather|reduce_scatter|all_to_all")
_PLUMBING = re.compile(r"gpu_kernel|elementwise|_apply_kernel|reduce_kernel")


@lru_cache(maxsize=16_384)
def short_kernel_name(name: str) -> str:
    text = (
        _demangled(name[:4000]).removeprefix("void ").replace("(anonymous namespace)::", "").replace("<unnamed>::", "")
    )
    if text.lower().startswith(("memcpy", "memset", "[cuda")):
        return name
    if tile := re.match(r"(Cijk_[A-Za-z]+_[A-Za-z]+)_.*?_(MT\d+x\d+x\d+)", text):  # AMD's Tensile
        return f"{tile[1]}_{tile[2]}"
    head = re.split(r"[<(]", text.removeprefix("std::enable_if<").rpartition(">::type ")[2], maxsplit=1)[0]
    short = head.rpartition("::")[2].strip() or text
    if _GENERIC.search(short):
        functors = (found for found in _FUNCTOR.findall(text[len(head) :]) if not _PLUMBING.search(found))
        if functor := next(functors, None):
            short = functor if functor.startswith("cutlass_") else f"{short}<{functor}>"
    return short if len(short) <= 100 else short[:99] + "…"


def _demangled(name: str) -> str:
    """The qualified name of a mangled C++ function: `ck::gemm` for `_ZN2ck4gemmIfEEv`."""
    parts = []
    rest = re.sub(r"^_ZN?L?", "", name) if name.startswith("_Z") else ""
    while length := re.match(r"\d{1,3}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) or name


def kernel_family(name: str) -> str:
    """Kernels have no type, so this is a guess from the name."""
    if _EXPERT_EXCHANGE.search(name[:400]):
        return "communication"
    short = short_kernel_name(name)
    if short.startswith("triton_"):  # Inductor names a kernel after its neighbours too, but compiles no collective
        short = _COLLECTIVE_WORDS.sub("", short)
    inner = family_of_type(short.partition("<")[2])
    return inner if inner != "other" else family_of_type(short)
