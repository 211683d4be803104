"""Short names and families for GPU kernels, whose own names can run to thousands of characters."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from layerbook.model.families import HEAVY, known_family

_LONGEST_NAME = 4000
_LONGEST_SHORT_NAME = 100
_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|<unnamed>::|_GLOBAL__N_\w*::")
_RETURN_TYPE = re.compile(r"^void |^std::enable_if<.*?>::type ")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")

# Templates that run whatever their arguments say, so that an argument is the name that matters.
_NAMELESS = re.compile(r"(?i:(?:device_?|eigenmeta)?kernel\d*|kentry)")
_GENERIC = re.compile(rf"(?i)elementwise|multi_tensor_apply|^(?:reduce_kernel|{_NAMELESS.pattern})$")
# For each library, which argument that is. The first pattern to find one wins.
_TELLING_ARGUMENTS = tuple(
    map(
        re.compile,
        (
            r"\bcutlass_\d*_?(?:simt|tensorop|wmma|sm\d)\w+|\bcutlass3x_\w+",  # CUTLASS, as cuBLAS names its instances
            r"\b\w+::GemmKernel\b",  # only its namespace says which
            r"\b(?:Flash|Fmha|Gemm|Conv|ImplicitGemm|Attention)\w+|\b\w+Gemm\w*",  # CUTLASS and Composable Kernel
            r"\b(?:\w+_kernel_(?:cuda|impl)\w*|\w+KernelImpl|launch_\w+|\w+Ops|\w*Functor\w*|\w+_(?:kernel|cuda))\b",
            r"\b\w+(?=\(at::Tensor)",  # the function that holds the lambda
            r"\bOP_\w+|\bscalar_\w+_op\b",  # ONNX Runtime; Eigen
        ),
    )
)
# PyTorch's wrappers around the functor.
_PLUMBING = re.compile(
    r"gpu_(?:index_)?kernel|elementwise|_apply_kernel|reduce_kernel|^[AB]UnaryFunctor|^Binary(?:Functor|Op)"
)
# One CUTLASS template serves all number types and tiles, and its arguments are all that tells its uses apart.
_NUMBER_TYPE = re.compile(r"\b(?:float_(e\dm\d)_t|(bfloat16|half|tfloat32|int8|int4b)_t)\b")
_TILE = re.compile(
    r"C<(?:\(int\))?(\d{2,3})>, (?:cute::)?C<(?:\(int\))?(\d{1,3})>, (?:cute::)?C<(?:\(int\))?(\d{2,3})>"
)
# PyTorch's functors that name their operation only in an argument of their own.
_COPYING_FUNCTOR = re.compile(r"\bCopy<")

_TENSILE = re.compile(r"(Cijk_[A-Za-z]+_[A-Za-z]+)_.*?_(MT\d+x\d+x\d+)")  # AMD's products: the layout and the tile
# CuTe's Python kernels: the module's path without its dots, the class, and then the arguments.
_CUTE_CLASS = re.compile(r"kernel_cutlass_\w*?([A-Z][A-Za-z0-9]+)_object_at")

# What holds digits in a mangled name, besides the lengths of its names: literals, and references to earlier parts.
_MANGLED_PART = re.compile(r"L[a-z]n?\d+E|S[0-9A-Z]{0,3}_|T\d*_|DF\d+[b_]|(?P<length>[1-9]\d{0,2})|.", re.DOTALL)


class _Parts(NamedTuple):
    qualified: str  # `at::native::reduce_kernel`
    arguments: str  # those of its template, and then its parameters

    @property
    def function(self) -> str:
        return self.qualified.rpartition("::")[2].strip()


def _parts(name: str) -> _Parts:
    text = _RETURN_TYPE.sub("", _ANONYMOUS.sub("", _demangled(name[:_LONGEST_NAME])))
    qualified = re.split(r"[<(]", text, maxsplit=1)[0]
    return _Parts(qualified, text[len(qualified) :])


def _demangled(name: str) -> str:
    """The names in a mangled C++ symbol, without their structure: `ck::gemm<Tile>` for `_ZN2ck4gemmI4TileEEv`."""
    if not name.startswith("_Z"):
        return name
    own: list[str] = []
    arguments: list[str] = []
    names, place = own, 2
    while part := _MANGLED_PART.match(name, place):
        place = part.end()
        if part["length"]:
            found = name[place : place + int(part["length"])]
            if _IDENTIFIER.fullmatch(found):
                names.append(found)
                place += len(found)
        elif own and part[0] != "L":  # which only marks internal linkage
            names = arguments
    return f"{'::'.join(own)}<{', '.join(arguments)}>" if own else name


@lru_cache(maxsize=16_384)  # both the name and the family ask
def _telling_argument(parts: _Parts) -> str | None:
    if not _GENERIC.search(parts.function):
        return None
    found = (one[0] for pattern in _TELLING_ARGUMENTS for one in pattern.finditer(parts.arguments))
    if telling := next((one for one in found if not _PLUMBING.search(one)), None):
        return telling
    # Where the template's name says nothing at all, any name of a class is better.
    of_template = parts.arguments.partition(">(")[0] if parts.arguments.startswith("<") else ""
    names = (one for one in _IDENTIFIER.findall(of_template) if len(one) > 3 and re.match("[A-Z]|cutlass_", one))
    return next(names, None) if _NAMELESS.fullmatch(parts.function) else None


@lru_cache(maxsize=16_384)
def short_kernel_name(name: str) -> str:
    if name.lower().startswith(("memcpy", "memset", "[cuda")):
        return name
    if tile := _TENSILE.match(name):
        return f"{tile[1]}_{tile[2]}"
    if cute := _CUTE_CLASS.match(name):
        return cute[1]
    parts = _parts(name)
    short, telling = parts.function or name, _telling_argument(parts)
    if telling and telling.startswith("cutlass"):
        short = telling
    elif telling and "cutlass" in parts.qualified:
        short = telling + _instance(parts.arguments)
    elif telling:
        short = f"{short}<{telling}>"
    elif _NAMELESS.fullmatch(short):
        short = parts.qualified
    return short if len(short) <= _LONGEST_SHORT_NAME else short[: _LONGEST_SHORT_NAME - 1] + "…"


def _instance(arguments: str) -> str:
    """`<e4m3, 128x128x64>`, as far as the arguments say."""
    number_type, tile = _NUMBER_TYPE.search(arguments), _TILE.search(arguments)
    found = [number_type[1] or number_type[2]] if number_type else []
    found += ["x".join(tile.groups())] if tile else []
    return f"<{', '.join(found)}>" if found else ""


@lru_cache(maxsize=16_384)
def kernel_family(name: str) -> str:
    """From its name alone. Where an operator launched it, that knows better."""
    if cute := _CUTE_CLASS.match(name):
        return known_family(cute[1]) or "other"
    parts = _parts(name)
    telling = _telling_argument(parts)
    if telling and _COPYING_FUNCTOR.search(parts.arguments):
        return "data movement"
    own = known_family(parts.qualified or name)
    if own in ("other", None) and "cublasGemv" in parts.arguments:  # the second half of a long dot product
        return "matmul"
    if own == "other":  # a reduction, whatever it reduces
        return own
    if family := (telling and known_family(telling)) or own:
        return family
    # Parameters such as `Flash_fwd_params` give away the library.
    classes = (one for one in _IDENTIFIER.findall(parts.arguments[:400]) if one[0].isupper())
    of_arguments = map(known_family, classes)
    return next((family for family in of_arguments if family in HEAVY), None) or "other"
