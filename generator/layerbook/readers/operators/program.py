"""Joins what a program ran on the host with the work that it queued on a device."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints, places_among, through
from layerbook.model.codes import Coded
from layerbook.model.kernel_names import kernel_family
from layerbook.model.notes import Code, Note
from layerbook.model.records import Label, Mark, Scope
from layerbook.model.threads import on_thread
from layerbook.model.trace import Calls, RuntimeCalls, RuntimeRole, SpanRole, Spans, Trace, Work
from layerbook.readers.operators import names
from layerbook.readers.operators.compiler import compilations_of
from layerbook.readers.operators.layers import Layers, find_layers
from layerbook.readers.operators.optimiser import beside_the_passes, without_closures
from layerbook.readers.operators.owners import acting_threads, launches_of
from layerbook.readers.operators.recorded_inputs import inputs_of
from layerbook.readers.operators.scopes import Path, Scopes, phase_named
from layerbook.readers.operators.steps import Steps
from layerbook.readers.operators.table import Operators
from layerbook.readers.ranges.changing_names import lasting_names
from layerbook.readers.ranges.nesting import nest, operator_table
from layerbook.readers.ranges.runtime import ApiCalls, roles_of
from layerbook.readers.ranges.table import Ranges, spans_of

_FASTEST_CPU_FLOPS_PER_NS = 5000  # 5 TFLOP/s

ESTIMATED_FLOPS = Note(
    Code.FLOPS_COVERAGE, "FLOPs cover convolutions, matrix products and attention. Most other layers have only bytes."
)


@dataclass
class Program:
    """One process's side on the host. Each table is by start."""

    operators: Operators
    annotations: Ranges
    api_calls: ApiCalls
    steps: Steps
    modules: Ranges = field(default_factory=Ranges)


class Joined(NamedTuple):
    trace: Trace
    layers: Layers
    runtime_ids: Ints  # the correlation id of each of the trace's runtime calls


def join(program: Program, work: Work, work_ids: Ints, *, format: str, producer: str) -> Joined:
    """Gives the work its launches, calls and operators. `work_ids` are the correlation ids of its launches."""
    api_calls, annotations = program.api_calls, program.annotations.only(~program.steps.is_step)
    marks, operators = program.steps.marks, program.operators
    # Without a framework's operators, the layers are the program's own ranges.
    has_own_ranges = not any(name.startswith("aten::") for name in operators.name.values)
    if has_own_ranges:
        operators = replace(operators, name=lasting_names(operators, marks))
    with on_thread(partial(nest, operators), rows=len(operators)) as wait_for_forest:
        own_parts = without_closures(annotations, operators)
        scopes, launch = Scopes(own_parts, program.modules, marks), launches_of(work, work_ids, api_calls)
        role = roles_of(api_calls, work, launch)
        inputs = operators.arguments.map(inputs_of)
        _prepare_for_later(work)
        forest = wait_for_forest()
    operator = forest.around(api_calls.thread, api_calls.start)  # the innermost around each API call
    layers = find_layers(operators, inputs, forest, scopes, operator[launch[launch != NONE]])
    _complete_phases(layers.calls, own_parts, marks, by_name=has_own_ranges)

    call = through(layers.call_of, operator)
    is_kept = role.where(lambda one: one != RuntimeRole.OTHER) | (operator == NONE)
    runtime = RuntimeCalls(api_calls.start, api_calls.end, api_calls.name, role, api_calls.thread, call).only(is_kept)

    acting_thread = api_calls.thread
    if has_own_ranges:
        launches_kernel = np.isin(np.arange(len(api_calls)), launch[~work.is_copy])
        acting_thread = acting_threads(api_calls, launches_kernel, operators.plain() + annotations)
        operator = layers.operators.around(acting_thread, api_calls.start)
    launching_operator = through(operator, launch)
    work.launch, work.call = through(places_among(is_kept), launch), through(layers.call_of, launching_operator)
    work.operator = layers.operators.name.through(launching_operator, None)
    work.inputs = inputs.through(through(forest.rows, launching_operator), ())
    work.scope = _scopes_of_orphans(work, replace(runtime, thread=acting_thread[is_kept]), scopes)
    _mark_host_arithmetic(layers.calls, work, call)
    trace = Trace(
        format=format,
        producer=producer,
        calls=layers.calls,
        operators=operator_table(layers.operators, layers.operators.name),
        marks=program.steps.marks,
        work=work,
        runtime=runtime,
        spans=_spans(operators, annotations, layers, has_kernels=not work.is_copy.all()),
        annotations=annotations.as_annotations(),
        compilations=compilations_of(annotations),
        loader_has_workers=_loader_has_workers(annotations),
        cold_start=not program.steps.are_warm,
        origins={"flops": "estimated", "tensor_bytes": "estimated", "occupancy_pct": "estimated"},
    )
    return Joined(trace, layers, api_calls.correlation[is_kept])


