"""What PyTorch's profiler, and autograd, cost the host: estimated from the counts of events in a trace.

Where the program was also timed with no profiler, the estimate is corrected until the replay gives that time.

`docs/scripts/measure_host_costs.py` measures the figures. CUPTI's cost for each launch is not among them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from layerbook.analysis.graph.edits import Edit, ScaleHost, ScaleTasks, edited
from layerbook.analysis.graph.graph import Graph
from layerbook.model.arrays import NONE, Floats, sums_by_group, through
from layerbook.model.tables import UNKNOWN
from layerbook.model.trace import SpanRole, Trace

NOTICEABLE = 0.05  # of the step: a profiler that costs more is named, and taken out before layers are priced
# How far any work may differ between the timed steps and the profiled ones, where the profiler's share of a stretch may
# be off by all of itself. An allowance, which only shares a correction out: the step comes to the timed one regardless.
_DRIFT = 0.05
_MOST_STRENGTH = math.log(100) / _DRIFT  # at which all takes a hundredth, or a hundred times as long
_MOST_TRIES = 30
_CLOSE = 1e-9


class Correction(NamedTuple):
    strength: float  # 0 leaves the estimate as it is, and more makes the step shorter
    exposure: float  # the share of the profiler's cost that lengthens the step. A device may hide it all


class _Setting(msgspec.Struct):
    operator_us: float
    yardstick_us: float  # its self time on the host that was measured


class _Costs(msgspec.Struct):
    yardstick: str  # an operator that computes nothing
    plain: _Setting
    with_shapes: _Setting
    python_call_us: float
    autograd_us: float  # for each operator, to build a graph
    least_share_left: float  # of the host's time between two calls: the operators' own work


@cache
def _costs() -> _Costs:
    return msgspec.json.decode(Path(__file__).with_name("host_costs.json").read_bytes(), type=_Costs)


def _setting(trace: Trace) -> _Setting:
    has_shapes = any(signature.input_shape for signature in trace.calls.signature.values)
    return _costs().with_shapes if has_shapes else _costs().plain


def host_slowness(trace: Trace) -> float:
    """Against the host that was measured; 1 where the trace lacks the operator that would tell."""
    found = (one.self_us / one.calls for one in trace.operators if one.name == _costs().yardstick and one.calls)
    return next((time_us / _setting(trace).yardstick_us for time_us in found), 1.0)


def _operator_counts(trace: Trace) -> Floats:
    """Of each call. An export of format 2 has only their sum."""
    calls, is_seen = trace.calls, trace.calls.thread != NONE
    usual = sum(operator.calls or 0 for operator in trace.operators) / max(1, is_seen.sum())
    return np.where(calls.operator_count == UNKNOWN, usual * is_seen, calls.operator_count)


def without_profiler(graph: Graph, correction: Correction | None) -> list[Edit]:
    """Empty where the profiler's cost is not known."""
    if not graph.timeline.trace.traits.has_measured_cost:
        return []
    factor = _estimated_factors(graph)
    return _corrected(graph, factor, correction) if correction else [ScaleHost(factor < 1, factor)]


def correction_to(timed_us: float, graph: Graph, step_us_of: Callable[[Graph], float]) -> Correction:
    """That with which the step takes as long as it was timed; or the nearest, if no step of this graph can."""
    factor = _estimated_factors(graph)
    estimated = ScaleHost(factor < 1, factor).applied(graph)
    cost_us = float((graph.host_ns - estimated.host_ns).sum()) / 1000 / int(graph.timeline.steady.sum())
    estimated_us = step_us_of(estimated)
    exposure = min(1, (step_us_of(graph) - estimated_us) / cost_us) if cost_us else 0

    def excess(step_us: float) -> float:
        return math.log(max(step_us / timed_us, _CLOSE))

    # The secant method. On this scale the step falls almost in a straight line, so it takes a few replays.
    before, before_excess, strength = 0.0, excess(estimated_us), 1.0
    for _ in range(_MOST_TRIES):
        left = excess(step_us_of(edited(graph, _corrected(graph, factor, Correction(strength, exposure)))))
        if abs(left) < _CLOSE or left == before_excess:
            break
        following = strength - left * (strength - before) / (left - before_excess)
        before, before_excess, strength = strength, left, min(max(following, -_MOST_STRENGTH), _MOST_STRENGTH)
    return Correction(strength, exposure)


def _corrected(graph: Graph, factor: Floats, correction: Correction) -> list[Edit]:
    """The correction goes mostly to where the profiler costs most, but only as far as that shows in the step.

    Else a GPU-bound step that was timed a little shorter would take all of the host's time away.
    """
    drift = math.exp(-correction.strength * _DRIFT)
    on_host = np.minimum(1, factor * np.exp(-correction.strength * correction.exposure * (1 - factor)))
    return [ScaleHost(np.ones(len(factor), bool), drift * on_host), ScaleTasks(np.arange(len(graph.tasks)), drift)]


def _estimated_factors(graph: Graph) -> Floats:
    """By slice: the share of the host's time that is left without the profiler."""
    timeline, trace, costs = graph.timeline, graph.timeline.trace, _costs()
    cost_us = _operator_counts(trace) * _setting(trace).operator_us
    cost_us += trace.calls.python_calls.clip(0) * costs.python_call_us
    factor = _factors(graph, cost_us)
    factor[timeline.in_spans(SpanRole.PROFILING, trace.spans.thread)] = 0
    return factor


def without_autograd(graph: Graph, times: float) -> ScaleHost:
    """For a run that builds a graph for every operator. Its cost is taken to be so many `times` the measured one."""
    factor = _factors(graph, _operator_counts(graph.timeline.trace) * _costs().autograd_us * times)
    return ScaleHost(factor < 1, factor)


def _factors(graph: Graph, cost_us: Floats) -> Floats:
    """By slice. A call's cost comes out of the host's own time from its start until the next call's."""
    timeline, calls = graph.timeline, graph.timeline.trace.calls
    seen = np.flatnonzero(np.isin(calls.thread, timeline.host_threads) & (calls.thread != NONE))
    in_order = seen[np.argsort(calls.start[seen], kind="stable")]
    first_slices = timeline.call_cuts.first[in_order]
    call = np.repeat(np.append(NONE, in_order), np.diff(first_slices, prepend=0, append=timeline.slice_count))
    own_ns = sums_by_group(call, graph.host_ns, len(calls))
    share = 1000 * cost_us * host_slowness(timeline.trace) / np.maximum(own_ns, 1)
    return through(np.maximum(1 - share, _costs().least_share_left), call, 1.0)
