"""Picks the layers out of PyTorch's tree of operators, and says in which module and phase each ran."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import NONE, Ints, Mask, distinct_rows, places_among, through
from layerbook.model.codes import Coded
from layerbook.model.families import HEAVY, family_of_type
from layerbook.model.records import Inputs, Label
from layerbook.model.tables import UNKNOWN
from layerbook.model.threads import on_thread
from layerbook.model.trace import Calls
from layerbook.readers.operators.autograd import Autograd, read_autograd
from layerbook.readers.operators.dispatch import PYTHON_DISPATCH, hides_a_collective
from layerbook.readers.operators.names import DISPATCH
from layerbook.readers.operators.scopes import Path, Scopes, phase_of
from layerbook.readers.operators.signatures import Described, describe_calls
from layerbook.readers.operators.table import Operators
from layerbook.readers.ranges.nesting import Forest

_OWN_ROW_SHARE = 0.01  # of all operator time, from which a wrapper's own time gets a row


class Layers(Struct):
    calls: Calls
    described: Coded[Described]  # for each call
    operators: Forest
    call_of: Ints  # for each operator, the call that it is part of, or NONE
    opened: Mask  # the operators that only wrap calls

    def call_at(self, thread: Ints, moment: Ints) -> Ints:
        """The call that each thread was in at each moment, or NONE."""
        return through(self.call_of, self.operators.around(thread, moment))


class _Situation(NamedTuple):
    """All that a call's label depends on."""

    operator: str
    wrapper: str  # the backward node that it ran in, or else the operator around it
    in_backward_node: bool
    is_recomputed: bool
    only_wraps: bool  # the work that it is named after is in calls of its own
    path: Path


def find_layers(
    recorded: Operators, inputs: Coded[Inputs], operators: Forest, scopes: Scopes, launched_in: Ints
) -> Layers:
    """A layer is an outermost operator once wrappers are opened.

    `inputs` are by `recorded` operator, and `operators` are those nested. `launched_in` has the one around each launch
    of GPU work, or NONE.
    """
    has_gpu, launching = len(launched_in) > 0, launched_in[launched_in != NONE]
    arguments, sequence = recorded.arguments.take(operators.rows), recorded.sequence[operators.rows]
    reading_autograd = partial(read_autograd, operators, sequence, arguments.codes, launching)
    with on_thread(reading_autograd, rows=len(operators)) as wait_for_autograd:
        places, call_of, opened = _chosen(operators, launching if has_gpu else None)
        # On a GPU, a wrapper has a row only where it launches kernels itself.
        only_wraps = opened & operators.holding(~opened & operators.name.where(_is_heavy)) & (not has_gpu)
        autograd = wait_for_autograd()
    situating = partial(_situations, operators, scopes, places, autograd, only_wraps[places])
    with on_thread(situating, rows=len(operators)) as wait_for_situations:
        described = describe_calls(operators, arguments, places, call_of, opened, autograd.is_abandoned)
        situations = wait_for_situations()
    calls = Calls(
        label=situations.map(_label),
        signature=described.map(lambda one: one.signature),
        thread=operators.track[places],
        start=operators.start[places],
        end=operators.end[places],
        host_ns=np.where(opened, operators.self_ns, operators.total_ns)[places],
        issued=operators.start[places],
        inputs=inputs.take(operators.rows[places]),
        forward=through(call_of, np.where(autograd.is_recomputed, NONE, autograd.forward)[places]),
        autograd_node=np.where(sequence == NONE, UNKNOWN, sequence)[places],
        operator_count=np.bincount(call_of[call_of != NONE], minlength=len(places)),
    )
    return Layers(calls, described, operators, call_of, opened)


def _chosen(operators: Forest, launching: Ints | None) -> tuple[Ints, Ints, Mask]:
    """The places of the operators that are calls; then `call_of` and `opened`, as in `Layers`."""
    owner = operators.outermost_of(~_wrappers(operators) & ~hides_a_collective(operators))
    opened = owner == NONE
    # What a wrapper does by itself would otherwise be in no layer.
    with_own_row = np.flatnonzero(opened & _do_own_work(operators, opened, launching))
    owner[with_own_row] = with_own_row
    is_call = owner == np.arange(len(operators))
    return np.flatnonzero(is_call), through(places_among(is_call), owner), opened


def _is_heavy(operator: str) -> bool:
    return family_of_type(operator) in HEAVY


