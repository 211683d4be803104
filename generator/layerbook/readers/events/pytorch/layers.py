"""Picks the layers out of PyTorch's tree of operators, and says in which module and phase each ran."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask, places_among, through
from layerbook.model.codes import Coded
from layerbook.model.trace import Calls, Label
from layerbook.readers.events.core.nesting import Forest
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.pytorch.scopes import Path, Scopes, phase_of
from layerbook.readers.events.pytorch.signatures import Described, describe_calls
from layerbook.readers.events.pytorch.vocabulary import DISPATCH

_OWN_ROW_SHARE = 0.01  # of all operator time, from which a wrapper's own time gets a row


@dataclass
class Layers:
    calls: Calls
    described: Coded[Described]  # for each call
    operators: Forest
    call_of: Ints  # for each operator, the call that it is part of, or NONE
    opened: Mask  # the operators that only wrap calls

    def call_at(self, events: Events, rows: Ints) -> Ints:
        """The call in which each of some events began, or NONE."""
        return through(self.call_of, self.operators.around(events.tracks(rows), events.start[rows]))


class _Situation(NamedTuple):
    """All that a call's label depends on."""

    operator: str
    wrapper: str  # the backward node that it ran in, or else the operator around it
    in_backward_node: bool
    path: Path


def find_layers(events: Events, operators: Forest, scopes: Scopes, launches: Ints) -> Layers:
    """A layer is an outermost operator once wrappers are opened. `launches` are the events that start GPU work."""
    names = events.names(operators.rows)
    owner = operators.outermost_of(~_wrappers(events, operators))
    opened = owner == NONE
    # What a wrapper does by itself would otherwise be in no layer.
    with_own_row = np.flatnonzero(opened & _do_own_work(events, operators, launches))
    owner[with_own_row] = with_own_row
    is_call = owner == np.arange(len(operators))
    places, call_of = np.flatnonzero(is_call), through(places_among(is_call), owner)
    described = describe_calls(events, operators, places, call_of, opened)
    calls = Calls(
        label=Coded.of(_situations(events, operators, scopes, names, places)).map(_label),
        signature=described.map(lambda one: one.signature),
        thread=operators.track[places],
        start=operators.start[places],
        end=operators.end[places],
        host_ns=np.where(opened, operators.self_ns, operators.total_ns)[places],
        issued=operators.start[places],
    )
    return Layers(calls, described, operators, call_of, opened)


def _wrappers(events: Events, operators: Forest) -> Mask:
    """Autograd's dispatch and nodes, compiled regions and custom functions. Operators proper have a namespace."""
    has_namespaces = any(kind.name.startswith("aten::") for kind in events.kinds)  # the oldest traces have none

    def wraps(name: str) -> bool:
        if name.startswith((DISPATCH, "torch::autograd::", "torch::jit::")):
            return True
        return "::" not in name and name != "record_param_comms" and (has_namespaces or "Backward" in name)

    named = events.coded(operators.rows, lambda kind: kind.name).where(wraps)
    return named & operators.has_children


def _do_own_work(events: Events, operators: Forest, launches: Ints) -> Mask:
    """Whether an operator's name is one that launches kernels itself or, without a GPU, spends much time by itself.

    This goes by name and not by call, so that a wrapper has its row in every step or in none.
    """
    kinds = events.kind[operators.rows]
    if len(launches):
        launching = operators.around(events.tracks(launches), events.start[launches])
        return np.isin(kinds, kinds[launching[launching != NONE]])
    self_ns_by_kind = np.bincount(kinds, operators.self_ns, len(events.kinds))
    is_costly = self_ns_by_kind > _OWN_ROW_SHARE * operators.self_ns.sum()
    is_dispatch = np.array([kind.name.startswith(DISPATCH) for kind in events.kinds], dtype=bool)
    working: Mask = (is_costly & ~is_dispatch)[kinds]
    return working


def _situations(events: Events, operators: Forest, scopes: Scopes, names: list[str], places: Ints) -> list[_Situation]:
    def paths_of(some: Ints) -> list[Path]:
        return scopes.around(operators.track[some], operators.start[some], operators.end[some])

    node_of = operators.outermost_of(events.where(lambda kind: kind.name.startswith(DISPATCH))[operators.rows])
    nodes = np.unique(node_of[node_of != NONE])
    node_paths = dict(zip(nodes.tolist(), paths_of(nodes), strict=True))

    # A backward node carries the sequence number of its forward operator: the last one to have that number.
    sequence = events.sequence[operators.rows]
    forward = np.flatnonzero((sequence != NONE) & (node_of == NONE) & (len(nodes) > 0))
    forward = forward[np.argsort(operators.start[forward], kind="stable")]
    forward_paths = dict(zip(sequence[forward].tolist(), paths_of(forward), strict=True))

    situations = []
    columns = (places.tolist(), operators.parent[places].tolist(), node_of[places].tolist(), paths_of(places))
    for place, parent, node, path in zip(*columns, strict=True):
        if node == NONE:
            situations.append(_Situation(names[place], names[parent] if parent != NONE else "", False, path))
            continue
        # Backward work counts for the module of its forward pass. But a module that is entered within a backward node
        # is being run again for a checkpoint, and keeps its own name.
        if path == node_paths[node]:
            path = forward_paths.get(int(sequence[node]), path)
        situations.append(_Situation(names[place], names[node], True, path))
    return situations


def _label(situation: _Situation) -> Label:
    """Named by its innermost scope, its backward node and its operator: `Linear_0/AddmmBackward0/aten::mm`."""
    operator = situation.operator.removeprefix(DISPATCH)
    wrapper = situation.wrapper.removeprefix(DISPATCH).replace("/", ".")
    backward = situation.in_backward_node or "Backward" in wrapper or "Backward" in operator
    node = wrapper.rpartition("::")[2] if backward and wrapper != operator else ""
    # With no scope, a compiled region or a custom function is the best name there is.
    path = situation.path or ((wrapper,) if wrapper and not backward else ())
    name = "/".join(filter(None, [*path[-1:], node, operator]))
    return Label(name, operator, "/".join(path) or None, phase_of(situation.path, backward=backward))
