"""TensorFlow 1 timelines. Threads there are drawing lanes, and each kernel is listed twice."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import numpy as np

from layerbook.model.facts import facts_from
from layerbook.model.precision import precision_of
from layerbook.model.run import Ints, Note, Operator
from layerbook.model.shapes import write_shapes
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.events.core.timeline import Calls, Label, Mark, Timeline, Work, latest_call_named

ARGUMENTS = ("op", "kernel", "snapshot")


def recognise(events: Events) -> bool:
    return any(kind.category == "Op" and kind.process.endswith("Compute") for kind in events.kinds)


def _on_device(kind: Kind) -> bool:
    return "/stream:" in kind.process.lower() or "/memcpy" in kind.process.lower()


def phase_of(node: str, operator: str) -> str:
    if re.match(r"(Resource)?(Sparse)?Apply", operator):
        return "optimiser"
    return "backward" if re.search(r"(^|/)gradient(s|_tape)(_\d+)?/", node) else "forward"


def timeline(events: Events) -> Timeline:
    rows = events.spans(lambda kind: kind.category == "Op" and not _on_device(kind))
    calls = Calls.of(events, rows, _host_labels(events, rows))
    operators = _operators(calls)
    tensors = _tensors(events)
    labels = calls.labels
    calls.describe = lambda call: tensors.get(labels[call].name, {})
    marks = _marks(events)
    work = _work(events, calls, marks)
    notes = [Note("A timeline has no FLOPs, and names kernels only by their operator.", "limit")]
    if not tensors:
        notes.append(Note("It has no shapes. Export with generate_chrome_trace_format(show_memory=True).", "limit"))
    facts = facts_from("recorded", framework="TensorFlow", device="GPU" if work else "CPU")
    return Timeline("tensorflow1", "TensorFlow 1 timeline", calls, operators, marks, work, True, facts, notes=notes)


def _label(events: Events, row: int) -> Label:
    kind = events.of(row)
    node = events.text(row, "name") or kind.name
    return Label(node, kind.name, phase=phase_of(node, kind.name))


def _host_labels(events: Events, rows: Ints) -> list[Label]:
    """Merged runs can number their devices differently, so a node is on the CPU where most of its spans say so."""
    labels = [_label(events, row) for row in rows.tolist()]
    votes: Counter[Label] = Counter()
    for label, row in zip(labels, rows.tolist(), strict=True):
        votes[label] += 1 if "cpu:" in events.of(row).process.lower() else -1
    return [label._replace(on_host=votes[label] > 0) for label in labels]


def _operators(calls: Calls) -> list[Operator]:
    times: Counter[str] = Counter()
    for label, duration in zip(calls.labels, (calls.end - calls.start).tolist(), strict=True):
        times[label.type or ""] += duration
    counts = Counter(label.type or "" for label in calls.labels)
    return [Operator(name, time / 1000, time / 1000, counts[name]) for name, time in times.most_common()]


def _marks(events: Events) -> list[Mark]:
    """Each run opens with one `_SOURCE` node on each device, so a run ends where a device's comes again."""
    sources = [
        row for row in events.spans(lambda kind: kind.name == "NoOp").tolist() if events.text(row, "name") == "_SOURCE"
    ]
    starts: list[int] = []
    seen: set[str] = set()
    for row in sources:
        if not starts or events.of(row).process in seen:
            starts.append(int(events.start[row]))
            seen.clear()
        seen.add(events.of(row).process)
    spans = events.spans(lambda kind: kind.category == "Op")
    if not len(spans):
        return []
    begins = np.array([events.start[spans[0]], *starts[1:]])
    ends = begins.copy()
    np.maximum.at(ends, np.searchsorted(begins, events.start[spans], "right") - 1, events.end[spans])
    return [Mark(str(n), int(begin), int(end)) for n, (begin, end) in enumerate(zip(begins, ends, strict=True), 1)]


def _work(events: Events, calls: Calls, marks: list[Mark]) -> Work | None:
    def rows_in(part: str) -> Ints:
        return events.spans(lambda kind: kind.category == "Op" and part in kind.process.lower())

    # `stream:all` and `memcpy` hold everything once; the numbered streams repeat them.
    kernels, copies = rows_in("/stream:all"), rows_in("/memcpy")
    kernels = kernels if len(kernels) else rows_in("/stream:")
    copied = set(zip(events.start[copies].tolist(), events.end[copies].tolist(), events.names(copies), strict=True))
    listed = zip(events.start[kernels].tolist(), events.end[kernels].tolist(), events.names(kernels), strict=True)
    kernels = kernels[np.array([span not in copied for span in listed], dtype=bool)]
    rows = np.append(kernels, copies)
    if not len(kernels):
        return None
    is_copy = (place >= len(kernels) or name.startswith("MEM") for place, name in enumerate(events.names(rows)))
    work = Work.of(events, rows, is_copy)
    work.device = [re.sub(r"(?i)/(stream|memcpy).*", "", device) for device in work.device]
    work.names = [events.text(row, "kernel") or name for row, name in zip(rows.tolist(), work.names, strict=True)]
    nodes = [events.text(row, "name") for row in rows.tolist()]
    work.call = latest_call_named(calls, nodes, work.start)
    # Work whose node has no host span in its own run still knows its node.
    begins = np.array([mark.start for mark in marks])
    run_start = begins[np.searchsorted(begins, work.start, "right") - 1]
    lost = np.flatnonzero(np.append(calls.start, -1)[work.call] < run_start).tolist()
    firsts = {(run_start[place], nodes[place]): place for place in reversed(lost)}
    added = calls.extend([_label(events, rows[place]) for place in firsts.values()], work.start[list(firsts.values())])
    by_key = dict(zip(firsts, added, strict=True))
    work.call[lost] = [by_key[run_start[place], nodes[place]] for place in lost]
    return work


def _tensors(events: Events) -> dict[str, dict[str, Any]]:
    """Each node's first output, from the text protobuf in its snapshot."""
    tensors = {}
    for row in np.flatnonzero(events.where(lambda kind: kind.phase == "O" and ":" not in kind.name)).tolist():
        snapshot = events.args(row).get("snapshot")
        text = str(snapshot.get("tensor_description", "")) if isinstance(snapshot, dict) else ""
        dims = [int(size) for size in re.findall(r"\bsize: (\d{1,15})", text)]
        size, dtype = re.search(r"requested_bytes: (\d{1,18})", text), re.search(r"dtype: (\w+)", text)
        tensors[events.of(row).name] = {
            "output_shape": write_shapes([dims] if dims else []),
            "output_bytes": int(size[1]) if size else None,
            "precision": precision_of(dtype[1]) if dtype else None,
        }
    return tensors
