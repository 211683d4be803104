"""The PyTorch profiler's Chrome traces: Kineto of any age, on CPU, CUDA and ROCm, and the legacy array."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from layerbook.model.arrays import Ints
from layerbook.model.codes import Coded
from layerbook.model.facts import Facts, facts_from, is_named_device
from layerbook.model.notes import Code, Note
from layerbook.model.records import DeviceProperties, Mark
from layerbook.model.threads import on_thread
from layerbook.model.trace import SpanRole, Spans, Trace
from layerbook.model.traits import OF_PYTORCH_PROFILER
from layerbook.readers.events import kineto
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.events.pytorch import (
    captures,
    collectives,
    counters,
    device,
    frames,
    header,
    host,
    memory,
    vocabulary,
    waits,
)
from layerbook.readers.events.pytorch.metadata import stated_facts
from layerbook.readers.events.pytorch.processes import split_by_process
from layerbook.readers.events.pytorch.replays import join_replays
from layerbook.readers.events.pytorch.stack_step import Stacks, stacks_of
from layerbook.readers.operators import serving
from layerbook.readers.operators.names import MODULE
from layerbook.readers.operators.program import ESTIMATED_FLOPS, Program, join
from layerbook.readers.operators.signatures import Described
from layerbook.readers.operators.steps import find_steps, scheduled_marks
from layerbook.readers.operators.table import Operators
from layerbook.readers.ranges.audit import audit
from layerbook.readers.ranges.runtime import ApiCalls, graph_capture_notes
from layerbook.readers.ranges.table import Ranges, spans_of

CAPTURE_ARGUMENTS = (*kineto.OF_OPERATORS, *captures.ARGUMENTS)
ARGUMENTS = kineto.ARGUMENTS


def recognise(events: Events) -> bool:
    return "schemaVersion" in events.outside or any(
        kind.category in ("cpu_op", "Operator", "cuda_runtime") or kind.process == vocabulary.LEGACY_PROCESS
        for kind in events.kinds
    )


def traces(events: Events) -> list[Trace]:
    processes = split_by_process(events)
    found = [_trace_of_process(process.events) for process in processes]
    if len(found) > 1:
        for place, (trace, process) in enumerate(zip(found, processes, strict=True), 1):
            trace.facts |= {"rank": process.rank}
            text = f"The file merges {len(found)} processes, and this is number {place}."
            trace.notes.append(Note(Code.SEVERAL_PROCESSES, text))
    return found


def _trace_of_process(events: Events) -> Trace:
    annotation_rows = events.spans(vocabulary.is_annotation)
    with on_thread(partial(host.operators_of, events), rows=len(events.kind)) as wait_for_operators:
        work_rows = events.spans(vocabulary.is_work)
        is_untimed = events.end[work_rows] == 0  # as CUPTI leaves it where its buffer was full
        work_rows = work_rows[~is_untimed]
        # `External id` names the operator in some versions and an unrelated one in others; the launch is always right.
        work, work_ids = device.recorded_work(events, work_rows), events.correlation[work_rows]
        api_calls = host.api_calls_of(events)
        program, stacks = _program(events, wait_for_operators(), api_calls, annotation_rows)
    trace, layers, runtime_ids = join(program, work, work_ids, format="pytorch", producer="PyTorch profiler")
    trace.traits = OF_PYTORCH_PROFILER
    trace.calls.python_calls = frames.python_calls_by_call(events, trace.calls)
    trace.waits = waits.recorded_waits(events, trace.runtime, runtime_ids)
    trace.spans += _spans(events)
    trace.frames = frames.frames_of(events, stacks.frames)
    trace.devices = header.devices_of(events, work, work_rows)
    trace.world_size = header.number_in_job(events, "world_size")
    stated, unused = stated_facts(events)
    trace.facts, trace.notes = _facts(events, trace.devices, stated), _notes(events, program) + unused + stacks.notes
    trace.collectives = collectives.collectives_of(events, trace, work_rows, annotation_rows[~program.steps.is_step])
    named_groups = collectives.groups_named_by(events, work_rows[trace.communicates])
    trace.groups = list({group.name: group for group in (*named_groups, *header.groups_of(events))}.values())
    memory.add_allocations(trace, events, layers)
    counters.add_counted_flops(trace, events, layers)
    if trace.is_served:
        serving.complete_batches(trace)
    described = layers.described + _replayed_calls(trace, events)
    serving.count_paged_attention(trace, described)
    trace.cut_short = events.cut_short
    audit(trace, untimed_kernels=int(is_untimed.sum()))
    return trace


def _replayed_calls(trace: Trace, events: Events) -> Coded[Described]:
    """Adds the calls within graphs, where their capture lies beside the trace."""
    if events.captures and trace.in_graph.any():
        return join_replays(trace, list(map(captures.CaptureFile, events.captures)))
    if any("GraphLaunch" in kind.name for kind in events.kinds):
        text = (
            "A replayed graph has kernels but no operators. Record without graphs to see its layers, or put the trace"
        )
        trace.notes.append(Note(Code.GRAPH_REPLAY, f"{text} of its capture in capture_traces/ beside this file."))
    return Coded.of([])


def _program(
    events: Events, operators: Operators, api_calls: ApiCalls, annotation_rows: Ints
) -> tuple[Program, Stacks]:
    annotations, modules = events.ranges(annotation_rows), events.ranges(events.spans(vocabulary.is_module))
    scheduled = scheduled_marks(events.ranges(events.spans(vocabulary.is_step)))
    served = events.ranges(events.spans(vocabulary.is_server_frame))
    steps = find_steps(annotations, operators, api_calls, scheduled=scheduled, served=served)
    if events.cut_short and _frames_break_off(modules, operators, steps.marks):
        modules = Ranges()
    stacks = stacks_of(events, operators, annotations, scheduled)
    if len(stacks.frames):
        modules = stacks.frames.only(stacks.frames.name.where(lambda name: name.startswith(MODULE)))
    return Program(operators, annotations, api_calls, steps, modules), stacks


def _frames_break_off(modules: Ranges, operators: Ranges, marks: list[Mark]) -> bool:
    """Python's frames are written after the operators, so a file that is cut short may have them for only some steps.

    A layer would then have one name in those steps and another in the rest.
    """
    if not (len(modules) and len(operators)):
        return False
    last_operator = int(operators.start.max())
    last_step = max((mark.start for mark in marks if mark.start <= last_operator), default=last_operator)
    return int(modules.start.max()) < last_step


def _spans(events: Events) -> Spans:
    """Those that only this profiler shows."""
    tests = {
        SpanRole.LOADING: vocabulary.is_loader_frame,
        SpanRole.COMPILING: vocabulary.is_compiler_frame,
        SpanRole.PROFILING: vocabulary.is_profilers_own,
        SpanRole.DRIVER: vocabulary.is_drivers_own,
    }
    return spans_of({role: events.ranges(events.spans(test)) for role, test in tests.items()})


def _used_gpu(events: Events) -> bool:
    return any(
        vocabulary.is_launch(kind)
        or vocabulary.is_of_unknown_device(kind)
        or vocabulary.is_kernel(kind)
        or (vocabulary.is_operator(kind) and re.match("(aten::)?(cudnn|miopen)_(convolution|batch_norm)", kind.name))
        for kind in events.kinds
    )


def _facts(events: Events, devices: list[DeviceProperties], stated: Facts) -> Facts:
    """The program's own word counts, but not for what the profiler knows better: `cuda:0` names no device."""
    product = devices[0].name if devices else header.only_device_name(events)
    name = product or _accelerator(events) if _used_gpu(events) else "CPU"
    is_named_by_program = "device" in stated and is_named_device(stated["device"].value) and not is_named_device(name)
    known = facts_from(
        "recorded", device=None if is_named_by_program else name, rank=header.number_in_job(events, "rank")
    )
    return facts_from("recorded", framework="PyTorch") | stated | known


