"""rocprofv3's database. Its views would do these joins, but they are SQL that the file supplies."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from layerbook.model.trace import Trace
from layerbook.readers.native.database import Database
from layerbook.readers.native.process import Process, Profiler, traces_of

PROFILER = Profiler(
    "rocprof",
    "rocprofv3",
    for_kernels="record with `rocprofv3 --kernel-trace --hip-trace --marker-trace`",
    for_ranges="Mark layers with ROCTX, and record with --hip-trace --marker-trace.",
)
_DISPATCHES = "rocpd_kernel_dispatch"


def recognise(database: Database) -> bool:
    return any(table.startswith(_DISPATCHES) for table in database.tables)


def traces(database: Database) -> list[Trace]:
    """Each recording in a merged database has tables of its own, with one suffix."""
    suffixes = [table.removeprefix(_DISPATCHES) for table in sorted(database.tables) if table.startswith(_DISPATCHES)]
    return traces_of([process for suffix in suffixes for process in _processes(database, suffix)], PROFILER)


def _processes(database: Database, suffix: str) -> list[Process]:
    def rows(table: str, *columns: str) -> list[tuple[Any, ...]]:
        return list(database.rows(f"rocpd_{table}{suffix}", *columns))

    processes = defaultdict[Any, Process](Process)
    # A kernel and its launch share a stack id. Their correlation ids are 0.
    events = rows("event", "id", "stack_id", "category_id", "extdata")
    stack_of = {event: stack for event, stack, _, _ in events}
    kernel_names, devices = (
        dict(rows("info_kernel_symbol", "id", "display_name")),
        dict(rows("info_agent", "id", "product_name")),
    )
    dispatches = rows("kernel_dispatch", "pid", "kernel_id", "agent_id", "queue_id", "start", "end", "event_id")
    for pid, kernel, agent, queue, start, end, event in dispatches:
        processes[pid].add_work(
            str(kernel_names.get(kernel) or "(unnamed)"), agent, queue, (start, end), stack_of.get(event)
        )
        processes[pid].device_name = str(devices.get(agent) or "")

    regions = rows("region", "name_id", "pid", "tid", "start", "end", "event_id")
    copies = rows("memory_copy", "name_id", "pid", "src_agent_id", "dst_agent_id", "start", "end", "event_id")
    wanted = [row[0] for row in regions + copies] + [category for _, _, category, _ in events]
    strings, gpus = database.look_up(f"rocpd_string{suffix}", "string", wanted), {row[2] for row in dispatches}
    for name, pid, source, target, start, end, event in copies:
        device = target if target in gpus else source
        processes[pid].add_work(copy_name(strings.get(name, "")), device, "copies", (start, end), stack_of.get(event))
    messages = {event: _message(data) for event, _, kind, data in events if strings.get(kind, "").startswith("MARKER_")}
    for name, pid, thread, start, end, event in regions:
        if event in messages:
            processes[pid].add_range(messages[event] or strings.get(name, ""), thread, (start, end))
        elif strings.get(name, "").startswith("hip"):
            processes[pid].add_call(strings[name], thread, (start, end), stack_of.get(event))
    return [processes[pid] for pid in sorted(processes, key=lambda pid: str(pid).zfill(12))]


def copy_name(direction: str) -> str:
    """From `MEMORY_COPY_HOST_TO_DEVICE`."""
    source, _, target = direction.removeprefix("MEMORY_COPY_").partition("_TO_")
    return f"Memcpy {source[:1]}to{target[:1]}" if target else "Memcpy"


def _message(data: Any) -> str:
    try:
        return str(json.loads(data)["message"]).encode(errors="replace").decode()
    except (ValueError, TypeError, KeyError, RecursionError):
        return ""
