"""Tensor shapes, between the text in a column and numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

Shape = tuple[int, ...]

_INNERMOST = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_DIMENSION = re.compile(r"-?[0-9]{1,15}")


@lru_cache(maxsize=65_536)
def parse_shapes(text: str | None) -> tuple[Shape, ...]:
    """The fully known shapes in `[1,3,8,8]`, `[[1 8 8 3]]`, `(1, 3)` or `1x3x8x8`."""
    shapes = []
    for group in _INNERMOST.findall(text or "") or [text or ""]:
        parts = [part for part in re.split(r"[\s,x×]+", group) if part]
        if parts and all(_DIMENSION.fullmatch(part) and int(part) >= 0 for part in parts):
            shapes.append(tuple(map(int, parts)))
    return tuple(shapes)


def write_shapes(shapes: Iterable[Sequence[int]]) -> str | None:
    return " ".join(f"[{','.join(map(str, shape))}]" for shape in shapes) or None


def as_shape(dims: object) -> Shape:
    """A list of dimensions from a trace. Anything else gives the empty shape."""
    if not isinstance(dims, list) or len(dims) > 12:
        return ()
    for size in dims:  # far faster than `all`, and this runs for every input
        if type(size) is not int or not 0 <= size < 2**48:
            return ()
    return tuple(dims)
