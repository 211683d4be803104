"""What holds for the graph of any program."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerbook
from helpers import write
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.graph.edits import Replace, ScaleHost, ScaleWholeHost, edited
from layerbook.analysis.graph.network import Network, forward_order
from layerbook.analysis.jobs.delays import delays_of
from layerbook.analysis.jobs.matching import match_exchanges
from layerbook.analysis.jobs.rank import tables_of
from layerbook.analysis.jobs.replay import JobReplay
from layerbook.analysis.timing.scales import edits_of, parse_scale
from layerbook.analysis.timing.timing import Timing
from programs import PROGRAMS, trace_of

SORTS = ["matmul", "activation", "other", "communication", "data-loading", "compilation", "operators", "python"]


def scales(factors, sorts=(*SORTS, "synchronisation")):
    return st.lists(st.tuples(st.sampled_from(sorts), st.sampled_from(factors)), min_size=1, max_size=5)


SPEED_UPS = scales([0, 0.1, 0.5, 0.9])


def run_of(tmp_path_factory, program):
    return layerbook.load(write(tmp_path_factory.mktemp("graph"), {"a": trace_of(program)}) / "a")


def edits_for(timing, pairs):
    return edits_of([parse_scale(f"{what}={factor}") for what, factor in pairs], timing.trace)


@given(PROGRAMS)
def test_no_edit_gives_the_recorded_step_and_every_recorded_end(tmp_path_factory, program):
    timing = Timing.of(run_of(tmp_path_factory, program))
    assert timing.predict_us() == pytest.approx(timing.step_us)
    tasks = timing.graph.tasks
    ends = timing.replay.node_times(timing.graph).node_end[: len(tasks)]
    assert ends == pytest.approx(tasks.end - timing.timeline.cuts[0])


@given(PROGRAMS)
def test_a_tables_cuts_are_its_times(tmp_path_factory, program):
    timeline = Timing.of(run_of(tmp_path_factory, program)).timeline
    trace, begins = timeline.trace, timeline.cuts[:-1, None]
    tables = (trace.calls, trace.work, trace.runtime, trace.spans)
    all_cuts = (timeline.call_cuts, timeline.work_cuts, timeline.runtime_cuts, timeline.span_cuts)
    for table, cuts in zip(tables, all_cuts, strict=True):
        assert timeline.cuts[cuts.first].tolist() == table.start.tolist()
        assert timeline.cuts[cuts.after].tolist() == table.end.tolist()
        chosen = np.arange(len(table)) % 3 > 0
        within = (chosen & (table.start <= begins) & (begins < table.end)).any(axis=1)
        assert timeline.in_rows(cuts, chosen).tolist() == within.tolist()


@given(PROGRAMS, SPEED_UPS, st.sampled_from([0, 0.8, 1.15]))
def test_scaling_the_hosts_sums_is_scaling_each_of_its_slices(tmp_path_factory, program, speed_ups, factor):
    timing = Timing.of(run_of(tmp_path_factory, program))
    before = edited(timing.graph, edits_for(timing, speed_ups))
    by_sums = ScaleWholeHost(factor).applied(before)
    by_slices = ScaleHost(np.ones(len(before.host_ns), bool), factor).applied(before)
    assert timing.step_us_of(by_sums) == pytest.approx(timing.step_us_of(by_slices))
    assert by_sums.host_ns == pytest.approx(by_slices.host_ns)


@given(PROGRAMS, SPEED_UPS)
def test_shortening_never_lengthens(tmp_path_factory, program, speed_ups):
    timing = Timing.of(run_of(tmp_path_factory, program))
    edits = [
        *edits_for(timing, speed_ups),
        Replace.by_nothing(timing.graph, np.arange(len(timing.trace.calls)) % 3 == 0),
    ]
    steps = [timing.predict_us(*edits[:count]) for count in range(len(edits) + 1)]
    assert (np.diff(steps) <= 1e-6).all()


@given(PROGRAMS, SPEED_UPS, st.booleans())
def test_no_edit_saves_more_than_it_took_out(tmp_path_factory, program, speed_ups, removes):
    timing = Timing.of(run_of(tmp_path_factory, program))
    removed = (np.arange(len(timing.trace.calls)) % 2 == 0) & removes
    edits = [*edits_for(timing, speed_ups), Replace.by_nothing(timing.graph, removed)]
    before, after = timing.graph, edited(timing.graph, edits)
    is_kept = np.isfinite(after.lag_ns)
    taken_ns = (before.host_ns - after.host_ns).sum() + (before.task_ns - after.task_ns).sum()
    taken_ns += (before.lag_ns - after.lag_ns)[is_kept].sum()
    if not is_kept.all():  # a dropped wait takes out the time that the host waited
        taken_ns += timing.timeline.slice_ns[before.blocked].sum()
    assert timing.step_us - timing.predict_us(*edits) <= timing.per_step(taken_ns) / 1000 + 1e-6


@given(PROGRAMS, scales([0, 0.5, 3], SORTS) | SPEED_UPS)
def test_a_job_of_one_rank_equals_that_rank(tmp_path_factory, program, changes):
    run = run_of(
        tmp_path_factory, {**program, "actions": [(("collective", 80), 1), *program["actions"]], "on_gpu": True}
    )
    timing = Timing.of(run)
    edits = edits_for(timing, changes)
    rank, steady = tables_of(Evidence(run), timing, 0), np.flatnonzero(timing.timeline.steady)
    matches = match_exchanges([rank], [rank.step_labels[step] for step in steady], 1)
    delays = delays_of(timing, {0: edited(timing.graph, edits)})[0]
    assert JobReplay([rank], [steady], matches).step_us([delays]) == pytest.approx(timing.predict_us(*edits))


@given(PROGRAMS, scales([0, 0.5, 1, 3], SORTS))
def test_the_critical_path_adds_up_to_the_step(tmp_path_factory, program, changes):
    timing = Timing.of(run_of(tmp_path_factory, program))
    assert sum(timing.critical_path_us.values()) == pytest.approx(timing.step_us, abs=0.01)
    edits = edits_for(timing, changes)
    if not timing.replay.is_bound_by_host(edited(timing.graph, edits)):
        path_us = timing.path_us(timing.timeline.steady, edited(timing.graph, edits))
        assert sum(path_us.values()) == pytest.approx(timing.predict_us(*edits), abs=0.01)


@given(st.lists(st.lists(st.tuples(st.integers(0, 99), st.integers(-5, 20)), min_size=1, max_size=6), max_size=30))
def test_a_contracted_network_keeps_the_times_of_its_wanted_points(inputs):
    edges = [(pick % point, point, weight) for point, own in enumerate(inputs, 1) for pick, weight in own]
    source, target, weight = np.array(edges, np.int64).reshape(-1, 3).T
    network, wanted = Network(len(inputs) + 1, source, target, weight.astype(float)), np.arange(1, len(inputs) + 1, 2)
    small = network.contracted(wanted)
    assert small.times_ns()[1 : len(wanted) + 1].tolist() == network.times_ns()[wanted].tolist()


def test_a_contracted_network_grows_no_faster_than_its_points():
    """Each wanted point feeds one long line, and follows it. Handing all inputs on would give n²/2 edges."""
    line, count = 2 * np.arange(200), 200
    source = np.column_stack([line, line, line + 1]).ravel()
    target = np.column_stack([line + 1, line + 2, line + 2]).ravel()
    assert len(Network(2 * count + 1, source, target, np.ones(3 * count)).contracted(line + 1).source) < 6 * count


def test_a_circle_has_no_order():
    assert forward_order(3, np.array([1, 0]), np.array([2, 1])).tolist() == [1, 0]
    assert forward_order(3, np.array([0, 1, 2]), np.array([1, 2, 1])) is None
