"""What a kernel's name says of its number type and of its part in the work."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from layerbook.analysis.costs.work import Sort
from layerbook.analysis.devices import BOOST, Device
from layerbook.model.kernel_names import kernel_family, short_kernel_name

_NVJET = r"nvjet_(?:sm\d+_)?"  # cuBLAS from Hopper on. A letter for each type follows, the inputs' first
_TENSILE = r"Cijk_A[a-z]+_B[a-z]+_"  # AMD's products. The types follow, the inputs' first
_FIRST_TYPE = r"<(?:(?:int|\d+|true|false), )*"  # of a template. Later ones, and parameters, are scales and sums
# The first match wins, and the narrowest stand first: a kernel also names the wider types that it sums and writes in.
# Each row has a pattern within one word, and one for the whole name.
_PRECISIONS = (
    ("bf16", r"bf16xbf16", None),  # Triton's products, which widen 4-bit weights on their way in
    ("fp8", rf"(?i:(?<!u)e4m3|e5m2|fp8(?!kv)|float8)|{_NVJET}[qr]|{_TENSILE}[FB]8", None),  # ue4m3 is a scale
    ("fp4", rf"(?i:e2m1|fp4)|{_NVJET}o", None),
    ("int8", rf"i8i8|i(?:8816|16832)gemm|icudnn|_int8_|{_TENSILE}I8", None),
    ("tf32", rf"tf32|xf32|tfloat32|{_NVJET}sss|{_TENSILE}SB?_MX", None),
    ("bf16", rf"(?i:bf16|bfloat16|bfp16)|{_NVJET}t|{_TENSILE}B", r"ck(?:_tile)?::.*unsigned short"),
    (
        "fp16",
        rf"(?i:fp16|(?<![a-z])f16|half|float16)|(?<![a-z])hgemm|hcudnn|[hs]884|h1688|h16816|{_NVJET}h|{_TENSILE}H",
        None,
    ),
    ("tf32", r"s1688(?:gemm|fprop|dgrad|wgrad)", None),  # the tensor cores' instruction, and no narrower type
    ("fp64", rf"(?<![a-z])dgemm|d884|f64|{_TENSILE}D", rf"{_FIRST_TYPE}double\b"),
    ("fp32", rf"(?<![a-z])sgemm|scudnn|fp32|f32|{_TENSILE}S", rf"{_FIRST_TYPE}float\b"),
)
_IN_WORDS = [re.compile(pattern) for _, pattern, _ in _PRECISIONS]
_IN_NAMES = {row: re.compile(pattern) for row, (_, _, pattern) in enumerate(_PRECISIONS) if pattern}
_WORD = re.compile(r"\w+")
# Kernels that stand beside a product's own: they add up a split sum, or prepare or transform its operands.
_HELPER = re.compile(
    r"(?i)splitkreduce|postgsu|combine|reduce_segments|mergestates|_reduce_kernel|reduce_wgrad|reduce_1block|preprocess"
    r"|postprocess|dot_do_o|convert_?dq|convertqgrad|ograddoto|finalize|winograd\w*(?:data|filter|output|delta)"
    r"|computeoffsets|compute\w*offsets"
)
_SORT_BY_NAME = tuple(
    (sort, re.compile(pattern, re.IGNORECASE))
    for sort, pattern in (
        (Sort.OPTIMISER, r"multi_tensor_apply|adam|triton_for_"),
        (Sort.SOFTMAX, r"softmax"),
        (Sort.EMBEDDING, r"embedding(?!_kernel)|index|gather|scatter"),
        (Sort.REDUCTION, r"^reduce_kernel|triton_(?:red|per)_(?!.*(?:norm|rsqrt))|nll_loss"),
        (
            Sort.STRIDED,
            r"^(?:unrolled_)?elementwise_kernel|^CatArrayBatchedCopy(?:_contig)?$|transpose|nchw|nhwc|upsample|pool",
        ),
    )
)
_BATCH_NORM = re.compile(r"(?i)batch_?norm|^bn_")
_STREAMING_FAMILIES = ("elementwise", "activation", "data movement", "pooling")


@lru_cache(maxsize=16_384)
def kernel_precision(name: str) -> str | None:
    """In which it computes. `fp32` is off the tensor cores, and `tf32` on them. None where the name does not say."""
    rows = [row for word in set(_WORD.findall(name)) for row in _rows_of_word(word)]
    rows += [row for row, pattern in _IN_NAMES.items() if pattern.search(name)]
    return _PRECISIONS[min(rows)][0] if rows else None


@lru_cache(maxsize=16_384)
def _rows_of_word(word: str) -> list[int]:
    """Names are long, and made of the same few words."""
    return [row for row, pattern in enumerate(_IN_WORDS) if pattern.search(word)]


def fastest_fp32_gflops(device: Device | None) -> float:
    """Tensors stay fp32 under TF32. Where no kernel's name gives that away, a speed above this does."""
    peak = device.gflops("fp32") if device and device.tf32 else None
    return BOOST * peak if peak else math.inf


@lru_cache(maxsize=16_384)
def is_helper(name: str) -> bool:
    """Whether, in an operator that multiplies, it does something else than the multiplying."""
    return only_helps(name) or kernel_family(name) in _STREAMING_FAMILIES


@lru_cache(maxsize=16_384)
def only_helps(name: str) -> bool:
    """Its name alone shows that it is a product's further kernel, such as the sum of a split GEMM."""
    return bool(_HELPER.search(short_kernel_name(name)))


@lru_cache(maxsize=16_384)
def streaming_sort(name: str, operator_family: str) -> Sort | None:
    """None where neither the kernel nor its operator is known to do little but read and write."""
    short, families = short_kernel_name(name), (kernel_family(name), operator_family)
    if "normalisation" in families:
        return Sort.BATCH_NORM if _BATCH_NORM.search(short) else Sort.NORMALISATION
    if named := next((sort for sort, pattern in _SORT_BY_NAME if pattern.search(short)), None):
        return named
    is_pointwise = "elementwise" in short or short.startswith("triton_")
    return Sort.ELEMENTWISE if is_pointwise or set(families) & set(_STREAMING_FAMILIES) or is_helper(name) else None
