import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import make_run
from layerbook.model.arrays import (
    NONE,
    distinct_rows,
    followed,
    last_place_of,
    last_up_to,
    occurrence,
    places_among,
    ranges,
    rows_by_group,
    running_max_by_group,
    sums_by_group,
    through,
)
from layerbook.model.codes import Coded
from layerbook.model.intervals import Intervals
from layerbook.model.stored.packing import pack, unpack

A = np.array


def test_the_index_tricks_do_what_their_examples_say():
    assert through(A([7, 8]), A([1, NONE])).tolist() == [8, NONE]
    assert followed(A([0, 0, 1, 3])).tolist() == [0, 0, 0, 3]
    assert places_among(A([True, False, True])).tolist() == [0, NONE, 1]
    assert occurrence(A([5, 7, 5, 5])).tolist() == [0, 0, 1, 2]
    assert [rows.tolist() for rows in rows_by_group(A([1, NONE, 0, 1]), 2)] == [[2], [0, 3]]
    assert sums_by_group(A([1, NONE, 1]), A([2, 9, 3]), 2).tolist() == [0, 5]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 4))))
def test_ranges_follow_each_other_whether_empty_or_overlapping(spans):
    first, length = np.array(spans, np.int32).reshape(-1, 2).T
    assert ranges(first, first + length).tolist() == [start + n for start, count in spans for n in range(count)]


def test_no_row_cannot_index_the_last_row():
    with pytest.raises(IndexError):
        A([7, 8])[places_among(A([True, False]))]


def test_a_coded_column_acts_like_its_list():
    column = Coded.of("abca")
    assert (column + Coded.of("cd")).tolist() == list("abcacd")
    assert column.take(A([3, 2])).tolist() == ["a", "c"]
    assert column.unless(A([False, True, False, True]), column.map(str.upper)).tolist() == list("aBcA")


def test_a_tidied_column_holds_each_value_that_it_uses_once():
    tidied = Coded(list("xaba"), A([3, 2, 1])).tidied()
    assert (tidied.values, tidied.tolist()) == (["a", "b"], list("aba"))


@given(st.lists(st.integers(-5, 25), max_size=8).map(sorted), st.sampled_from([1, -1]))
def test_the_last_value_up_to_each_of_many_limits_is_found_in_any_order(values, direction):
    limits = np.repeat(np.arange(20), 100)[::direction]
    by_limit = [max((at for at, value in enumerate(values) if value <= limit), default=NONE) for limit in range(20)]
    assert last_up_to(A(values, np.int64), limits).tolist() == [by_limit[limit] for limit in limits]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=8), st.integers(0, 50), st.integers(0, 20))
def test_intervals_hold_the_moments_of_their_spans(spans, begin, length):
    moments = {moment for start, time in spans for moment in range(start, start + time)}
    start, time = A(spans, dtype=np.int64).reshape(-1, 2).T
    union = Intervals.union(start, start + time)
    assert set(np.flatnonzero(union.holds(np.arange(60)))) == moments
    assert union.covered_ns(A([begin]), A([begin + length])) == [len(moments & set(range(begin, begin + length)))]


def test_intervals_that_last_exactly_long_enough_are_kept():
    assert Intervals(A([0, 10, 20]), A([4, 15, 26])).lasting(5).start.tolist() == [10, 20]


@given(st.lists(st.integers(-(2**62), 2**62) | st.integers(-9, 9).map(lambda number: number * 1000)))
def test_packed_numbers_come_back(numbers):
    assert unpack(pack(A(numbers, dtype=np.int64)), len(numbers)).tolist() == numbers


def test_a_misspelt_column_is_an_error():
    with pytest.raises(KeyError, match="duraton_us"):
        make_run([("a", 1, 1)], "name duration_us duraton_us")
    run = make_run([("a", "Conv", 1)])
    for ask in (run.has, run.values, run.numbers):
        with pytest.raises(KeyError, match="gpu_ms"):
            ask("gpu_ms")
    assert not run.has("gpu_us")


@given(st.lists(st.tuples(*[st.sampled_from([NONE, -1, 0, 1, 300, 40_000, 2**62])] * 3), max_size=40))
def test_distinct_rows_are_numbered_as_a_dictionary_would(rows):
    distinct = list(dict.fromkeys(rows))
    firsts, codes = distinct_rows(*np.array(rows, np.int64).reshape(-1, 3).T)
    assert (firsts.tolist(), codes.tolist()) == (list(map(rows.index, distinct)), list(map(distinct.index, rows)))


def test_distinct_rows_go_by_first_use():
    firsts, codes = distinct_rows(np.array([7, 5, 7, 7]), np.array([True, True, True, False]))
    assert (firsts.tolist(), codes.tolist()) == ([0, 1, 3], [0, 1, 0, 2])


def test_a_running_maximum_starts_anew_in_each_group():
    found = running_max_by_group(np.array([4.0, 1, 2, 3, 0, 5]), np.array([0, 0, 0, 0, 1, 1]))
    assert found.tolist() == [4, 4, 4, 4, 0, 5]


def test_the_last_place_of_an_id_is_found_but_never_none():
    assert last_place_of(np.array([7, 9, NONE]), np.array([7, NONE, 7])).tolist() == [2, NONE, NONE]


@pytest.mark.parametrize("rows", [[2], [NONE, 2]])
def test_a_row_beyond_the_end_raises(rows):
    with pytest.raises(IndexError):
        through(A([7, 8]), A(rows))
