"""FLOPs of ONNX Runtime's nodes, from their shapes alone. A profile has no attributes, and lists no weights that were
packed ahead of time, so inputs are found by their shapes and not by their places.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from layerbook.model.families import family_of_type
from layerbook.model.precision import element_bytes
from layerbook.model.shapes import Shape


class Count(NamedTuple):
    flops: float | None = None
    packed_bytes: float = 0  # of the weights that the inputs leave out; NaN where that is unknown
    precision: str | None = None  # where that of the first input would be wrong


class _Node(NamedTuple):
    first: Shape
    others: list[Shape]
    outputs: list[Shape]
    width: float  # of the first input's elements, in bytes

    @property
    def results(self) -> int:
        return math.prod(self.outputs[0])


def _convolution(node: _Node, *, transposed: bool = False) -> Count:
    """Where the weights were packed, nothing gives the size of the window."""
    weights = next(shape for shape in node.others if len(shape) == len(node.first))
    return Count(2 * (math.prod(node.first) if transposed else node.results) * math.prod(weights[1:]))


def _depth(node: _Node, *, may_transpose: bool) -> int:
    """Transposes only reorder the first input's axes, so the depth is the one that the result lacks."""
    if not may_transpose or len(node.first) == 1:
        return node.first[-1]
    left_over = Counter(node.first) - Counter(node.outputs[0][:-1])
    candidates = [size for size in left_over.elements() if size != 1] or [1]
    return candidates[0] if len(candidates) == 1 else node.first[-1]


def _product(node: _Node, *, may_transpose: bool = False, weight_width: float | None = None) -> Count:
    """`weight_width` is for quantised weights, whose sums are of integers."""
    depth, columns = _depth(node, may_transpose=may_transpose), node.outputs[0][-1]
    # A vector is the weights only where the result has lost an axis to it; else it is a bias or a scale.
    is_listed = any(
        depth in shape and (len(shape) > 1 or len(node.outputs[0]) < len(node.first)) for shape in node.others
    )
    packed_bytes = 0 if is_listed else depth * columns * (weight_width or node.width)
    return Count(2 * node.results * depth, packed_bytes, "int8" if weight_width else None)


def _few_bits(node: _Node) -> Count:
    """The number of bits is an attribute, and nearly always 4."""
    depth, columns = node.first[-1], node.outputs[0][-1]
    is_listed = any(math.prod(shape) >= depth * columns / 4 for shape in node.others)
    return Count(2 * node.results * depth, 0 if is_listed else depth * columns / 2)


def _attended_length(node: _Node, new_length: int) -> int:
    """The cache that a node writes holds the past and the new tokens: [batch, heads, length, size]."""
    present = next((shape for shape in node.outputs[1:] if len(shape) in (4, 5)), None)
    return present[-2] if present else new_length


def _attention(node: _Node, *, weight_width: float | None = None) -> Count:
    """The standard operator is given queries, keys and values. Microsoft's namesake projects its input first."""
    if len(node.first) == 4 or (node.others and len(node.others[0]) == 3 and not weight_width):
        return _multi_head(node)
    (_, length, features), hidden = node.first, node.outputs[0][2]
    is_listed = (features, 3 * hidden) in node.others
    packed_bytes = 0 if is_listed else 3 * features * hidden * (weight_width or node.width)
    return Count(node.results * (6 * features + 4 * _attended_length(node, length)), packed_bytes)


def _multi_head(node: _Node) -> Count:
    """Keys are [batch, length, hidden], or have their heads before the length, or are packed with the queries."""
    if len(node.first) == 5:
        return Count(4 * node.results * node.first[1])
    keys = node.others[0]
    length = keys[2] if len(keys) == 4 else keys[1]
    return Count(2 * _attended_length(node, length) * (math.prod(node.first) + node.results))


def _grouped_query(node: _Node) -> Count:
    """It is causal. A cache that does not grow is a fixed buffer, and how much of it is in use is not recorded."""
    new, past = node.first[1], next((shape[2] for shape in node.others if len(shape) == 4), 0)
    if _attended_length(node, new) != past + new:
        raise ValueError("the length of the context is unknown")
    return Count(4 * node.results * (past + (new + 1) / 2))


def _recurrent(node: _Node, gates: int) -> Count:
    """From [steps, batch, features] to [steps, directions, batch, hidden], or only the last state of those."""
    (steps, batch, features), hidden = node.first, node.outputs[0][-1]
    directions = math.prod(node.outputs[0][-3:]) // (batch * hidden)
    weights = directions * gates * hidden * (features + hidden)
    is_listed = any(len(shape) == 3 and gates * hidden in shape[1:] for shape in node.others)
    return Count(2 * steps * batch * weights, 0 if is_listed else weights * node.width)


def _named(formula: Callable[[_Node], Count], names: str) -> dict[str, Callable[[_Node], Count]]:
    return dict.fromkeys(names.split(), formula)


_FORMULAS = {
    **_named(_convolution, "Conv FusedConv NhwcConv NhwcFusedConv QLinearConv ConvInteger"),
    **_named(partial(_convolution, transposed=True), "ConvTranspose QLinearConvTranspose"),
    **_named(_product, "MatMul"),
    **_named(partial(_product, may_transpose=True), "Gemm FusedGemm FusedMatMul TransposeMatMul GemmFloat8"),
    **_named(
        partial(_product, weight_width=1), "QLinearMatMul MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul"
    ),
    **_named(partial(_product, may_transpose=True, weight_width=1), "QGemm"),
    **_named(_few_bits, "MatMulNBits MatMulBnb4"),
    **_named(_attention, "Attention"),
    **_named(partial(_attention, weight_width=1), "QAttention"),
    **_named(_multi_head, "MultiHeadAttention"),
    **_named(_grouped_query, "GroupQueryAttention"),
    **_named(partial(_recurrent, gates=4), "LSTM DynamicQuantizeLSTM"),
    **_named(partial(_recurrent, gates=3), "GRU"),
    **_named(partial(_recurrent, gates=1), "RNN"),
}
# They read all their inputs once, so the sizes that the profile lists are their traffic. A `Gather` does not.
_STREAMING_FAMILIES = ("elementwise", "activation", "normalisation", "pooling")
_COPIES = ("Transpose", "Concat", "Cast", "Pad", "Split", "ReorderInput", "ReorderOutput", "QuantizeLinear",
           "DequantizeLinear", "DynamicQuantizeLinear")  # fmt: skip
_LOOKS_UP = ("EmbedLayerNormalization", "QEmbedLayerNormalization", "RotaryEmbedding")


def count_node(operator: str, inputs: list[tuple[str, Shape]], outputs: list[Shape]) -> Count | None:
    """`inputs` are types and shapes. None where there is no formula, or the shapes do not fit it."""
    if operator not in _FORMULAS:
        streams = operator in _COPIES or (family_of_type(operator) in _STREAMING_FAMILIES and operator not in _LOOKS_UP)
        return Count() if streams else None
    (number_type, first), *others = inputs
    node = _Node(first, [shape for _, shape in others if shape], outputs, element_bytes(number_type) or math.nan)
    try:
        return _FORMULAS[operator](node)
    except (LookupError, ValueError, StopIteration, ZeroDivisionError):
        return None
