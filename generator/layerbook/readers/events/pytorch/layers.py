"""Picks the layers out of PyTorch's tree of operators, and says in which module and phase each ran."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerbook.model.run import Ints, Mask
from layerbook.model.shapes import write_shapes
from layerbook.readers.events.core.nesting import Forest, nest, through
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.core.timeline import Calls, Label
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.events.pytorch.estimates import ESTIMATED, Estimate, Inputs, estimate
from layerbook.readers.events.pytorch.vocabulary import DISPATCH, MODULE

Path = tuple[str, ...]

_DEEPEST = 30
_OWN_ROW_SHARE = 0.01  # of all operator time, from which a wrapper's own time gets a row


@dataclass
class Layers:
    calls: Calls
    call_of: Ints  # for each operator, the call that it is part of, or -1


def find_layers(events: Events, forest: Forest, launching: Ints, step_count: int) -> Layers:
    """A layer is an outermost operator once wrappers are opened. `launching` lists operators that start GPU work."""
    names = events.names(forest.rows)
    owner = forest.outermost_of(~_wrappers(events, forest))
    opened = owner < 0
    own_row = opened & _do_own_work(events, forest, launching)
    owner[own_row] = np.flatnonzero(own_row)
    places = np.flatnonzero(owner == np.arange(len(forest)))
    host_ns = np.where(opened, forest.self_ns, forest.total_ns)[places].astype(np.float64)
    labels = _labels(events, forest, names, places, step_count)
    calls = Calls(labels, forest.start[places], forest.end[places], forest.track[places], host_ns)
    calls.describe = lambda call: {} if opened[places[call]] else _describe(events, forest, names, owner, places[call])
    return Layers(calls, np.where(owner >= 0, np.searchsorted(places, owner), -1))


def _wrappers(events: Events, forest: Forest) -> Mask:
    """Autograd's dispatch and nodes, compiled regions and custom functions. Operators proper have a namespace."""
    has_namespaces = any(kind.name.startswith("aten::") for kind in events.kinds)

    def wraps(name: str) -> bool:
        if name.startswith((DISPATCH, "torch::autograd::", "torch::jit::")):
            return True
        return "::" not in name and name != "record_param_comms" and (has_namespaces or "Backward" in name)

    named: Mask = events.where(lambda kind: wraps(kind.name))[forest.rows]
    return np.logical_and(named, forest.has_children)


def _do_own_work(events: Events, forest: Forest, launching: Ints) -> Mask:
    """Whether an operator's name is one that launches kernels itself or, without a GPU, spends much time by itself."""
    kinds = events.kind[forest.rows]
    heavy = np.bincount(kinds, forest.self_ns, len(events.kinds)) > _OWN_ROW_SHARE * forest.self_ns.sum()
    heavy &= [not len(launching) and not kind.name.startswith(DISPATCH) for kind in events.kinds]
    heavy[kinds[launching[launching >= 0]]] = True
    working: Mask = heavy[kinds]
    return working


class _Scopes:
    """Python frames can cross the bounds of annotations, so the two nest apart and are then merged by their starts."""

    def __init__(self, events: Events, step_count: int) -> None:
        self._trees = [nest(events, events.spans(test)) for test in (vocabulary.is_annotation, vocabulary.is_module)]
        self._chains = [_chains(tree, _scope_names(events.names(tree.rows), step_count)) for tree in self._trees]

    def around(self, forest: Forest, places: Ints) -> list[Path]:
        """The annotations and modules around some operators, outermost first."""
        spans = (forest.track[places], forest.start[places], forest.end[places])
        innermost = list(zip(*(tree.around(*spans).tolist() for tree in self._trees), strict=True))
        annotations, modules = self._chains
        paths = {
            (first, second): tuple(name for _, name in sorted(annotations[first] + modules[second], key=lambda s: s[0]))
            for first, second in set(innermost)
        }
        return [paths[pair] for pair in innermost]


def _chains(tree: Forest, names: list[str]) -> list[tuple[tuple[int, str], ...]]:
    """Each span with its ancestors, as (start, name). The last entry, for -1, is empty."""
    chains: list[tuple[tuple[int, str], ...]] = [()] * (len(tree) + 1)
    for place, (parent, start) in enumerate(zip(tree.parent.tolist(), tree.start.tolist(), strict=True)):
        chains[place] = (*chains[parent][:_DEEPEST], (start, names[place]))
    return chains


