"""FLOPs and bytes from an operator's recorded inputs. The trace itself carries neither, even under `with_flops`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from layerbook.model.layers import LARGEST
from layerbook.model.precision import element_bytes, precision_of
from layerbook.model.shapes import Shape, as_shape


class Estimate(NamedTuple):
    flops: float
    tensor_bytes: float | None
    output: Shape
    precision: str | None


class _Count(NamedTuple):
    flops: float
    elements: int  # of all the tensors that are read or written
    output: Shape = ()


@dataclass
class Inputs:
    dims: list[Shape]
    types: list[str]
    concrete: list[str]

    @classmethod
    def of(cls, args: dict[str, Any]) -> Inputs:
        def listed(*keys: str) -> list[Any]:
            return next((args[key] for key in keys if isinstance(args.get(key), list)), [])

        dims, types = listed("Input Dims", "Input dims"), listed("Input type")
        return cls(list(map(as_shape, dims)), list(map(str, types)), list(map(str, listed("Concrete Inputs"))))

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


def _product(left: Shape, right: Shape) -> _Count:
    """`left @ right`, with broadcasting."""
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else ()
    if left[-1] != right[-2 if len(right) > 1 else -1]:
        raise ValueError("the shapes do not fit")
    rank = max(len(left), len(right)) - 2
    batches = [(1,) * (rank - len(shape[:-2])) + shape[:-2] for shape in (left, right)]
    output = (*map(max, *batches), *rows, *columns)
    return _Count(2 * math.prod(output) * left[-1], sum(map(math.prod, (left, right, output))), output)


def _convolution(inputs: Inputs, *, general: bool) -> _Count:
    image, weight = inputs.dims[:2]
    rank = len(weight) - 2
    batch, sizes = image[: -rank - 1], image[-rank:]
    stride, padding, dilation = (inputs.numbers(place, rank) for place in (3, 4, 5))
    reach = [step * (size - 1) + 1 for step, size in zip(dilation, weight[2:], strict=True)]
    if general and inputs.flags(6) == [True]:  # transposed
        parts = zip(sizes, stride, padding, reach, inputs.numbers(7, rank), strict=True)
        channels = weight[1] * inputs.numbers(8, 1)[0]
        output = (*batch, channels, *((n - 1) * s - 2 * p + k + extra for n, s, p, k, extra in parts))
        driving = image
    else:
        spatial = ((n + 2 * p - k) // s + 1 for n, s, p, k in zip(sizes, stride, padding, reach, strict=True))
        driving = output = (*batch, weight[0], *spatial)
    return _Count(2 * math.prod(driving) * math.prod(weight[1:]), sum(map(math.prod, (image, weight, output))), output)


def _convolution_backward(inputs: Inputs) -> _Count:
    """The gradient of the input and that of the weights each cost as much as the forward pass."""
    gradient, image, weight = inputs.dims[:3]
    wanted = inputs.flags(10)
    forward = 2 * math.prod(image if inputs.flags(7) == [True] else gradient) * math.prod(weight[1:])
    elements = math.prod(gradient) + (wanted[0] + wanted[1]) * (math.prod(image) + math.prod(weight))
    return _Count(forward * (wanted[0] + wanted[1]), elements)


def _attention(inputs: Inputs, causal_at: int, *, backward: bool = False) -> _Count:
    query, key, value = inputs.dims[backward : backward + 3]
    output = (*query[:-1], value[-1])
    flops: float = 2 * key[-2] * (math.prod(query) + math.prod(output))
    if inputs.flags(causal_at) == [True] and query[-2] == key[-2]:
        flops /= 2  # masked blocks are skipped
    elements = sum(map(math.prod, (query, key, value, output)))
    # The backward pass has five matrix products, with the scores worked out again, to the forward pass's two.
    return _Count(2.5 * flops, 2 * elements) if backward else _Count(flops, elements, output)


def _at(place: int) -> Callable[[Inputs], _Count]:
    return lambda inputs: _product(inputs.dims[place], inputs.dims[place + 1])


_SDPA = "_scaled_dot_product"
_FORMULAS: dict[str, Callable[[Inputs], _Count]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "matmul", "_scaled_mm", "_int_mm"), _at(0)),
    **dict.fromkeys(("addmm", "addmm_", "addmv", "baddbmm", "baddbmm_", "_addmm_activation"), _at(1)),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), lambda inputs: _convolution(inputs, general=False)),
    **dict.fromkeys(("convolution", "_convolution"), lambda inputs: _convolution(inputs, general=True)),
    "linear": lambda inputs: _product(inputs.dims[0], inputs.dims[1][::-1]),
    "convolution_backward": _convolution_backward,
    "scaled_dot_product_attention": lambda inputs: _attention(inputs, 5),
    f"{_SDPA}_flash_attention": lambda inputs: _attention(inputs, 4),
    f"{_SDPA}_flash_attention_for_cpu": lambda inputs: _attention(inputs, 4),
    f"{_SDPA}_efficient_attention": lambda inputs: _attention(inputs, 6),
    f"{_SDPA}_cudnn_attention": lambda inputs: _attention(inputs, 6),
    f"{_SDPA}_flash_attention_backward": lambda inputs: _attention(inputs, 11, backward=True),
    f"{_SDPA}_flash_attention_for_cpu_backward": lambda inputs: _attention(inputs, 7, backward=True),
    f"{_SDPA}_efficient_attention_backward": lambda inputs: _attention(inputs, 11, backward=True),
    f"{_SDPA}_cudnn_attention_backward": lambda inputs: _attention(inputs, 14, backward=True),
}
ESTIMATED = frozenset(f"aten::{name}" for name in _FORMULAS)


def estimate(operator: str, args: dict[str, Any]) -> Estimate | None:
    """None where there is no formula, or where the shapes or strides that it needs were not recorded."""
    inputs = Inputs.of(args)
    try:
        count = _FORMULAS[operator.removeprefix("aten::")](inputs)
    except (LookupError, ValueError, ZeroDivisionError):
        return None
    if not 0 < count.flops < LARGEST or min(count.output, default=1) < 1:
        return None
    size = element_bytes(inputs.precision or "")
    return Estimate(count.flops, count.elements * size if size else None, count.output, inputs.precision)
