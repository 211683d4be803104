"""Names each task and each slice of the host's, once for all the critical paths through a graph and its edits."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from layerbook.analysis.graph.critical_path import Activity, CriticalPath
from layerbook.analysis.graph.graph import Graph
from layerbook.analysis.graph.own_time import call_by_slice
from layerbook.model.arrays import NONE, Floats, Ints, compact, ranges
from layerbook.model.codes import Coded
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.parts import Part

_DISPATCH = "Dispatch around operators"
_ON_HELPERS = "Collectives on the host"


class _Named:
    """Rows that each have a name and a part."""

    def __init__(self, names: list[str], name: Ints, part: Ints) -> None:
        self._names, self._pair_count = names, len(names) * len(Part)
        self._pair = (name * len(Part) + part).astype(np.min_scalar_type(self._pair_count))

    def add_to(self, times_ns: dict[Activity, float], parts: Iterable[tuple[slice, Floats]]) -> None:
        """Each of the `parts` has some rows, and their times."""
        summed_ns = np.zeros(self._pair_count)
        for rows, own_ns in parts:
            np.add.at(summed_ns, self._pair[rows], own_ns)
        for pair in np.flatnonzero(summed_ns).tolist():
            name, part = divmod(pair, len(Part))
            activity = Activity(self._names[name], Part(part))
            times_ns[activity] = times_ns.get(activity, 0) + float(summed_ns[pair])


class Activities:
    def __init__(self, graph: Graph, *, by_operator: bool) -> None:
        """The host's time goes by operator or, which is quicker, only by its part."""
        self._tasks = _named_tasks(graph)
        self._slices = _slices_by_operator(graph) if by_operator else _slices_by_part(graph)

    def ns_on(self, path: CriticalPath) -> dict[Activity, float]:
        """The longest first."""
        times_ns = dict(path.between_ns)
        self._tasks.add_to(times_ns, [(slice(None), path.task_ns)])
        self._slices.add_to(times_ns, path.on_host)
        # Less than a nanosecond is the rounding of floats.
        kept = [(one, float(time_ns)) for one, time_ns in times_ns.items() if time_ns >= 1]
        return dict(sorted(kept, key=lambda entry: -entry[1]))


def _named_tasks(graph: Graph) -> _Named:
    work, tasks = graph.timeline.trace.work, graph.tasks
    other_count = len(tasks) - len(work)  # of which the bounds of steps take no time
    names = work.name.map(short_kernel_name) + Coded.filled(_ON_HELPERS, other_count)
    part = np.select([tasks.is_collective[: len(work)], work.is_copy], [Part.COMMUNICATION, Part.COPIES], Part.COMPUTE)
    return _Named(names.values, names.codes, np.append(part, np.full(other_count, Part.COMMUNICATION)))


def _slices_by_part(graph: Graph) -> _Named:
    timeline = graph.timeline
    return _Named(list(map(timeline.trace.label_of, Part)), timeline.host.astype(np.int16), timeline.host)


def _slices_by_operator(graph: Graph) -> _Named:
    """A slice goes by the operator that ran in it, else by a runtime call, and else by its part."""
    timeline, trace = graph.timeline, graph.timeline.trace
    calls, runtime = trace.calls, trace.runtime
    names = [*map(trace.label_of, Part), _DISPATCH]
    name = np.full(timeline.slice_count, names.index(_DISPATCH), np.int32)

    own = np.flatnonzero(np.isin(runtime.thread, timeline.host_threads))
    first, after = timeline.runtime_cuts.take(own)
    name[ranges(first, after)] = len(names) + np.repeat(compact(runtime.name.codes[own]), after - first)
    names += runtime.name.values

    call = call_by_slice(timeline, np.flatnonzero(np.isin(calls.thread, timeline.host_threads)))
    operators = calls.label.map(lambda label: label.type or label.name)
    # Not `through`, which would widen this longest of columns to 64 bits, at the peak of memory.
    np.putmask(name, call != NONE, compact(len(names) + operators.codes)[call.clip(0)])
    names += operators.values

    in_operator = (timeline.host == Part.OPERATORS) | (timeline.host == Part.COMPUTE)
    return _Named(names, np.where(in_operator, name, timeline.host), timeline.host)