def _scope_names(names: list[str], step_count: int) -> list[str]:
    counts = Counter(names)

    def stable(name: str) -> str:
        if name.startswith(MODULE):
            return name.removeprefix(MODULE)
        # A number that occurs only once, as in `iteration 7`, would keep the steps from lining up.
        name = re.sub(r"\d+", "N", name) if counts[name] == 1 and step_count > 1 else name
        return re.sub(r"(?<=CompiledFxGraph) \w+", "", name).strip("# ").replace("/", ".") or "(unnamed)"

    stable_names = {name: stable(name) for name in counts}
    return [stable_names[name] for name in names]


def _labels(events: Events, forest: Forest, names: list[str], places: Ints, step_count: int) -> list[Label]:
    is_dispatch = events.where(lambda kind: kind.name.startswith(DISPATCH))[forest.rows]
    dispatch = forest.outermost_of(is_dispatch)
    scopes = _Scopes(events, step_count)
    paths = scopes.around(forest, places)
    # A backward node carries the sequence number of its forward operator: the last one to have that number.
    sequence = events.sequence[forest.rows]
    forward = np.flatnonzero((sequence >= 0) & (dispatch < 0))
    forward = forward[np.argsort(forest.start[forward], kind="stable")] if is_dispatch.any() else forward[:0]
    origins = dict(zip(sequence[forward].tolist(), scopes.around(forest, forward), strict=True))
    nodes = np.unique(dispatch[dispatch >= 0])
    node_paths = dict(zip(nodes.tolist(), scopes.around(forest, nodes), strict=True))
    around = dispatch[places]
    cache: dict[tuple[Any, ...], Label] = {}
    labels = []
    columns = (places, forest.parent[places], around, through(sequence, around))
    for place, parent, node, number, path in zip(*(column.tolist() for column in columns), paths, strict=True):
        wrapper = names[node] if node >= 0 else names[parent] if parent >= 0 else ""
        # A module that is entered within a backward node is being run again for a checkpoint, and keeps its own name.
        key = (names[place], wrapper, node >= 0, origins.get(number, path) if path == node_paths.get(node) else path)
        if key not in cache:
            cache[key] = _label(*key)
        labels.append(cache[key])
    return labels


def _label(operator: str, wrapper: str, backward: bool, path: Path) -> Label:
    operator, wrapper = operator.removeprefix(DISPATCH), wrapper.removeprefix(DISPATCH).replace("/", ".")
    backward = backward or "Backward" in wrapper or "Backward" in operator
    phase = (
        "optimiser" if any(part.startswith("Optimizer.") for part in path) else "backward" if backward else "forward"
    )
    node = wrapper.rpartition("::")[2] if backward and wrapper != operator else ""
    path = (wrapper, *path) if wrapper and not backward and not path else path
    name = "/".join(filter(None, [*path[-1:], node, operator]))
    return Label(name, operator, "/".join(path) or None, phase)


def _describe(events: Events, forest: Forest, names: list[str], owner: Ints, place: int) -> dict[str, Any]:
    inputs = Inputs.of(events.args(forest.rows[place]))
    columns: dict[str, Any] = {"input_shape": write_shapes(filter(None, inputs.dims)), "precision": inputs.precision}
    if not any(inputs.dims) and not events.detail[forest.rows[place]]:
        return columns
    found = _estimates(events, forest, names, owner, place)
    if found:
        sizes = [one.tensor_bytes for one in found if one.tensor_bytes]
        columns["flops"], columns["precision"] = sum(one.flops for one in found), found[0].precision
        columns["tensor_bytes"] = sum(sizes) if len(sizes) == len(found) else None
        if len(found) == 1 and names[place] in ESTIMATED and found[0].output:
            columns["output_shape"] = write_shapes([found[0].output])
    return columns


def _estimates(events: Events, forest: Forest, names: list[str], owner: Ints, layer: int) -> list[Estimate]:
    """The outermost operators of a layer that have a formula. Its operators follow it directly in the forest."""
    found: dict[int, Estimate] = {}
    counted_in: dict[int, int] = {}
    place = layer
    while place < len(owner) and owner[place] == layer:
        above = counted_in.get(int(forest.parent[place]))
        # Under autocast an operator calls itself again with the types that it really computes in.
        repeats = above is not None and names[above] == names[place] and above == forest.parent[place]
        if above is not None:
            counted_in[place] = above
        if names[place] in ESTIMATED and (above is None or repeats):
            one = estimate(names[place], events.args(forest.rows[place]))
            if one:
                found[counted_in.setdefault(place, place)] = one
        place += 1
    return list(found.values())
