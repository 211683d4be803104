"""What each collective sent. Newer versions say so on its kernel; older ones only on a span around its launch."""

from __future__ import annotations

import math
import re

import numpy as np

from layerbook.model.arrays import NONE, Ints, Mask, distinct_rows, through
from layerbook.model.codes import Coded
from layerbook.model.collectives import ONE_WAY, collective_named, purpose_named
from layerbook.model.precision import element_bytes
from layerbook.model.records import Group, Message
from layerbook.model.tables import UNKNOWN
from layerbook.model.trace import Collectives, Trace
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.pytorch.header import GROUP_NAME
from layerbook.readers.events.pytorch.host import arguments_in
from layerbook.readers.events.pytorch.vocabulary import is_operator
from layerbook.readers.operators.collectives import find_collectives
from layerbook.readers.operators.formulas import Inputs

# Gloo does a reduce-scatter as an all-reduce.
_CALLS_BEHIND_SPAN = {"send": ("send",), "recv": ("recv",), "all-reduce": ("all-reduce", "reduce-scatter")}


def collectives_of(events: Events, trace: Trace, work_rows: Ints, annotation_rows: Ints) -> Collectives:
    """The rows are the events of the trace's work and of its annotations."""
    found, annotation = find_collectives(trace)
    says_itself = found.work != NONE
    kernel_rows = through(work_rows, found.work)
    says_itself[says_itself] = _named(events, kernel_rows[says_itself]).where(bool)
    rows = np.where(says_itself | (annotation == NONE), kernel_rows, through(annotation_rows, annotation))
    # Most recur in every step, and are read once.
    firsts, codes = distinct_rows(events.kind[rows], events.detail[rows])
    distinct = Coded(rows[firsts].tolist(), codes)
    messages = distinct.map(lambda row: _message(events, row)).tolist()
    if len(on_host := np.flatnonzero(found.span != NONE)):
        calls = _Calls(events)
        for place in on_host.tolist():
            messages[place] = calls.completed(messages[place], int(rows[place]))
    found.message = Coded.of(messages)
    sequence = distinct.numbers(lambda row: _count(events, row, "Seq"))
    found.sequence = np.nan_to_num(sequence, nan=UNKNOWN).astype(np.int64)
    return _with_batches_opened(found, ~says_itself, events, trace)


def _named(events: Events, rows: Ints) -> Coded[str]:
    return events.coded_by_args(rows, lambda row: events.text(row, "Collective name"))


class _Calls:
    """The operators that set gloo's spans off. They know what a span does not say."""

    def __init__(self, events: Events) -> None:
        self._events = events
        rows = events.spans(lambda kind: is_operator(kind) and kind.name.startswith("c10d::"))
        names = events.coded(rows, lambda kind: collective_named(kind.name))
        self._rows_by_span = {span: rows[names.where(calls.__contains__)] for span, calls in _CALLS_BEHIND_SPAN.items()}
        self._starts_by_span = {span: events.start[own] for span, own in self._rows_by_span.items()}

    def completed(self, message: Message, row: int) -> Message:
        events, starts = self._events, self._starts_by_span.get(message.name, np.zeros(0, np.int64))
        if not (count := np.searchsorted(starts, events.start[row], "right")):
            return message
        call = int(self._rows_by_span[message.name][count - 1])
        if message.name not in ONE_WAY:
            return message._replace(name=collective_named(events.of(call).name))
        # After the tensors and the group comes the peer, by its place in that group. Without one, that is the tag.
        values = [] if "any_source" in events.of(call).name else arguments_in(events.args(call)).values
        peer = str(values[2]) if len(values) > 2 else ""
        return message._replace(peer=int(peer)) if re.fullmatch(r"[0-9]{1,9}", peer) else message


def _with_batches_opened(found: Collectives, is_silent: Mask, events: Events, trace: Trace) -> Collectives:
    """`batch_isend_irecv` notes each of its messages, and then launches one kernel, which says nothing of them."""
    launch = through(trace.work.launch, found.work)
    if not (is_silent & (launch != NONE)).any():
        return found
    notes = events.spans(lambda kind: kind.name == "record_param_comms")
    notes = notes[_named(events, notes).where(ONE_WAY.__contains__)]
    launched = np.flatnonzero(launch != NONE)
    launched = launched[np.argsort(trace.runtime.start[launch[launched]], kind="stable")]
    following = np.searchsorted(trace.runtime.start[launch[launched]], events.start[notes])
    batch = through(launched, np.where(following < len(launched), following, NONE))
    is_kept = through(is_silent, batch, False)
    opened = found.take(batch[is_kept])
    opened.message = Coded.of(_message(events, row) for row in notes[is_kept].tolist())
    joined = found.only(~np.isin(np.arange(len(found)), batch[is_kept])) + opened
    return joined.take(np.argsort(joined.work, kind="stable")) if len(opened) else found


def groups_named_by(events: Events, work_rows: Ints) -> list[Group]:
    """Kernels list the members of their group too, but cut a long list short."""

    def group(row: int) -> Group | None:
        name, ranks = events.text(row, "Process Group Name"), events.text(row, "Process Group Ranks")
        is_whole = GROUP_NAME.fullmatch(name) and re.fullmatch(r"\[\d{1,9}(?:, \d{1,9})*\]", ranks)
        purpose = purpose_named(events.text(row, "Process Group Description"))
        return Group(name, tuple(map(int, ranks.strip("[]").split(", "))), purpose) if is_whole else None

    return list(filter(None, events.coded_by_args(work_rows, group).values))


def _message(events: Events, row: int) -> Message:
    name = collective_named(events.text(row, "Collective name") or events.of(row).name)
    in_elements, dtype = _count(events, row, "In msg nelems", "In msg size"), events.text(row, "dtype")
    inputs = Inputs.of(arguments_in(events.args(row)))
    if in_elements is None and any(inputs.dims) and inputs.types:
        in_elements, dtype = math.prod(inputs.dims[0]), inputs.types[0]
    size = element_bytes(dtype)

    def in_bytes(elements: int | None) -> int | None:
        return elements * size if size and elements is not None and elements < 2**53 else None

    group = events.text(row, "Process Group Name")
    return Message(
        name=name,
        in_bytes=in_bytes(in_elements),
        out_bytes=in_bytes(_count(events, row, "Out msg nelems", "Out msg size")),
        group=group if GROUP_NAME.fullmatch(group) else None,
        group_size=_count(events, row, "Group size"),
        peer=_count(events, row, "Src Rank", "Dst Rank"),
    )


def _count(events: Events, row: int, *keys: str) -> int | None:
    """From the first of these arguments that holds one."""
    numbers = (events.number(row, key) for key in keys)
    return next((int(number) for number in numbers if 0 <= number < 2**53), None)
