"""Nsight Systems' SQLite export. Its tables of the environment and the command line are never read."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from layerbook.model.notes import Code, Note
from layerbook.model.trace import Trace
from layerbook.model.units import counted
from layerbook.readers.native.database import Database
from layerbook.readers.native.process import Process, Profiler, traces_of

_PROFILER = Profiler(
    "nsys",
    "Nsight Systems",
    for_kernels="record with `nsys profile -t cuda,nvtx`",
    for_ranges="Mark layers with NVTX; for PyTorch, record with --pytorch=autograd-shapes-nvtx.",
)
_ACTIVITY = "CUPTI_ACTIVITY_KIND_"
_WORK_COLUMNS = ("globalPid", "deviceId", "streamId", "start", "end", "correlationId")
_RANGE_TYPES = (59, 60)  # push and pop; start and end
_THREAD_BITS = 24  # of a global id, below those of the process
# CUPTI's numbers, with the words that PyTorch gives them.
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}
_MEMORY = {0: "Pageable", 1: "Pinned", 2: "Device", 3: "Array", 4: "Managed"}

Processes = defaultdict[int, Process]


def recognise(database: Database) -> bool:
    return "StringIds" in database.tables


def traces(database: Database) -> list[Trace]:
    processes = Processes(Process)
    devices = _add_kernels(database, processes)
    _add_copies(database, processes)
    _add_graphs(database, processes)
    _add_host_side(database, processes)
    for pid, device in devices.items():
        processes[pid].device_name = _device_name(database, pid, device)
    # Launchers give rank n the device n, and start the ranks in order.
    order = sorted(processes, key=lambda pid: (str(devices.get(pid)).zfill(6), pid))
    return traces_of([processes[pid] for pid in order], _PROFILER)


def _pid(global_id: Any) -> int:
    """Correlation ids repeat between processes, so each process is joined by itself."""
    return global_id >> _THREAD_BITS if type(global_id) is int else 0


def _add_kernels(database: Database, processes: Processes) -> dict[int, Any]:
    """Gives each process's main device."""
    rows = list(database.rows(f"{_ACTIVITY}KERNEL", "demangledName", *_WORK_COLUMNS))
    names, used = database.look_up("StringIds", "value", (row[0] for row in rows)), Counter[tuple[int, Any]]()
    for name, owner, device, stream, start, end, correlation in rows:
        processes[_pid(owner)].add_work(names.get(name, "(unnamed)"), device, stream, (start, end), correlation)
        used[_pid(owner), device] += 1
    return dict(key for key, _ in reversed(used.most_common()))


def _add_copies(database: Database, processes: Processes) -> None:
    copies = database.rows(f"{_ACTIVITY}MEMCPY", "copyKind", "srcKind", "dstKind", *_WORK_COLUMNS)
    for direction, source, target, owner, device, stream, start, end, correlation in copies:
        ends = " -> ".join(_MEMORY.get(kind, "Unknown") for kind in (source, target))
        name = f"Memcpy {_DIRECTIONS.get(direction, 'Other')} ({ends})"
        processes[_pid(owner)].add_work(name, device, stream, (start, end), correlation)
    for owner, device, stream, start, end, correlation in database.rows(f"{_ACTIVITY}MEMSET", *_WORK_COLUMNS):
        processes[_pid(owner)].add_work("Memset (Device)", device, stream, (start, end), correlation)


def _add_graphs(database: Database, processes: Processes) -> None:
    """By default a graph's launch is one row, without its kernels. As one piece of work, it keeps the time right."""
    launches = Counter[int]()
    for graph, owner, device, stream, start, end, correlation in database.rows(
        f"{_ACTIVITY}GRAPH_TRACE", "graphId", *_WORK_COLUMNS
    ):
        processes[_pid(owner)].add_work(f"whole_graph_{graph}", device, stream, (start, end), correlation)
        launches[_pid(owner)] += 1
    for pid, count in launches.items():
        text = (
            f"The kernels within {counted(count, 'launch', 'launches')} of graphs were not traced, so each stands "
            "as one kernel, with the gaps inside it. Record with --cuda-graph-trace=node to see them."
        )
        processes[pid].notes.append(Note(Code.WHOLE_GRAPHS, text))


def _add_host_side(database: Database, processes: Processes) -> None:
    calls = list(database.rows(f"{_ACTIVITY}RUNTIME", "nameId", "globalTid", "start", "end", "correlationId"))
    marked = database.rows("NVTX_EVENTS", "textId", "text", "globalTid", "start", "end", "eventType")
    ranges = [row[:-1] for row in marked if row[-1] in _RANGE_TYPES]
    names = database.look_up("StringIds", "value", (row[0] for row in calls + ranges))
    for name, thread, start, end, correlation in calls:
        processes[_pid(thread)].add_call(names.get(name, "(unnamed)"), thread, (start, end), correlation)
    # A range that was open when the capture began or ended may have a time far outside it.
    latest = max((row[3] for row in calls if type(row[3]) is int), default=None)
    for name, text, thread, start, end in ranges:
        if not (latest and type(end) is int and end > 1000 * latest):
            processes[_pid(thread)].add_range(str(text or names.get(name, "")), thread, (start, end))


def _device_name(database: Database, pid: int, ordinal: Any) -> str | None:
    """Idle GPUs are listed too, and under other numbers than CUDA's."""
    names = {gpu: str(name) for gpu, name in database.rows("TARGET_INFO_GPU", "id", "name") if name}
    for owner, cuda_id, gpu in database.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId"):
        if (owner, cuda_id) == (pid % 2**_THREAD_BITS, ordinal) and gpu in names:
            return names[gpu]
    return next(iter(names.values())) if len(set(names.values())) == 1 else None
