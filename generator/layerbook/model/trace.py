"""What happened while a profiler ran: tables of columns, in no producer's terms, and with nothing private.

Times are whole nanoseconds on the recording's own clock. Threads, devices and streams are numbers that mean nothing
outside their trace. A column that refers to another table holds row numbers, and NONE for no row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Floats, Ints, Mask, sums_by_group, through
from layerbook.model.batch import Batch
from layerbook.model.codes import Coded
from layerbook.model.facts import Facts
from layerbook.model.families import family_of_name, family_of_type
from layerbook.model.intervals import Intervals
from layerbook.model.kernel_names import kernel_family
from layerbook.model.notes import Note
from layerbook.model.run import ColumnOrigin, Operator

UNKNOWN = -1  # in a column of amounts
LONG_QUEUE_NS = 1_000_000  # work that stands ready for so long waits for other work, which the trace may lack


def _no_numbers() -> Ints:
    return np.zeros(0, np.int64)


def _no_values() -> Coded[Any]:
    return Coded.of([])


class Label(NamedTuple):
    """What stays the same about a layer from step to step."""

    name: str
    type: str | None
    module: str | None = None
    phase: str | None = None
    family: str | None = None  # only where the type does not give it
    on_host: bool = False  # it computes on the CPU, even in a run that uses a GPU

    @property
    def work_family(self) -> str:
        return self.family or (family_of_type(self.type) if self.type else family_of_name(self.name))


class Signature(NamedTuple):
    """What one call worked on. Each field is the column of that name."""

    input_shape: str | None = None
    output_shape: str | None = None
    precision: str | None = None
    backend: str | None = None
    flops: float | None = None
    tensor_bytes: float | None = None
    output_bytes: float | None = None
    in_use_bytes: float | None = None  # from producers that state it for each call, and list no allocations


class Scope(NamedTuple):
    """The modules and annotations around a launch."""

    module: str
    phase: str | None


class SourceLine(NamedTuple):
    file: str  # its name, never a path
    line: int
    function: str

    @property
    def place(self) -> str:
        """PyTorch records the line at which the function begins."""
        return f"{self.file}:{self.line}"


class Mark(NamedTuple):
    """The span of one step on the host."""

    label: str
    start: int
    end: int
    thread: int = NONE
    batch: Batch | None = None  # only for the steps of a language model's server


@dataclass(eq=False)
class Calls:
    """Each time that a layer ran on the host."""

    label: Coded[Label]
    signature: Coded[Signature]
    thread: Ints  # NONE where only the device's side of the trace shows the call
    start: Ints
    end: Ints
    host_ns: Ints  # less than its span where that holds other calls; UNKNOWN where it has no span
    issued: Ints  # when the program asked for it: its start, unless a runtime queued it for another thread

    def __len__(self) -> int:
        return len(self.start)

    @property
    def has_backward(self) -> bool:
        return any(label.phase == "backward" for label in self.label.values)

    @property
    def is_collective(self) -> Mask:
        return self.label.where(lambda label: label.work_family == "communication")

    @property
    def is_queued(self) -> Mask:
        """A runtime queued it for another thread."""
        return self.issued < self.start

    def with_unseen(self, labels: Coded[Label], moments: Ints, signatures: Coded[Signature] | None = None) -> Calls:
        """These, and after them calls that only the device's side of the trace shows."""
        count = len(moments)
        return Calls(
            label=self.label + labels,
            signature=self.signature + (signatures or Coded.filled(Signature(), count)),
            thread=np.append(self.thread, np.full(count, NONE)),
            start=np.append(self.start, moments),
            end=np.append(self.end, moments),
            host_ns=np.append(self.host_ns, np.full(count, UNKNOWN)),
            issued=np.append(self.issued, moments),
        )


class RuntimeRole(StrEnum):
    LAUNCH = "launch"  # queues a kernel, copy or memset
    GRAPH_LAUNCH = "graph launch"
    BLOCKING_COPY = "blocking copy"  # queues a copy, and may not return until it is done
    DEVICE_SYNC = "device sync"
    STREAM_SYNC = "stream sync"
    EVENT_SYNC = "event sync"
    STREAM_WAIT = "stream wait"  # makes one stream wait for another; the host goes on
    OTHER = "other"  # kept only outside operators, where nothing else would account for its time

    @property
    def blocks(self) -> bool:
        return self in (self.BLOCKING_COPY, self.DEVICE_SYNC, self.STREAM_SYNC, self.EVENT_SYNC)


