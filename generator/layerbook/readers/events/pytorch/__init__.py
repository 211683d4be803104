"""The PyTorch profiler's Chrome traces: Kineto of any age, on CPU, CUDA and ROCm, and the legacy array."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from layerbook.model.facts import Facts, facts_from
from layerbook.model.run import Ints, Note
from layerbook.readers.events.core.nesting import nest, operator_table, through
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.events.core.timeline import Timeline, Work, launches_of, marks_of
from layerbook.readers.events.pytorch import counters, vocabulary
from layerbook.readers.events.pytorch.layers import find_layers

_OCCUPANCY = "est. achieved occupancy %"
ARGUMENTS = ("Input Dims", "Input dims", "Input type", "Concrete Inputs", "device", _OCCUPANCY, *counters.ARGUMENTS)


def recognise(events: Events) -> bool:
    return "schemaVersion" in events.outside or any(
        kind.category in ("cpu_op", "Operator", "cuda_runtime") or kind.process == vocabulary.LEGACY_PROCESS
        for kind in events.kinds
    )


def timeline(events: Events) -> Timeline:
    forest = nest(events, events.spans(vocabulary.is_operator))
    steps = events.spans(vocabulary.is_step)
    rows = events.spans(lambda kind: vocabulary.is_kernel(kind) or vocabulary.is_copy(kind))
    # `External id` names the operator in some versions and an unrelated one in others; the launch is always right.
    launch = launches_of(events, rows, events.spans(vocabulary.is_api_call))
    launching = np.where(launch >= 0, forest.around(events.tracks(launch), events.start[launch]), -1)
    layers = find_layers(events, forest, launching, len(steps))
    work = _work(events, rows, launch, through(layers.call_of, launching)) if len(rows) else None
    found = Timeline(
        "pytorch",
        "PyTorch profiler",
        layers.calls,
        operator_table(forest, events.names(forest.rows)),
        marks_of(events, steps, (name.removeprefix(vocabulary.STEP) for name in events.names(steps))),
        work,
        facts=_facts(events, rows),
        origins={"flops": "estimated", "tensor_bytes": "estimated", "occupancy_pct": "estimated"},
        notes=_notes(events),
    )
    counters.add_memory(found, events, forest, layers)
    counters.add_counted_flops(found, events, forest, layers)
    return found


def _work(events: Events, rows: Ints, launch: Ints, calls: Ints) -> Work:
    work = Work.of(events, rows, events.where(vocabulary.is_copy)[rows])
    known = launch >= 0
    work.call, work.launch[known] = calls, events.start[launch[known]]
    devices = events.each(rows, lambda row: events.text(row, "device"))
    work.device = [given or process for given, process in zip(devices, work.device, strict=True)]
    # Kineto writes 0 where it cannot work the occupancy out.
    occupancy = np.array(events.each(rows, lambda row: events.number(row, _OCCUPANCY)))
    work.occupancy_pct = np.where((occupancy > 0) & (occupancy <= 100), occupancy, np.nan)
    if known.any():
        work.launched_earlier = ~known & (work.start < work.start[known].min())
    return work


def _used_gpu(events: Events) -> bool:
    return any(
        vocabulary.is_launch(kind)
        or vocabulary.is_kernel(kind)
        or (vocabulary.is_operator(kind) and re.match("(aten::)?(cudnn|miopen)_(convolution|batch_norm)", kind.name))
        for kind in events.kinds
    )


def _facts(events: Events, work_rows: Ints) -> Facts:
    device = _gpu_name(events, work_rows) or "GPU" if _used_gpu(events) else "CPU"
    job = events.top_level("distributedInfo")
    rank = job.get("rank") if isinstance(job, dict) and job.get("world_size") != 1 else None
    return facts_from(
        "recorded", framework="PyTorch", device=device, rank=rank if type(rank) is int and 0 <= rank < 1e9 else None
    )


def _gpu_name(events: Events, work_rows: Ints) -> str | None:
    listed = events.top_level("deviceProperties")
    devices = [device for device in listed if isinstance(device, dict)] if isinstance(listed, list) else []
    names = {str(device.get("id")): str(device.get("name") or "") for device in devices}
    used = Counter(events.text(row, "device") for row in work_rows[:1000].tolist()).most_common(1)
    if used and used[0][0] in names:
        return names[used[0][0]]
    return next(iter(names.values())) if len(set(names.values())) == 1 else None


def _notes(events: Events) -> list[Note]:
    def has(test: Callable[[Kind], bool]) -> bool:
        return any(map(test, events.kinds))

    has_shapes = any(b'"Input ' in detail and re.search(rb"\[\s*\d", detail) for detail in events.details)
    remarks = [
        (not has_shapes, "It has no shapes, so FLOPs and bytes are unknown. Record with record_shapes=True."),
        (
            has_shapes
            and has(lambda kind: kind.name == "aten::convolution")
            and not any(b"Concrete" in d for d in events.details),
            "This version of PyTorch records no strides, so the FLOPs of convolutions are unknown.",
        ),
        (not has(vocabulary.is_module), "It names no modules. Record with with_stack=True."),
        (not has(vocabulary.is_step), "It marks no steps, so first-call set-up may be in it. Record with a schedule."),
        (
            has(lambda kind: "GraphLaunch" in kind.name),
            "A replayed graph has kernels but no operators. Record without graphs to see its layers.",
        ),
    ]
    notes = [Note(text, "limit") for applies, text in remarks if applies]
    if _used_gpu(events) and not has(vocabulary.is_kernel):
        text = (
            "The model ran on a GPU, but no kernels were recorded: GPU time is unknown, and these times are the host's."
        )
        notes.append(Note(f"{text} Record with ProfilerActivity.CUDA, and check that CUPTI loads.", "doubt"))
    if has_shapes and not has(lambda kind: kind.category == "cuda_profiler_range"):
        notes.append(Note("FLOPs cover convolutions, matrix products and attention; other layers' are unknown."))
    return notes
