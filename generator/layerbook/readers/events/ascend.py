"""torch_npu's `trace_view.json`: PyTorch's events on the host, with those of Huawei's profiler beside them.

Those have no categories, and only an arrow ties a task to its operator. With both made up for, it is PyTorch's trace.
"""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from layerbook.model.arrays import NONE
from layerbook.model.facts import facts_from
from layerbook.model.trace import Trace
from layerbook.readers.events import pytorch
from layerbook.readers.events.core.columns import Columns
from layerbook.readers.events.core.flows import Point, flows_in
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.source import Source

_DEVICE, _HCCL = "Ascend Hardware", ("Communication", "HCCL")  # processes
_KERNEL, _COPY, _API_CALL = "kernel", "gpu_memcpy", "npu_runtime"  # categories
# Tasks that are no kernel bear the name of their type. These only order or frame the work of others.
_CONTROL = re.compile(r"(?:EVENT|NOTIFY|Notify|STREAM|MODEL|LABEL|CAPTURE|PROFILING|PLACE|WRITE|MEM)[_ ]")
_COPYING = re.compile(r"(?i)memcpy|sdma|pcie_dma")
_OF_ITERATIONS = re.compile(r"Step|Model|Iteration")  # threads whose spans hold whole steps


def recognise(events: Events) -> bool:
    return any(process.startswith(_DEVICE) for process in events.processes)


def traces(events: Events, source: Source) -> list[Trace]:
    details = [_with_listed_inputs(events, code) for code in range(len(events.details))]
    events = replace(events, kinds=_with_categories(events.kinds), details=details, _decoded={})
    found = pytorch.traces(_with_launches(events, flows_in(source, "async_npu")))
    for trace in found:
        trace.facts |= facts_from("recorded", device="NPU")
        trace.traits = structs.replace(trace.traits, accelerator="NPU", has_measured_cost=False, option_for_waits=None)
    return found


def _with_categories(kinds: list[Kind]) -> list[Kind]:
    tasks = [kind for kind in kinds if kind.process.startswith(_DEVICE)]
    # Some versions list a collective on its stream, as well as under its group.
    has_collectives = any(kind.name.startswith("hcom") for kind in tasks)
    host_tracks = {kind.tid: kind.track for kind in kinds if kind.category == "cpu_op"}

    def categorised(kind: Kind) -> Kind:
        if kind.process.startswith(_DEVICE) and not (_CONTROL.match(kind.name) or _OF_ITERATIONS.match(kind.thread)):
            category = _COPY if _COPYING.match(kind.name) else _KERNEL
            return kind._replace(category=category, name=_without_serial(kind.name), process=kind.pid)
        if kind.process in _HCCL and kind.name.startswith("hcom") and not has_collectives:
            return kind._replace(category=_KERNEL, name=_without_serial(kind.name), process=tasks[0].pid)
        if "aclrtSynchronize" in kind.name and kind.tid in host_tracks:  # CANN lists the same thread by itself
            return kind._replace(category=_API_CALL, name=kind.name.rpartition("@")[2], track=host_tracks[kind.tid])
        return kind

    return list(map(categorised, kinds))


def _without_serial(name: str) -> str:
    """`hcom_allReduce__503_7_1` is the seventh of its group, and would be a layer of its own in each step."""
    return re.sub(r"(?<=^hcom_)([A-Za-z]+)[_\d]*$", r"\1", name)


def _with_launches(events: Events, flows: dict[Point, Point]) -> Events:
    """Each arrow to a task becomes a launch, at the start of the operator that it comes from."""
    threads = {(kind.pid, kind.tid): kind for kind in events.kinds if kind.category == "cpu_op"}
    launch_kinds = {ids: len(events.kinds) + place for place, ids in enumerate(threads)}
    launches = []
    for row in events.spans(lambda kind: kind.category in (_KERNEL, _COPY)).tolist():
        task = events.of(row)
        origin = flows.get(Point(task.pid, task.tid, int(events.start[row])))
        if origin and (origin.pid, origin.tid) in threads:
            launches.append((row, launch_kinds[origin.pid, origin.tid], origin.time_ns))
    rows, kind, moment = np.array(launches, np.int64).reshape(-1, 3).T

    added = {"kind": kind, "start": moment, "end": moment, "detail": np.zeros_like(rows)}
    absent = np.full(len(rows), NONE)
    columns: dict[str, Any] = {
        name: np.append(getattr(events, name), added.get(name, absent)) for name in Columns._fields
    }
    columns["correlation"][:] = NONE  # the file's own are those of its queue of tasks
    columns["correlation"][np.append(rows, len(events.kind) + np.arange(len(rows)))] = np.tile(rows + 1, 2)
    kinds = [kind._replace(phase="X", category=_API_CALL, name="Enqueue") for kind in threads.values()]
    return replace(events, kinds=events.kinds + kinds, **columns)


def _with_listed_inputs(events: Events, code: int) -> bytes:
    """Inputs are one text, as in `16,1024;4096,1024`, where PyTorch has a list."""
    args = events.detail_args(code)
    sizes, types = args.get("Input Dims"), args.get("Input type")
    if not (isinstance(sizes, str) and isinstance(types, str)):
        return events.details[code]
    listed = {
        "Input Dims": [list(map(int, re.findall(r"\d{1,15}", one))) for one in sizes.split(";")],
        "Input type": [one.strip() for one in types.split(";")],
    }
    return json.dumps(args | listed).encode()
