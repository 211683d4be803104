"""What a trace keeps, and all that follows from the one declaration of its tables."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from helpers import DATA
from layerbook.model import stored
from layerbook.model.arrays import NONE
from layerbook.model.catalogue import columns_of, tables
from layerbook.model.checks import first_fault
from layerbook.model.data_frames import data_frame
from layerbook.model.records import DeviceProperties, Direction, Geometry, Group, Input, Route
from layerbook.model.stored.traces import _restore_table, _store_table
from layerbook.model.tables import UNKNOWN, amount
from layerbook.model.trace import SpanRole, Waits
from layerbook.readers import registry
from layerbook.readers.source import Source
from wide_trace import wide_trace


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "wide.json").write_text(wide_trace())
    return registry.read(Source(tmp_path / "wide.json"))[0]


def test_inputs_keep_their_types_sizes_strides_and_numbers_but_no_text(trace):
    gemm = trace.work.name.tolist().index("gemm")
    assert trace.calls.inputs[trace.work.call[gemm]] == (Input("bf16", (4, 8), (8, 1)), Input("bf16", (2, 8), (8, 1)))
    assert trace.work.operator[gemm] == "aten::addmm"
    assert trace.work.inputs[gemm][2:] == (
        Input("bf16", (8, 2), (1, 8)),
        Input(value=0.5),
        Input(value=(2, 1)),
        Input(value=True),
    )
    assert (Input(sizes=(18,), tensors=2),) in trace.calls.inputs.values


def test_work_keeps_its_grid_and_a_copy_its_route(trace):
    assert trace.work.geometry.tolist() == [None, Geometry((4, 2, 1), (128, 1, 1), 90, 49152), None, None]
    assert trace.work.route.tolist() == [Route(Direction.TO_DEVICE, is_pinned=True), None, None, None]
    assert trace.work.size_bytes.tolist() == [4096, UNKNOWN, UNKNOWN, UNKNOWN]


def test_a_backward_call_knows_its_forward_one(trace):
    calls = data_frame(trace, "calls")
    linked = calls.dropna(subset="forward")
    assert (linked["type"].tolist(), calls["type"][linked["forward"]].tolist()) == (["aten::mm"], ["aten::linear"])


def test_waits_name_their_streams_and_events_and_a_query_is_none(trace):
    waits, names = trace.waits, trace.runtime.name
    main, side = trace.work.stream[[1, 3]]
    assert names.take(waits.runtime).tolist() == ["cudaStreamWaitEvent", "cudaStreamSynchronize"]
    assert (waits.stream.tolist(), waits.on_stream.tolist()) == ([side, NONE], [main, side])
    assert names.through(waits.record, None).tolist() == ["cudaEventRecord", None]


def test_the_profilers_own_events_and_counts_are_kept(trace):
    spans = data_frame(trace, "spans").set_index("role")
    assert spans["start"][[SpanRole.PROFILING, SpanRole.DRIVER]].tolist() == [50_000, 56_000]
    counts = data_frame(trace, "calls").set_index("type")[["operator_count", "python_calls"]]
    assert (counts.loc["aten::linear"].tolist(), counts["python_calls"].sum()) == ([2, 1], 2)


def test_annotations_groups_and_devices_are_kept(trace):
    assert trace.annotations.name.tolist() == ["encoder"]
    assert sorted(trace.groups) == [Group("0", (0, 1, 2, 3)), Group("7", (2, 3))]
    name = "NVIDIA H100 80GB HBM3"
    assert trace.devices == [DeviceProperties(0, name, 85_000_000_000, (9, 0), 132, 32, 2048, 65536, 233472)]


@pytest.mark.parametrize("table", tables())
def test_every_table_comes_back_from_an_export(trace, table):
    """The stored file is this trace as format 3 first wrote it. Its columns may grow in number, and never change."""
    now = data_frame(trace, table)
    assert now.equals(data_frame(stored.decode(stored.encode([trace]))[0], table))
    then = data_frame(registry.read(Source(DATA / "format_3/wide.layerbook.json"))[0], table).dropna(axis=1, how="all")
    recorded = then.columns.difference(["phase"])  # which is inferred as a trace is read
    assert then[recorded].equals(now[recorded])


def test_each_column_has_a_name_of_its_own_and_a_meaning():
    for table in tables():
        columns = list(columns_of(table))
        assert len({column.name for column in columns}) == len(columns)
        assert all(column.about.meaning.endswith(".") for column in columns)


def test_a_new_column_needs_only_its_declaration(trace):
    @dataclass(eq=False)
    class Wider(Waits):
        polls: np.ndarray = amount("How often it looked.")  # noqa: RUF009

    assert _restore_table(_store_table(trace.waits), Wider).polls.tolist() == [UNKNOWN, UNKNOWN]
    wider = Wider(**vars(trace.waits), polls=np.array([3, -7]))
    assert _restore_table(_store_table(wider), Wider).polls.tolist() == [3, -7]
    assert first_fault(replace(trace, waits=wider)) == "it holds a negative amount"


@pytest.mark.parametrize("row", [-1, 99])
def test_a_reference_to_no_such_row_is_a_fault(trace, row):
    trace.calls.forward[0] = row
    assert first_fault(trace) == "a row refers to one that is not there"


def test_names_are_cleaned_in_every_table(load):
    text = stored.encode([load(wide_trace()).trace]).decode()
    edited = text.replace('"encoder"', '"/home/ada/x"').replace('"aten::addmm"', '"/home/ada/y"')
    assert "/home/ada" in edited
    assert "ada" not in json.dumps(json.loads(stored.encode([load(edited).trace])))