def _prepare_for_later(work: Work) -> None:
    """Two costs that every trace meets later, where no other thread works meanwhile. Both are cached."""
    work.name.map(kernel_family)
    import_module("numpy.ma")  # by the first `np.unique` or `np.median`


def _scopes_of_orphans(work: Work, runtime: RuntimeCalls, scopes: Scopes) -> Coded[Scope | None]:
    """Work that no operator launched belongs to the annotations and modules around its launch."""
    orphans = np.flatnonzero((work.call == NONE) & (work.launch != NONE))
    launch = work.launch[orphans]
    found = scopes.around(runtime.thread[launch], runtime.start[launch], runtime.start[launch]).map(_scope)
    codes = np.zeros(len(work), np.int64)
    codes[orphans] = found.codes + 1
    return Coded([None, *found.values], codes)


def _scope(path: Path) -> Scope | None:
    return Scope("/".join(path), phase_named(path)) if path else None


def _complete_phases(calls: Calls, annotations: Ranges, marks: list[Mark], *, by_name: bool) -> None:
    """Of the calls that autograd and the optimiser's annotation leave as forward."""

    def named(label: Label) -> Label:
        path = (*(label.module or "").split("/"), label.type or "")
        return label._replace(phase=phase_named(path)) if label.phase == "forward" else label

    if by_name:
        calls.label = calls.label.map(named)
    if (beside := beside_the_passes(calls, annotations, marks)).any():
        calls.label = calls.label.unless(beside, calls.label.map(lambda label: label._replace(phase="other")))


def _mark_host_arithmetic(calls: Calls, work: Work, calls_using_runtime: Ints) -> None:
    """A product that never calls the GPU's runtime ran on the CPU, and its time is the host's.

    Some publishers thin out a trace's launches, so a speed that no CPU reaches overrules that.
    """
    if not (work.call != NONE).any():
        return
    flops = calls.signature.numbers(lambda signature: signature.flops)
    on_host = (flops > 0) & (flops <= _FASTEST_CPU_FLOPS_PER_NS * calls.host_ns)
    on_host[calls_using_runtime[calls_using_runtime != NONE]] = False
    if on_host.any():
        calls.label = calls.label.unless(on_host, calls.label.map(lambda label: label._replace(on_host=True)))


def _spans(operators: Ranges, annotations: Ranges, layers: Layers, *, has_kernels: bool) -> Spans:
    def annotated(prefix: str) -> Ranges:
        return annotations.only(annotations.name.where(lambda name: name.startswith(prefix)))

    def compiling(ranges: Ranges) -> Ranges:
        return ranges.only(ranges.name.where(names.is_compiling))

    return spans_of(
        {
            SpanRole.LOADING: annotated(names.LOADER),
            SpanRole.COMPILING: compiling(annotations) + compiling(operators),
            SpanRole.COMMUNICATING: annotated(names.HOST_COLLECTIVE),
            SpanRole.DISPATCH: _dispatch(layers, has_kernels=has_kernels),
        }
    )


def _dispatch(layers: Layers, *, has_kernels: bool) -> Ranges:
    """The outermost wrappers. Without a device they count as compute, and so stop for each collective in them."""
    tree, calls = layers.operators, layers.calls
    wrappers = np.flatnonzero(layers.opened & (tree.parent == NONE))
    waits = Calls()
    if not has_kernels:
        is_wrapped = np.isin(tree.outermost_of(layers.opened), wrappers) & ~layers.opened
        waits = calls.only(np.isin(np.arange(len(calls)), layers.call_of[is_wrapped]) & calls.is_collective)
    thread = np.append(tree.track[wrappers], waits.thread)
    start, end = np.append(tree.start[wrappers], waits.end), np.append(tree.end[wrappers], waits.start)
    by_start, by_end = np.lexsort((start, thread)), np.lexsort((end, thread))
    return Ranges(start=start[by_start], end=end[by_end], thread=thread[by_start])


def _loader_has_workers(annotations: Ranges) -> bool | None:
    """The loader's annotation names its iterator's class."""
    loaders = " ".join(name for name in annotations.name.values if name.startswith(names.LOADER))
    return False if "SingleProcess" in loaders else True if "MultiProcess" in loaders else None
