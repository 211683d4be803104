"""The places in a program at which its host waits for the GPU, and why."""

from __future__ import annotations

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from layerbook.analysis.timing.blocking import BlockingCall, blocking_calls
from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import NONE
from layerbook.model.records import Direction, SourceLine
from layerbook.model.trace import RuntimeRole
from layerbook.model.units import significant

_READS_A_VALUE = ("aten::item", "aten::_local_scalar_dense", "aten::is_nonzero", "aten::equal")
_COPIES = ("aten::to", "aten::_to_copy", "aten::copy_", "aten::cpu")


class Blocking(Enum):
    """Why a call waits for the GPU."""

    READS_A_VALUE = auto()
    COPIES_TO_HOST = auto()
    COPIES_TO_DEVICE = auto()
    SIZES_BY_VALUES = auto()  # as `nonzero` does
    SYNCHRONISES = auto()


class Blocker(NamedTuple):
    """What the waits at one place in the program share."""

    name: str  # its operator, or else its runtime call
    sort: Blocking
    is_pinned: bool
    source: SourceLine | None

    def __str__(self) -> str:
        return self.name + (f" in {self.source.function} ({self.source.place})" if self.source else "")


class Blockers(NamedTuple):
    main: Blocker
    further: list[Blocker]  # that hold a tenth of the waiting or more
    often: str  # in a step: `once`, or `12 times`
    per_step: float
    reads_per_step: float  # of those waits, the ones for a result that the host goes on with
    waited_us: float


def blockers_of(timing: Timing) -> Blockers | None:
    if not (waits := blocking_calls(timing.graph)):
        return None
    waited_ns: Counter[Blocker] = Counter()
    blockers = [_blocker(timing, wait) for wait in waits]
    for blocker, wait in zip(blockers, waits, strict=True):
        waited_ns[blocker] += wait.waited_ns
    (main, _), *others = waited_ns.most_common()
    further = [blocker for blocker, time in others if time > 0.1 * waited_ns.total() and str(blocker) != str(main)]
    count = timing.per_step(len(waits))
    often = {1.0: "once", 2.0: "twice"}.get(count) or f"{significant(round(count) if count > 3 else count)} times"
    reads = sum(one.sort not in (Blocking.COPIES_TO_DEVICE, Blocking.SYNCHRONISES) for one in blockers)
    return Blockers(main, further, often, count, timing.per_step(reads), timing.per_step(waited_ns.total()) / 1000)


def _blocker(timing: Timing, wait: BlockingCall) -> Blocker:
    trace, runtime = timing.trace, timing.trace.runtime
    call, route = int(runtime.call[wait.call]), trace.work.route[wait.work]
    operator = trace.calls.label[call].type if call != NONE else None
    # Any other of PyTorch's operators that copies to the host does so for itself, as `nonzero` does for its size.
    reads_for_itself = (operator or "").startswith("aten::") and route and route.direction == Direction.TO_HOST
    copies = operator in _COPIES or (runtime.role[wait.call] == RuntimeRole.BLOCKING_COPY and not reads_for_itself)
    if operator in _READS_A_VALUE:
        sort = Blocking.READS_A_VALUE
    elif copies and route:
        sort = Blocking.COPIES_TO_HOST if route.direction == Direction.TO_HOST else Blocking.COPIES_TO_DEVICE
    else:
        sort = Blocking.SIZES_BY_VALUES if operator else Blocking.SYNCHRONISES
    source = timing.source_at(int(runtime.thread[wait.call]), wait.since)
    return Blocker(operator or runtime.name[wait.call], sort, bool(route and route.is_pinned), source)
