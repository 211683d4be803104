import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import make_run
from layerbook.analysis.breakdown import by_family, by_type, layers_making
from layerbook.analysis.totals import totals_of


def test_ratios_combine_by_their_sums_and_occupancy_by_time():
    rows = [("a", 12, 10, 1000, 10, 20), ("b", 33, 30, 200, 110, 60), ("c", 5, 0, 0, 0, None)]
    totals = totals_of(make_run(rows, "name duration_us gpu_us flops dram_bytes occupancy_pct"))
    assert (totals.intensity, totals.occupancy_pct) == (1200 / 120, (200 + 1800) / 40)
    assert totals.gflops_per_s == pytest.approx(1200 / 40e-6 / 1e9)


def test_unknown_is_not_zero():
    totals = totals_of(make_run([("a", "Conv", 5), ("b", "Relu", None)]))
    assert (totals.duration_us, totals.flops, totals.gpu_us, totals.step_us) == (5, None, None, None)


def test_throughput_uses_the_step_time_where_it_is_known():
    rows = [("a", "Conv", 1000)]
    plain, timed = make_run(rows, facts={"batch_size": 4}), make_run(rows, facts={"batch_size": 4, "latency_us": 2000})
    capture = make_run(rows, facts={"batch_size": 4}, basis="capture")
    assert [totals_of(run).inputs_per_s for run in (plain, timed, capture)] == [4000, 2000, None]


def test_concentration():
    run = make_run([(name, "Conv", time) for name, time in zip("abcd", (10, 50, 10, 30), strict=True)])
    assert (layers_making(run, 0.5), layers_making(run, 0.8), layers_making(run, 0.81)) == (1, 2, 3)


@given(
    st.lists(st.tuples(st.just("x"), st.sampled_from(["Conv", "Relu", "Odd", None]), st.integers(0, 999)), min_size=1)
)
def test_every_grouping_adds_up(rows):
    for groups in (by_type(make_run(rows)), by_family(make_run(rows))):
        times = groups.combined("duration_us")
        assert (times.sum(), groups.counts.sum()) == (sum(row[2] for row in rows), len(rows))
        assert (np.diff(times) <= 0).all()