@dataclass(eq=False)
class RuntimeCalls:
    """The host's calls of a device's runtime, by start."""

    name: Coded[str] = field(default_factory=_no_values)
    role: Coded[RuntimeRole] = field(default_factory=_no_values)
    thread: Ints = field(default_factory=_no_numbers)
    start: Ints = field(default_factory=_no_numbers)
    end: Ints = field(default_factory=_no_numbers)
    call: Ints = field(default_factory=_no_numbers)  # the call that it was made in

    def __len__(self) -> int:
        return len(self.start)


@dataclass(eq=False)
class Work:
    """Kernels, copies and memsets on a device, each exactly once."""

    name: Coded[str] = field(default_factory=_no_values)
    is_copy: Mask = field(default_factory=lambda: np.zeros(0, bool))
    device: Ints = field(default_factory=_no_numbers)
    stream: Ints = field(default_factory=_no_numbers)  # no two devices share a number
    start: Ints = field(default_factory=_no_numbers)
    end: Ints = field(default_factory=_no_numbers)
    launch: Ints = field(default_factory=_no_numbers)  # the runtime call that queued it
    call: Ints = field(default_factory=_no_numbers)
    scope: Coded[Scope | None] = field(default_factory=_no_values)  # for work that no call launched
    occupancy_pct: Coded[float | None] = field(default_factory=_no_values)

    def __len__(self) -> int:
        return len(self.start)


class SpanRole(StrEnum):
    LOADING = "loading"
    COMPILING = "compiling"
    COMMUNICATING = "communicating"  # a collective that runs on the host, as gloo's do
    DISPATCH = "dispatch"  # an operator that only wraps calls, such as a node of autograd

    @property
    def is_apart_from_model(self) -> bool:
        return self in (self.LOADING, self.COMPILING)


@dataclass(eq=False)
class Spans:
    """What the host did between and around its calls. They may overlap."""

    role: Coded[SpanRole] = field(default_factory=_no_values)
    thread: Ints = field(default_factory=_no_numbers)
    start: Ints = field(default_factory=_no_numbers)
    end: Ints = field(default_factory=_no_numbers)

    def __len__(self) -> int:
        return len(self.start)

    def during(self, has_role: Callable[[SpanRole], bool]) -> Intervals:
        """When any thread was in such a span."""
        chosen = self.role.where(has_role)
        return Intervals.union(self.start[chosen], self.end[chosen])


class Compilation(NamedTuple):
    """One time that a compiler took on a piece of the program."""

    start: int
    is_recompile: bool
    broken_frame: int | None  # where the graph broke: a number that is the same each time that code is compiled


@dataclass(eq=False)
class Frames:
    """For each stretch of each thread, its innermost Python frame outside the framework. By thread and start."""

    source: Coded[SourceLine] = field(default_factory=_no_values)
    thread: Ints = field(default_factory=_no_numbers)
    start: Ints = field(default_factory=_no_numbers)
    end: Ints = field(default_factory=_no_numbers)

    def __len__(self) -> int:
        return len(self.start)


class Message(NamedTuple):
    """What a collective sent, and among whom."""

    name: str  # such as all-reduce
    in_bytes: int | None = None
    out_bytes: int | None = None
    group: str | None = None
    group_size: int | None = None
    peer: int | None = None  # of a send or receive


@dataclass(eq=False)
class Collectives:
    """Each is either work on a device or a span on the host."""

    message: Coded[Message] = field(default_factory=_no_values)
    work: Ints = field(default_factory=_no_numbers)
    span: Ints = field(default_factory=_no_numbers)
    sequence: Ints = field(default_factory=_no_numbers)  # its number within its group, or UNKNOWN

    def __len__(self) -> int:
        return len(self.work)


@dataclass(eq=False)
class Allocations:
    """Memory taken and given back, in order: on the device where any was taken there, else on the host."""

    moment: Ints = field(default_factory=_no_numbers)
    change_bytes: Ints = field(default_factory=_no_numbers)  # negative where it is given back
    in_use_bytes: Ints = field(default_factory=_no_numbers)  # afterwards, or UNKNOWN
    reserved_bytes: Ints = field(default_factory=_no_numbers)
    call: Ints = field(default_factory=_no_numbers)
    frees: Ints = field(default_factory=_no_numbers)  # the allocation that this one gives back

    def __len__(self) -> int:
        return len(self.moment)


