"""What autograd's nodes show: the forward operator of each, and the forward work that a checkpoint runs again."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import NONE, Ints, Mask, distinct_rows, last_place_of, through
from layerbook.readers.operators.names import DISPATCH
from layerbook.readers.ranges.nesting import Forest


class Autograd(Struct):
    """Each column has a row for each operator."""

    node: Ints  # the innermost backward node that it ran in, or NONE
    forward: Ints  # the operator that made that node, or NONE
    is_recomputed: Mask
    is_abandoned: Mask  # it was called for a checkpoint, and left before it computed anything


def read_autograd(operators: Forest, sequence: Ints, arguments: Ints, launching: Ints) -> Autograd:
    """`arguments` has a code for each operator's inputs, and `launching` lists the operators that launch GPU work."""
    is_node = operators.name.where(lambda name: name.startswith(DISPATCH))
    if not is_node.any():
        nothing, never = np.full(len(operators), NONE), np.zeros(len(operators), bool)
        return Autograd(nothing, nothing, never, never)
    node = operators.innermost_of(is_node)
    # An operator has a number only while autograd records. A node, and the span right within it, bear their forward's.
    records = (sequence != NONE) & ~is_node & ~through(is_node, operators.parent, False)
    is_recomputed = is_abandoned = np.zeros(len(operators), bool)
    if (records & (node != NONE)).any():
        last_recorded = _last_by_node(node, records)
        is_recomputed = _recomputed(operators, node, records, arguments, last_recorded)
        is_abandoned = is_recomputed & _only_saves(operators, launching) & (last_recorded == np.arange(len(operators)))
    forward = _forward_operators(operators, sequence, node, records & ((node == NONE) | is_recomputed))
    return Autograd(node, forward, is_recomputed, is_abandoned)


def _only_saves(operators: Forest, launching: Ints) -> Mask:
    """A checkpoint stops as soon as it has all that backward needs, and a product saves its inputs before it runs."""
    only_saves = operators.has_children.copy()
    only_saves[operators.parent[(operators.parent != NONE) & operators.name.where("aten::detach".__ne__)]] = False
    only_saves[launching] = False
    return only_saves


def _last_by_node(node: Ints, chosen: Mask) -> Ints:
    """For each operator, the last chosen one in its node, or NONE."""
    rows, last = np.flatnonzero(chosen & (node != NONE)), np.full(len(node), NONE)
    last[node[rows]] = rows  # of several writes, the last one stays
    return through(last, node)


def _recomputed(operators: Forest, node: Ints, records: Mask, arguments: Ints, last_recorded: Ints) -> Mask:
    """A checkpoint has autograd record the forward pass's calls once more, and then works out gradients unrecorded.

    Under `create_graph` autograd records within nodes too, but to their ends, and on inputs of their own.
    """
    _, call = distinct_rows(operators.name.codes, arguments)
    repeats_forward = records & np.isin(call, call[node == NONE])
    # What is within a recorded operator belongs to it, and so does what ran between two of those.
    last_whole = through(operators.outermost_of(records & (node != NONE)), last_recorded)
    is_early = operators.start < through(operators.end, last_whole)
    is_early &= operators.start >= through(operators.start, _first_by_node(node, records), np.iinfo(np.int64).max)
    is_tensor_work = ~operators.name.where(lambda name: name.startswith(("aten::empty", "aten::zeros")))
    goes_on = _last_by_node(node, ~is_early & is_tensor_work) > last_recorded
    holds_nodes = through(operators.holding(node == np.arange(len(node))), node, False)
    recomputed: Mask = is_early & (goes_on | holds_nodes) & (_last_by_node(node, repeats_forward) != NONE)
    return recomputed


def _first_by_node(node: Ints, chosen: Mask) -> Ints:
    rows, first = np.flatnonzero(chosen & (node != NONE))[::-1], np.full(len(node), NONE)
    first[node[rows]] = rows
    return through(first, node)


def _forward_operators(operators: Forest, sequence: Ints, node: Ints, may_make_nodes: Mask) -> Ints:
    """A backward node carries the sequence number of its forward operator: the last one to have that number.

    Each thread counts by itself. A reentrant checkpoint runs both passes within a node, on autograd's thread, so the
    nodes within it look only there.
    """
    makers = np.flatnonzero(may_make_nodes)
    makers = makers[np.argsort(operators.start[makers], kind="stable")]
    nodes = np.flatnonzero((node == np.arange(len(node))) & (sequence != NONE))
    both = np.append(nodes, makers)
    _, key = distinct_rows(through(node, operators.parent[both]), sequence[both])
    forward = np.full(len(node), NONE)
    forward[nodes] = through(makers, last_place_of(key[: len(nodes)], key[len(nodes) :]))
    return through(forward, node)
