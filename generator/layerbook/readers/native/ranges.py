"""What a program's own ranges (NVTX, ROCTX) stand for: steps, modules or layers."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from layerbook.model.arrays import NONE
from layerbook.readers.events.core.step_spans import STEP_NAME
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.native.builder import EventsBuilder, Track
from layerbook.readers.step_names import batch_named

# What `emit_nvtx` appends. Left on, it would make each call a layer of its own.
_SUFFIX = re.compile(r",? (?:seq|stashed seq|op_id|sizes|input_op_ids) ?= ?.*", re.S)
_SEQUENCE = re.compile(r"seq ?= ?(\d{1,15})")
_SIZES = re.compile(r"sizes = (\[[\[\]\d, ]{0,2000}\])")
_PYTORCH_OPERATOR = re.compile(r"[a-z_]\w*::\w|\w+Backward\d*$|triton_|record_param_comms")  # not `FSDP::pre_forward`
_TENSORRT_RUN = re.compile(r"ExecutionContext::(?:enqueue|execute)")
_OF_LIBRARIES = re.compile(r"nccl[A-Z]|rccl[A-Z]|myelin-exec|cub::|thrust::|cublas|cudnn[A-Z]")  # parts of a layer


class Range(NamedTuple):
    text: str
    track: Track
    start: int
    end: int

    @property
    def name(self) -> str:
        return _SUFFIX.sub("", self.text)


def is_of_pytorch(ranges: list[Range]) -> bool:
    return any(one.text.startswith("aten::") for one in ranges)


def is_of_tensorrt(ranges: list[Range]) -> bool:
    return any(_TENSORRT_RUN.match(one.text) for one in ranges)


def add_ranges(builder: EventsBuilder, ranges: list[Range]) -> None:
    """PyTorch's operators are layers. Without them, the ranges are that never hold another; the rest are modules."""
    ranges = sorted((one for one in ranges if not _OF_LIBRARIES.match(one.text)), key=lambda one: (one.start, -one.end))
    has_operators, holders, runs = is_of_pytorch(ranges), _holders(ranges), 0
    for one in ranges:
        name, span = one.name, (one.start, one.end)
        if _TENSORRT_RUN.match(name) and not has_operators:
            runs += 1
            builder.add("user_annotation", f"{vocabulary.STEP}{runs}", one.track, span)
        elif _PYTORCH_OPERATOR.match(name) if has_operators else not (name in holders or _names_step(name)):
            sequence = int(found[1]) if (found := _SEQUENCE.search(one.text)) else NONE
            builder.add("cpu_op", name, one.track, span, sequence=sequence, args=_shapes(one.text))
        else:
            builder.add("user_annotation", name, one.track, span)


def _names_step(name: str) -> bool:
    return bool(STEP_NAME.fullmatch(name) or batch_named(name))


def _holders(ranges: list[Range]) -> set[str]:
    """By name, so that a range is the same thing in every step. `ranges` are by start."""
    names, open_ranges = set(), defaultdict[Track, list[Range]](list)
    for one in ranges:
        stack = open_ranges[one.track]
        while stack and stack[-1].end < one.end:
            stack.pop()
        if stack:
            names.add(stack[-1].name)
        stack.append(one)
    return names


def _shapes(text: str) -> dict[str, Any] | None:
    if sizes := _SIZES.search(text):
        with suppress(ValueError, RecursionError):
            return {"Input Dims": json.loads(sizes[1])}
    return None
