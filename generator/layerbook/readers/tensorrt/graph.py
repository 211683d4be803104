"""What `trtexec --exportLayerInfo` adds to a profile."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from typing import Any

from layerbook.model.families import family_of_name, family_of_type
from layerbook.model.precision import element_bytes, precision_of
from layerbook.model.shapes import Shape, as_shape, write_shapes

_NUMBER_TYPE = re.compile(r"(?i)\b(?:FP32|FP16|BF16|FP8|Int8|Float|Half|BFloat16)\b")
_NO_FORMULA = re.compile(r"(?i)deconv|pool")  # the output is not that of a plain convolution


def joined_columns(names: list[str], layers: list[Any]) -> dict[str, list[Any]]:
    """The graph's columns for the profile's rows, joined by name, and by occurrence where a name repeats."""
    waiting: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for layer in reversed(layers):
        if isinstance(layer, dict):
            waiting[str(layer.get("Name"))].append(layer)
    described = [_describe(waiting[name].pop()) if waiting[name] else {} for name in names]
    for name, one in zip(names, described, strict=True):
        family = family_of_type(one.get("type") or "")
        one["family"] = _family_of_name(name) if family == "other" else family
    return {key: [one.get(key) for one in described] for key in {key for one in described for key in one}}


def _family_of_name(name: str) -> str:
    """For layers whose type is missing or says nothing. A name lists what was fused, or whom a copy serves."""
    if name.startswith("Reformatting"):
        return "data movement"
    return "other" if "ForeignNode" in name else family_of_name(name)


def _tensors(listed: Any) -> list[tuple[Shape, str]]:
    tensors = []
    for tensor in listed if isinstance(listed, list) else []:
        if isinstance(tensor, dict):
            number_type = _NUMBER_TYPE.search(str(tensor.get("Datatype") or tensor.get("Format/Datatype")))
            tensors.append((as_shape(tensor.get("Dimensions")), number_type[0] if number_type else ""))
    return tensors


def _bytes(parts: list[tuple[Shape, str]]) -> float:
    """NaN where a dimension is dynamic, or a type unknown."""
    return sum(math.prod(shape) * (element_bytes(kind) or math.nan) if shape else math.nan for shape, kind in parts)


def _describe(layer: dict[str, Any]) -> dict[str, Any]:
    inputs, outputs = _tensors(layer.get("Inputs")), _tensors(layer.get("Outputs"))
    kind = str(layer.get("LayerType") or "")
    operator = str(layer.get("ParameterType") or kind)
    columns: dict[str, Any] = {
        "type": "Deconvolution" if "deconv" in kind.lower() else operator,
        "input_shape": write_shapes(shape for shape, _ in inputs if shape),
        "output_shape": write_shapes(shape for shape, _ in outputs if shape),
        "precision": precision_of(inputs[0][1]) if inputs else None,
        "kernel": str(layer.get("TacticName") or ""),
        "output_bytes": _bytes(outputs) if outputs else None,
    }
    weights, maps = layer.get("Weights"), as_shape([layer.get("OutMaps")])
    count = as_shape([weights.get("Count")]) if isinstance(weights, dict) else ()
    plain = operator == "Convolution" and not _NO_FORMULA.search(kind)
    if plain and isinstance(weights, dict) and outputs and outputs[0][0] and any(count) and any(maps):
        columns["flops"] = 2 * math.prod(outputs[0][0]) * count[0] / maps[0]
        columns["tensor_bytes"] = _bytes([*inputs, *outputs, (count, str(weights.get("Type")))])
    return columns