@dataclass(eq=False)
class Trace:
    """One process's recording."""

    format: str
    producer: str
    calls: Calls
    operators: list[Operator]  # with those nested in calls, which the trace keeps only as these sums
    marks: list[Mark] = field(default_factory=list)
    work: Work = field(default_factory=Work)
    runtime: RuntimeCalls = field(default_factory=RuntimeCalls)
    spans: Spans = field(default_factory=Spans)
    frames: Frames = field(default_factory=Frames)
    compilations: list[Compilation] = field(default_factory=list)
    collectives: Collectives = field(default_factory=Collectives)
    allocations: Allocations = field(default_factory=Allocations)
    peak_memory_bytes: float | None = None
    loader_has_workers: bool | None = None  # None where the trace does not say
    world_size: int | None = None  # of its job; its own rank is a fact
    cold_start: bool = False  # the producer records from the very first step, which sets things up
    cut_short: bool = False
    facts: Facts = field(default_factory=dict)
    origins: dict[str, ColumnOrigin] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    @property
    def has_kernels(self) -> bool:
        """Copies alone do not make a run on a device."""
        return not self.work.is_copy.all()

    @cached_property
    def host_us(self) -> Floats:
        """Of each call; NaN where it has no span on the host."""
        return np.where(self.calls.host_ns == UNKNOWN, np.nan, self.calls.host_ns / 1000)

    @cached_property
    def device_us(self) -> Floats:
        """Of the work that each call launched."""
        return sums_by_group(self.work.call, (self.work.end - self.work.start) / 1000, len(self.calls))

    @cached_property
    def call_us(self) -> Floats:
        """What each call adds to its layer: its time on the device, unless it computes on the host."""
        if not self.has_kernels:
            return self.host_us
        return np.where(self.calls.label.where(lambda label: label.on_host), self.host_us, self.device_us)

    @cached_property
    def on_busiest_device(self) -> Mask:
        """Where several devices worked, a step's busy and idle time are those of this one."""
        devices, device = np.unique(self.work.device, return_inverse=True)
        busiest: Mask = device == np.bincount(device, self.work.end - self.work.start, max(1, len(devices))).argmax()
        return busiest

    @cached_property
    def in_compiler(self) -> Mask:
        """The calls that a compiler made, as it traced or tuned the model. They are no layers of it."""
        inside = self.spans.during(lambda role: role == SpanRole.COMPILING).holds(self.calls.start)
        return inside if not inside.all() else ~inside

    @cached_property
    def communicates(self) -> Mask:
        """The work that is a collective."""
        return self.work.name.where(lambda name: kernel_family(name) == "communication")

    @property
    def is_served(self) -> bool:
        """Its steps are those of a language model's server."""
        return any(mark.batch for mark in self.marks)

    @property
    def in_graph(self) -> Mask:
        """The work that a graph replays."""
        replays = self.runtime.role.where(lambda role: role == RuntimeRole.GRAPH_LAUNCH)
        return np.isin(self.work.launch, np.flatnonzero(replays))

    @property
    def launch_times(self) -> Ints:
        """When each piece of work was launched; its own start where that was not recorded."""
        launch = self.work.launch
        return np.where(launch != NONE, through(self.runtime.start, launch), self.work.start)

    @cached_property
    def held_back(self) -> int | None:
        """A server's first work on its main stream, where that waited long for a step from before the recording."""
        work = self.work
        if not self.is_served or not self.has_kernels or self.backlog.any():
            return None
        streams, stream = np.unique(work.stream, return_inverse=True)
        on_main = np.flatnonzero(stream == sums_by_group(stream, work.end - work.start, len(streams)).argmax())
        first = int(on_main[work.start[on_main].argmin()])
        return first if work.start[first] - self.launch_times[first] >= LONG_QUEUE_NS else None

    @property
    def backlog(self) -> Mask:
        """The work that was launched before the recording began: it precedes all work whose launch is known."""
        known: Mask = self.work.launch != NONE
        if not known.any():
            return known
        earlier: Mask = ~known & (self.work.start < self.work.start[known].min())
        return earlier
