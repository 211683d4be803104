"""A trace of graphs being captured. It has the operators and shapes that their replays lack, and runs no kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, through
from layerbook.model.errors import TraceError
from layerbook.model.records import Inputs, Label
from layerbook.model.shapes import parse_shapes
from layerbook.readers.events.core.table import Beside, Events, Kind
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.events.pytorch.host import operators_of
from layerbook.readers.operators.layers import Layers, find_layers
from layerbook.readers.operators.recorded_inputs import inputs_of
from layerbook.readers.operators.scopes import Scopes
from layerbook.readers.operators.signatures import Described
from layerbook.readers.ranges.nesting import nest

ARGUMENTS = ("kernel",)

_LABEL = re.compile(r"capture_(?P<size>\d{1,9})_[A-Z]+")
_SIZE_IN_FILE_NAME = re.compile(r"(?i)(?<![a-z])(?:bs|batch|size)[-_]?(\d{1,9})")
_RANK_IN_FILE_NAME = re.compile(r"(?i)(?<![a-z])(?:rank|tp)[-_]?(\d{1,9})")


class Launch(NamedTuple):
    kernel: str  # ROCm names it; empty with CUDA
    call: int  # a number that the launches of one call share, or NONE
    label: Label | None
    described: Described
    inputs: Inputs = ()


class Capture(NamedTuple):
    """The graphs of one pass through the model: one, or a piece between each two layers that run eagerly."""

    size: int | None  # in tokens; a smaller batch is padded to it
    graphs: list[list[Launch]]


@dataclass
class CaptureFile:
    """It is read only once it is needed: a server captures dozens of sizes on each rank."""

    beside: Beside

    @property
    def stated_size(self) -> int | None:
        return _number_in(_SIZE_IN_FILE_NAME, self.beside.name)

    @property
    def stated_rank(self) -> int | None:
        return _number_in(_RANK_IN_FILE_NAME, self.beside.name)

    @cached_property
    def captures(self) -> list[Capture] | None:
        """None where it cannot be read."""
        try:
            return list(_captures(self.beside.decode(), self.stated_size))
        except (TraceError, OSError):
            return None


def _number_in(pattern: re.Pattern[str], name: str) -> int | None:
    return int(found[1]) if (found := pattern.search(name)) else None


def _is_label(kind: Kind) -> bool:
    return vocabulary.is_annotation(kind) and bool(_LABEL.match(kind.name))


def _captures(events: Events, stated_size: int | None) -> Iterator[Capture]:
    begins = events.spans(lambda kind: "StreamBeginCapture" in kind.name)
    ends = events.spans(lambda kind: "StreamEndCapture" in kind.name)
    if not len(begins):
        return
    launch_rows = events.spans(lambda kind: vocabulary.is_launch(kind) and "Graph" not in kind.name)
    annotations = events.spans(lambda kind: vocabulary.is_annotation(kind) and not _is_label(kind))
    scopes = Scopes(events.ranges(annotations), events.ranges(events.spans(vocabulary.is_module)), marks=[])
    operators = operators_of(events)
    forest = nest(operators)
    launched_in = forest.around(events.tracks(launch_rows), events.start[launch_rows])
    layers = find_layers(operators, operators.arguments.map(inputs_of), forest, scopes, launched_in)
    launches = _launches(events, layers, launch_rows, through(layers.call_of, launched_in))

    labels = events.nest(events.spans(_is_label))
    label_of_graph = labels.around(events.tracks(begins), events.start[begins]).tolist()
    passes: dict[tuple[int, int], list[list[Launch]]] = {}
    unlabelled_passes = 0
    for begin, end, label in zip(begins.tolist(), ends.tolist(), label_of_graph, strict=False):
        first, last = np.searchsorted(events.start[launch_rows], [events.start[begin], events.start[end]])
        graph = launches[first:last]
        unlabelled_passes += label == NONE and _looked_up_tokens(graph) is not None
        passes.setdefault((label, unlabelled_passes), []).append(graph)
    for (label, _), graphs in passes.items():
        labelled = _LABEL.match(events.of(labels.rows[label]).name) if label != NONE else None
        yield Capture(int(labelled["size"]) if labelled else _looked_up_tokens(graphs[0]) or stated_size, graphs)


def _launches(events: Events, layers: Layers, rows: Ints, calls: Ints) -> list[Launch]:
    kernels = events.coded_by_args(rows, lambda row: events.text(row, "kernel")).tolist()
    return [
        Launch(kernel, call, None, Described())
        if call == NONE
        else Launch(kernel, call, layers.calls.label[call], layers.described[call], layers.calls.inputs[call])
        for kernel, call in zip(kernels, calls.tolist(), strict=True)
    ]


def _looked_up_tokens(graph: list[Launch]) -> int | None:
    """A pass begins by looking up its tokens, so that gives the size of a capture that bears no label."""
    for launch in graph:
        if launch.label and launch.label.type == "aten::embedding":
            match parse_shapes(launch.described.signature.input_shape):
                case (_, indices):
                    return int(np.prod(indices))
    return None
