"""Layers that do the same work: the same type, input shape and output shape. Durations never decide."""

from __future__ import annotations

from msgspec import Struct

from layerbook.model.frameworks import MXNET, framework_of
from layerbook.model.run import Run

Shapes = list[str | None]


class RepeatedLayers(Struct):
    type: str
    input_shape: str
    output_shape: str | None
    positions: list[int]


def shapes_of(run: Run) -> tuple[Shapes, Shapes]:
    """Each layer's inputs and outputs. A table with one shape column gives the other side through its neighbour."""
    if not run.has("shape") or run.has("input_shape"):
        return run.values("input_shape"), run.values("output_shape")
    shapes, types = run.values("shape"), run.values("type")
    if not run.ordered:
        return [None] * len(shapes), [None] * len(shapes)
    # The layers decide, and not the `framework` fact, which is free text.
    if framework_of(run) == MXNET:
        # MXNet gives first inputs. That of a concat is some earlier tensor, not the output of the layer before it.
        following = [
            None if "concat" in (kind or "").lower() else shape for shape, kind in zip(shapes, types, strict=True)
        ]
        return shapes, [*following[1:], None]
    return [None, *shapes[:-1]], shapes


def find_repeated_layers(run: Run) -> list[RepeatedLayers]:
    """The sets of two or more."""
    if run.rows != "layer":
        return []
    inputs, outputs = shapes_of(run)
    # An estimate comes from the weights' shape, and so tells a 3x3 convolution from a 1x1 between the same tensors.
    work = run.values("flops") if run.origins.get("flops") == "estimated" else [None] * len(inputs)
    groups: dict[tuple[object, ...], RepeatedLayers] = {}
    rows = zip(run.values("type"), inputs, outputs, work, run.values("phase"), run.values("precision"), strict=True)
    for position, key in enumerate(rows):
        if key[0] and key[1]:
            groups.setdefault(key, RepeatedLayers(key[0], key[1], key[2], [])).positions.append(position)
    return [repeats for repeats in groups.values() if len(repeats.positions) > 1]