def _accelerator(events: Events) -> str:
    return "MTIA" if any(kind.category.startswith("mtia_") for kind in events.kinds) else "GPU"


def _notes(events: Events, program: Program) -> list[Note]:
    def has(test: Callable[[Kind], bool]) -> bool:
        return any(map(test, events.kinds))

    has_shapes = any(b'"Input ' in detail and re.search(rb"\[\s*\d", detail) for detail in events.details)
    notes = []
    if not has_shapes:
        text = "It has no shapes, so FLOPs and bytes are unknown. Record with record_shapes=True."
        notes.append(Note(Code.NO_SHAPES, text))
    elif has(lambda kind: kind.name == "aten::convolution") and not any(b"Concrete" in one for one in events.details):
        text = "This version of PyTorch records no strides, so the FLOPs of convolutions are unknown."
        notes.append(Note(Code.NO_STRIDES, text))
    if not program.modules and has(vocabulary.is_module):
        notes.append(Note(Code.NO_MODULES, "Its modules break off where the file does, so none is used."))
    elif not program.modules and frames.has_call_stacks(events):
        notes.append(Note(Code.NO_MODULES, "This version of PyTorch records stacks, but names no modules."))
    elif not program.modules and not has(lambda kind: kind.category == vocabulary.STACK_FRAME):
        notes.append(Note(Code.NO_MODULES, "It names no modules. Record with with_stack=True."))
    if not program.steps.marks:
        text = "It marks no steps, so first-call set-up may be in it. Record with a schedule."
        notes.append(Note(Code.NO_STEPS, text))
    notes += graph_capture_notes(program.api_calls)
    if has(vocabulary.is_of_unknown_device) and not has(vocabulary.is_kernel):
        text = "The model ran on a device whose events are missing or unknown, so these times are the host's."
        notes.append(Note(Code.NO_KERNELS, f"{text} Export the device's own times as a table."))
    elif _used_gpu(events) and not has(vocabulary.is_kernel):
        text = (
            "The model ran on a GPU, but no kernels were recorded: GPU time is unknown, and these times are the host's."
        )
        notes.append(Note(Code.NO_KERNELS, f"{text} Record with ProfilerActivity.CUDA, and check that CUPTI loads."))
    if has_shapes and not counters.has_counters(events):
        notes.append(ESTIMATED_FLOPS)
    return notes
