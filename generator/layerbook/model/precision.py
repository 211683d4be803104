"""Number types under the names that frameworks give them."""

from __future__ import annotations

from functools import lru_cache

_TYPES = (
    ("fp64", 8, "double float64 fp64"),
    ("fp32", 4, "float float32 fp32"),
    ("fp16", 2, "half float16 fp16 mlfloat16"),
    ("bf16", 2, "bfloat16 bf16"),
    ("fp8", 1, "fp8 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8e4m3fn float8e5m2"),
    ("fp4", 1, "fp4 nvfp4 mxfp4 float4_e2m1fn_x2"),  # an element holds two numbers
    ("int8", 1, "int8 uint8 qint8 quint8 i8 u8"),
)
_BY_NAME = {name: (precision, size) for precision, size, names in _TYPES for name in names.split()}


# Masks, indices and packed weights. They take up bytes, but are no precision to compute in.
_OTHER_BYTES = {
    **dict.fromkeys(("long", "long int", "int64", "uint64"), 8),
    **dict.fromkeys(("int", "unsigned int", "int32", "uint32"), 4),
    **dict.fromkeys(("short", "short int", "int16", "uint16"), 2),
    **dict.fromkeys(("bool", "byte", "char", "signed char", "unsigned char", "c10::float8_e8m0fnu"), 1),
}


@lru_cache(maxsize=256)
def _lookup(recorded: str) -> tuple[str, int] | None:
    return _BY_NAME.get(recorded.lower().removeprefix("c10::").removeprefix("dt_"))


def precision_of(recorded: str) -> str | None:
    """`bf16` for `c10::BFloat16`; None for a type that holds no tensor data of a model."""
    return found[0] if (found := _lookup(recorded)) else None


@lru_cache(maxsize=256)
def element_bytes(recorded: str) -> int | None:
    return found[1] if (found := _lookup(recorded)) else _OTHER_BYTES.get(recorded.lower())


@lru_cache(maxsize=256)
def type_named(recorded: str) -> str | None:
    """Any type of element in our own words: `bf16` for `c10::BFloat16`, and `int64` for `long int`."""
    if recorded == "bool":
        return recorded
    size = _OTHER_BYTES.get(recorded.lower())
    return precision_of(recorded) or (f"int{8 * size}" if size else None)


def usual_spelling(stated: object) -> str:
    """A precision as a user may declare it: `fp16` for `FP16` and for `float16`. Empty where it is unknown."""
    text = str(stated or "")
    return precision_of(text) or text.lower()
