"""Which framework a table came from, by the words that its layers use."""

from __future__ import annotations

import re

from layerbook.model.run import Run

MXNET = "MXNet"

# Operators that only one framework spells this way.
_VOCABULARIES = {
    "PyTorch": re.compile(r"aten::.*"),
    "TensorFlow": re.compile(r"_?(Fused)?Conv2D|BiasAdd|DepthwiseConv2dNative|ConcatV2|AddV2|FusedBatchNormV\d"),
    MXNET: re.compile(r"elemwise_add|broadcast_\w+|add_relu|_sg_\w+|_contrib_\w+"),
    "ONNX": re.compile(r"Gemm|GlobalAveragePool|FusedConv"),
}
_MXNET_BASICS = {"Convolution", "Activation"}


def framework_of(run: Run) -> str | None:
    types = set(run.values("type")) - {None}
    found = {name for name, words in _VOCABULARIES.items() if any(map(words.fullmatch, types))}
    if types >= _MXNET_BASICS and any(name.endswith("_fwd") for name in run.values("name")):
        found.add(MXNET)
    return found.pop() if len(found) == 1 else None
