"""An operator's recorded inputs, and what a formula makes of them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from layerbook.model.precision import element_bytes, precision_of
from layerbook.model.shapes import Shape, as_shape
from layerbook.readers.operators.table import Arguments


class Paging(NamedTuple):
    """Attention over a shared cache. The shapes give the whole pool, so its work needs the step's context lengths."""

    flops_per_pair: int  # of a new token and one that it looks at
    bytes_per_context_token: float
    bytes_per_new_token: float
    flops_per_new_token: int = 0
    flops_per_decoded_pair: int | None = None  # where decoding works in another way than prefill


class WholePair(NamedTuple):
    """Two whole numbers that stand side by side among an operator's arguments."""

    place: int
    first: int
    second: int


class Estimate(NamedTuple):
    flops: float | None = None
    tensor_bytes: float | None = None  # NaN while a formula works, where a type is unknown
    output: Shape = ()
    precision: str | None = None  # where that of the first input would be wrong
    paging: Paging | None = None


class Inputs(Struct):
    dims: list[Shape]
    types: list[str]
    concrete: list[str]

    @classmethod
    def of(cls, given: Arguments) -> Inputs:
        return cls(list(map(as_shape, given.sizes)), list(map(str, given.types)), list(map(str, given.values)))

    @property
    def precision(self) -> str | None:
        return next(
            filter(None, (precision_of(dtype) for dtype, dims in zip(self.types, self.dims, strict=False) if dims)),
            None,
        )

    def numbers(self, place: int, count: int) -> list[int]:
        """A list such as the strides, one per dimension. Raises where it was not recorded."""
        found = [int(number) for number in re.findall(r"-?\d{1,12}", self.concrete[place])]
        return [found[min(dimension, len(found) - 1)] for dimension in range(count)]

    def flags(self, place: int) -> list[bool]:
        return [word == "True" for word in re.findall("True|False", "".join(self.concrete[place : place + 1]))]

    def whole_pairs(self) -> list[WholePair]:
        """The profiler writes any other number with a point or an exponent."""
        numbers = [int(text) if re.fullmatch(r"-?\d{1,12}", text) else None for text in self.concrete]
        neighbours = enumerate(pairwise(numbers))
        return [
            WholePair(place, one, other) for place, (one, other) in neighbours if one is not None and other is not None
        ]

    def width(self, place: int) -> float:
        """Of one element, in bytes."""
        return (element_bytes(self.types[place]) if place < len(self.types) else None) or math.nan

    def size(self, *places: int) -> float:
        """Of some inputs together, in bytes. Those that are absent, or no tensors, count for nothing."""
        present = (place for place in places if place < len(self.dims) and self.dims[place])
        return sum(math.prod(self.dims[place]) * self.width(place) for place in present)

    def of_rank(self, *ranks: int) -> list[int]:
        """The places of the tensors with so many dimensions."""
        return [place for place, dims in enumerate(self.dims) if len(dims) in ranks]

    def indices_of_rank(self, rank: int) -> list[int]:
        """The same for tensors of 32-bit indices, such as offsets and tables of pages."""
        return [place for place in self.of_rank(rank) if self.types[place : place + 1] == ["int"]]


# It raises LookupError, ValueError or ZeroDivisionError where the inputs are not those that it knows.
Formula = Callable[[Inputs], Estimate]
