"""Names the work that sets the pace, where an edit saves far less than the time that it takes away."""

from __future__ import annotations

from collections import Counter

from layerbook.analysis.graph.graph import Graph
from layerbook.analysis.timing.idling import Idling
from layerbook.analysis.timing.timing import Timing
from layerbook.model.families import family_of_type
from layerbook.model.kernel_names import kernel_family, short_kernel_name
from layerbook.model.parts import Part
from layerbook.model.units import human

_BY_FAMILY = {
    "matmul": "GEMM work",
    "convolution": "convolution",
    "attention": "attention",
    **dict.fromkeys(("normalisation", "activation", "elementwise", "pooling", "data movement"), "memory-bound work"),
}
_WORDS = {
    Part.COMMUNICATION: "communication",
    Part.COPIES: "copying",
    Part.QUEUED: "the latency between kernels",
    Part.DATA_LOADING: "the data loader",
    Part.COMPILATION: "the compiler",
}


def pace_setter(timing: Timing, idling: Idling | None, before: Graph, after: Graph, shortfall_us: float) -> str:
    """Such as `the data loader`. `shortfall_us` is by how much an edit's saving falls short of the time taken away."""
    old, new = _by_sort(timing, idling, before), _by_sort(timing, idling, after)
    # Either other work came onto the path in its place, or what was taken away never lay on the path.
    gained = new - old
    candidates = gained if gained.total() >= 1000 * shortfall_us / 2 else new
    return candidates.most_common(1)[0][0] if candidates else "other work"


def what_binds(timing: Timing, idling: Idling | None, graph: Graph) -> str:
    """Such as `GEMM work, with 80% of the critical path`."""
    times_ns = _by_sort(timing, idling, graph)
    if not times_ns:
        return "nothing"
    ((words, time_ns),) = times_ns.most_common(1)
    return f"{words}, with {human(100 * time_ns / times_ns.total(), 'pct')} of the critical path"


def _host_words(timing: Timing, idling: Idling | None, graph: Graph) -> str:
    is_python = timing.trace.label_of(Part.PYTHON) == Part.PYTHON.label
    if not idling:  # there is no device
        return "Python" if is_python else "the host's own code"
    sorts = {
        "launching from the host": idling.launching,
        "Python on the host" if is_python else "the host's own code": idling.own_python,
        "a slow call on the host": idling.slow_calls,
    }
    return max(sorts, key=lambda words: graph.host_ns.sum(where=sorts[words] & timing.timeline.in_host_steps))


def _by_sort(timing: Timing, idling: Idling | None, graph: Graph) -> Counter[str]:
    """The critical path, in nanoseconds."""
    trace = timing.trace
    on_host = _host_words(timing, idling, graph)
    if trace.has_kernels and timing.replay.is_bound_by_host(graph):
        return Counter({on_host: round(1000 * timing.step_us_of(graph))})
    families = {short_kernel_name(name): kernel_family(name) for name in trace.work.name.values}
    times_ns: Counter[str] = Counter()
    if graph is timing.graph:
        path_us = timing.critical_path_us
    else:  # beside a device, all the host's operators are of one sort
        path_us = timing.path_us(timing.timeline.steady, graph, by_operator=not trace.has_kernels)
    for (name, part), time_us in path_us.items():
        if part == Part.COMPUTE:
            words = _BY_FAMILY.get(families.get(name) or family_of_type(name), name)
        else:
            words = _WORDS.get(part) or on_host
        times_ns[words] += round(1000 * time_us)
    return times_ns
