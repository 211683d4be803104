"""The tree of modules that layers ran in, with the time of each."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from layerbook.analysis.scopes import Path, scope_paths
from layerbook.analysis.totals import times
from layerbook.model.arrays import Floats, Ints, least_by_group, sums_by_group
from layerbook.model.codes import Coded
from layerbook.model.run import Run

_LEAST_IN_MODULES = 0.25  # of the time: an annotation around the loader or the optimiser makes no tree of modules


class Node(Struct, gc=False):  # a tree has no circles
    label: str
    duration_us: float
    count: int
    position: int  # of its slowest layer
    family: str  # that takes most of its time
    phase_us: dict[str | None, float]  # empty where the run has no phases
    children: list[Node]


class _Outline(NamedTuple):
    """All that follows from the names alone. The root is node 0, and a parent stands before its children."""

    labels: list[str]
    parents: list[int]
    # A row for each node and each layer within it.
    node: Ints
    layer: Ints


def module_tree(run: Run) -> Node | None:
    """None where the names have no structure worth a tree."""
    paths, separator = scope_paths(run)
    outline = _outline_of(tuple(paths), separator)
    node, node_count, time_us = outline.node, len(outline.labels), times(run)[outline.layer]

    def us_by(column: Coded[Any]) -> Floats:
        """The time of each of its values in each node."""
        cells = node * len(column.values) + column.codes[outline.layer]
        return sums_by_group(cells, time_us, node_count * len(column.values)).reshape(node_count, -1)

    family = run.coded("family")
    family_of_row = family.codes[outline.layer]
    main_rows = least_by_group(node, -us_by(family)[node, family_of_row])  # in a tie, the node's own first family
    by_phase_us: list[dict[str | None, float]] = [{}] * node_count
    if run.has("phase"):
        phase = run.coded("phase")
        by_phase_us = [dict(zip(phase.values, times_us, strict=True)) for times_us in us_by(phase).tolist()]
    nodes = [
        Node(label, duration_us, count, position, family.values[main], phase_us, [])
        for label, duration_us, count, position, main, phase_us in zip(
            outline.labels,
            np.bincount(node, time_us).tolist(),
            np.bincount(node).tolist(),
            outline.layer[least_by_group(node, -time_us)].tolist(),
            family_of_row[main_rows].tolist(),
            by_phase_us,
            strict=True,
        )
    ]
    for child, parent in zip(nodes[1:], outline.parents[1:], strict=True):
        nodes[parent].children.append(child)
    in_modules_us = sum(child.duration_us for child in nodes[0].children if child.children)
    return nodes[0] if in_modules_us > _LEAST_IN_MODULES * nodes[0].duration_us else None


@lru_cache(maxsize=64)  # the runs of one model share their names
def _outline_of(paths: tuple[Path, ...], separator: str) -> _Outline:
    labels: list[str] = []
    parents, members = [], []
    waiting = [("all", 0, list(range(len(paths))), 0)]  # a node's label, its parent, its layers and its depth
    for label, parent, layers, depth in waiting:  # which grows meanwhile
        children = _by_next_part(paths, layers, depth)
        # A module with one child and nothing else is one box.
        while len(children) == 1 and len(next(iter(children.values()))) == len(layers):
            label, depth = f"{label}{separator}{next(iter(children))}", depth + 1
            children = _by_next_part(paths, layers, depth)
        waiting += [(part, len(labels), own, depth + 1) for part, own in children.items()]
        labels.append(label if labels else label.removeprefix(f"all{separator}"))
        parents.append(parent)
        members.append(layers)
    node = np.repeat(np.arange(len(members)), list(map(len, members)))
    return _Outline(labels, parents, node, np.array([layer for layers in members for layer in layers]))


def _by_next_part(paths: tuple[Path, ...], layers: list[int], depth: int) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for layer in layers:
        if depth < len(paths[layer]):
            found.setdefault(paths[layer][depth], []).append(layer)
    return found