def _wrappers(operators: Forest) -> Mask:
    """Autograd's dispatch and nodes, compiled regions and custom functions. Operators proper have a namespace."""
    has_namespaces = any(name.startswith("aten::") for name in operators.name.values)  # the oldest traces have none

    def wraps(name: str) -> bool:
        if name.startswith((DISPATCH, "torch::autograd::", "torch::jit::")):
            return True
        return "::" not in name and name != "record_param_comms" and (has_namespaces or "Backward" in name)

    return operators.name.where(wraps) & operators.has_children


def _do_own_work(operators: Forest, opened: Mask, launching: Ints | None) -> Mask:
    """Whether an operator's name is one that launches kernels itself or, without a GPU, spends much time by itself.

    This goes by name and thread, not by call, so that a wrapper has its row in every step or in none.
    """
    firsts, kinds = distinct_rows(operators.name.codes, operators.track, opened)
    if launching is not None:
        return np.isin(kinds, kinds[launching])
    is_costly = np.bincount(kinds, operators.self_ns, len(firsts)) > _OWN_ROW_SHARE * operators.self_ns.sum()
    # Such a row's whole span counts as compute, so a wrapper that waits for a collective has none.
    waits = operators.holding(operators.name.where(lambda name: family_of_type(name) == "communication"))
    is_costly[kinds[waits]] = False
    working: Mask = is_costly[kinds] & ~operators.name.where(lambda name: name.startswith(DISPATCH))
    return working


def _situations(
    operators: Forest, scopes: Scopes, places: Ints, autograd: Autograd, only_wraps: Mask
) -> Coded[_Situation]:
    """For the operators at `places`."""
    names, paths = operators.name, scopes.around(operators.track, operators.start, operators.end)
    node, forward, is_recomputed = autograd.node[places], autograd.forward[places], autograd.is_recomputed[places]
    own_path = _with_forward_paths(paths, autograd)

    # Backward work counts for the module of its forward pass. But a module that is entered within a backward node
    # is being run again for a checkpoint, and keeps its own name.
    enters_none = (forward != NONE) & (paths.codes[places] == through(paths.codes, node))
    path, in_node = own_path[np.where(enters_none, forward, places)], node != NONE

    name, wrapper = names.codes[places], through(names.codes, np.where(in_node, node, operators.parent[places]))
    firsts, codes = distinct_rows(name, wrapper, in_node, is_recomputed, only_wraps, path)
    texts = dict(enumerate(names.values)) | {NONE: ""}
    distinct = [
        _Situation(
            operator=texts[int(name[row])],
            wrapper=texts[int(wrapper[row])],
            in_backward_node=bool(in_node[row]),
            is_recomputed=bool(is_recomputed[row]),
            only_wraps=bool(only_wraps[row]),
            path=paths.values[path[row]],
        )
        for row in firsts.tolist()
    ]
    return Coded(distinct, codes)


def _with_forward_paths(paths: Coded[Path], autograd: Autograd) -> Ints:
    """Each operator's code among the paths. A module that a checkpoint runs again stands where it first ran."""
    if not autograd.is_recomputed.any():
        return paths.codes
    in_forward = np.unique(paths.codes[autograd.node == NONE]).tolist()
    by_module = {paths.values[code][-1:]: code for code in in_forward}
    first_ran = np.array([by_module.get(path[-1:], code) for code, path in enumerate(paths.values)])
    return np.where(autograd.is_recomputed, first_ran[paths.codes], paths.codes)


def _label(situation: _Situation) -> Label:
    """Named by its innermost scope, its backward node and its operator: `Linear_0/AddmmBackward0/aten::mm`."""
    operator = situation.operator.removeprefix(DISPATCH)
    wrapper = "" if situation.wrapper in PYTHON_DISPATCH else situation.wrapper.removeprefix(DISPATCH).replace("/", ".")
    backward = situation.in_backward_node or "Backward" in wrapper or "Backward" in operator
    node = wrapper.rpartition("::")[2] if backward and wrapper != operator else ""
    # With no scope, a compiled region or a custom function is the best name there is.
    path = situation.path or ((wrapper,) if wrapper and not backward else ())
    phase = phase_of(situation.path, backward=backward)
    if situation.is_recomputed:  # whichever node first needs its results has it run
        node, phase = "Recomputed", "recomputation"
    name, family = "/".join(filter(None, [*path[-1:], node, operator])), "other" if situation.only_wraps else None
    return Label(name, operator, "/".join(path) or None, phase, family)
