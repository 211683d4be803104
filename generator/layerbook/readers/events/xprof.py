"""XProf's `trace.json.gz`, from TensorFlow 2 and JAX. Most of its rows repeat the time of others."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from layerbook.model.facts import facts_from
from layerbook.model.families import family_of_type
from layerbook.model.kernel_names import kernel_family
from layerbook.model.run import Ints, Note
from layerbook.readers.events.core.nesting import Forest, nest, operator_table, through
from layerbook.readers.events.core.table import Events, Kind
from layerbook.readers.events.core.timeline import Calls, Label, Mark, Timeline, Work, launches_of, marks_of
from layerbook.readers.events.tensorflow1 import phase_of

ARGUMENTS = (
    "long_name", "hlo_op", "hlo_module", "tf_op", "step_num", "memcpy_details", "memset_details", "model_flops",
    "bytes_accessed",
)  # fmt: skip

_CONTROL_FLOW = re.compile(r"(while|call|conditional)([._]\d+)*|(Stateful)?PartitionedCall|(Stateless)?(While|If)")


def recognise(events: Events) -> bool:
    return any(re.search(r"/host:CPU|/device:[GT]PU:\d", process) for process in events.processes)


def _on_host(kind: Kind) -> bool:
    return "/device:" not in kind.process


def _on_tpu(kind: Kind) -> bool:
    return "/device:TPU" in kind.process and kind.thread.startswith("XLA Ops")


def timeline(events: Events) -> Timeline:
    host = events.spans(_on_host)
    launches = host[events.correlation[host] >= 0]
    others = host[(events.correlation[host] < 0) & (events.detail[host] > 0)].tolist()
    tpu = events.spans(_on_tpu)
    operators = np.array([row for row in others if _is_operator(events, row)], dtype=np.int64)
    forest = nest(events, np.append(operators, tpu))
    names = events.names(forest.rows)
    opened = np.array([bool(_CONTROL_FLOW.fullmatch(name)) for name in names], dtype=bool) & forest.has_children
    owner = forest.outermost_of(~opened)
    layers = np.flatnonzero(owner == np.arange(len(forest)))
    rows = forest.rows[layers]
    calls = Calls.of(events, rows, (_label(events, row) for row in rows.tolist()))
    calls.describe = lambda call: _counts(events, rows[call])
    work = _work(events, calls, launches, forest, np.where(owner >= 0, np.searchsorted(layers, owner), -1))
    step_rows = np.array([row for row in others if events.text(row, "step_num")], dtype=np.int64)
    marks = _stretched(marks_of(events, step_rows, (events.text(row, "step_num") for row in step_rows)), calls)
    notes = [Note("It has no shapes or memory, and XLA's layers are fusions, not layers of the source.", "limit")]
    if not marks:
        notes.append(Note("No steps are marked. Wrap each in StepTraceAnnotation(name, step_num=n).", "limit"))
    is_tensorflow = any(":" in events.text(row, "long_name") for row in operators[:100].tolist())
    is_jax = any(kind.name.startswith(("PjitFunction", "jit_", "PjRt")) for kind in events.kinds)
    facts = facts_from("recorded", device="TPU" if len(tpu) else "GPU" if work else "CPU")
    facts |= facts_from("inferred", framework="TensorFlow" if is_tensorflow else "JAX" if is_jax else None)
    return Timeline("xprof", "XProf", calls, operator_table(forest, names), marks, work, facts=facts, notes=notes)


def _is_operator(events: Events, row: int) -> bool:
    name = events.of(row).name
    if name.startswith(("Iterator", "Eager")):
        return False
    return name == events.text(row, "hlo_op") or events.text(row, "long_name").endswith(f":{name}")


def _label(events: Events, row: int) -> Label:
    """A TensorFlow node where the event names one, else an XLA instruction."""
    kind = events.of(row)
    node, _, operator = (events.text(row, "tf_op") or events.text(row, "long_name")).rpartition(":")
    instruction = events.text(row, "hlo_op") or (kind.name if _on_tpu(kind) else "")
    if instruction or not (node and operator):
        name = instruction or kind.name
        scope = node if node != "XlaModule" and instruction else ""
        module = "/".join(filter(None, [events.text(row, "hlo_module"), scope]))
        operator = re.sub(r"[._]\d+", "", name)
        family = family_of_type(operator)
        if family == "other" and not _on_host(kind):
            family = kernel_family(kind.name)
        return Label(name, operator, module or None, family=family, on_host=_on_host(kind))
    return Label(node, operator, phase=phase_of(node, operator))


def _counts(events: Events, row: int) -> dict[str, Any]:
    return {"flops": events.number(row, "model_flops"), "tensor_bytes": events.number(row, "bytes_accessed")}


def _work(events: Events, calls: Calls, launches: Ints, forest: Forest, call_of: Ints) -> Work | None:
    rows = events.spans(lambda kind: "/device:GPU" in kind.process and kind.thread.startswith("Stream"))
    if not len(rows):
        return None
    work = Work.of(
        events, rows, (events.args(row).keys() & {"memcpy_details", "memset_details"} != set() for row in rows)
    )
    launch = launches_of(events, rows, launches)
    known = launch >= 0
    work.launch[known] = events.start[launch[known]]
    work.call[known] = through(call_of, forest.around(events.tracks(launch[known]), work.launch[known]))
    # XLA's instructions have no host span. The kernels that one launches in a row make one call.
    labels: list[Label] = []
    firsts: list[int] = []
    latest: dict[str, tuple[Label, int, set[str]]] = {}
    for place in np.flatnonzero(work.call < 0).tolist():
        row, name = rows[place], work.names[place]
        if events.text(row, "hlo_op") or events.text(row, "tf_op").strip(":"):
            label, before = _label(events, row), latest.get(work.device[place])
            if not before or before[0][:3] != label[:3] or name in before[2]:
                before = latest[work.device[place]] = (label, len(calls.labels) + len(labels), set())
                labels.append(label)
                firsts.append(place)
            before[2].add(name)
            work.call[place] = before[1]
    calls.extend(labels, work.launch[firsts])
    return work


def _stretched(marks: list[Mark], calls: Calls) -> list[Mark]:
    """Dispatch is asynchronous: a step's operators may run after its mark has closed, until the next one opens."""
    if not marks:
        return marks
    ends = np.array([mark.end for mark in marks])
    step = np.searchsorted([mark.start for mark in marks], calls.start, "right") - 1
    np.maximum.at(ends, step[step >= 0], calls.end[step >= 0])
    return [Mark(mark.label, mark.start, int(end)) for mark, end in zip(marks, ends, strict=True)]
