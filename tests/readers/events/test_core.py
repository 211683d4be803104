import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerbook
from helpers import DATA, notes
from layerbook import TraceError
from layerbook.readers import source
from tracing import kineto, op, ort, self_times, span, step

LINEAR = [op("aten::linear", 0, 100), op("aten::addmm", 10, 80), op("aten::relu", 200, 20)]
SELF_TIMES = {"aten::linear": 20, "aten::addmm": 80, "aten::relu": 20}
SPANS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.integers(0, 60), st.integers(0, 40), st.integers(1, 2)),
    min_size=1,
    max_size=25,
)


def read(tmp_path_factory, spans):
    path = tmp_path_factory.mktemp("events") / "trace"
    path.write_text(kineto([op(f"aten::{name}", ts, dur, tid=tid) for name, ts, dur, tid in spans]))
    return layerbook.load(path)


@given(SPANS)
def test_self_times_add_up_to_the_layers_and_never_go_negative(tmp_path_factory, spans):
    run = read(tmp_path_factory, spans)
    assert min(self_times(run).values()) >= 0
    assert sum(self_times(run).values()) == run.numbers("duration_us").sum()
    covered = {(tid, tick) for _, ts, dur, tid in spans for tick in range(ts, ts + dur)}
    # Each span may lose the one microsecond by which it outlasts its parent.
    assert len(covered) - len(spans) <= run.capture.operator_us <= sum(dur for _, _, dur, _ in spans)


@given(SPANS, st.randoms(use_true_random=False))
def test_the_order_of_events_does_not_matter(tmp_path_factory, spans, random):
    first, second = read(tmp_path_factory, spans), read(tmp_path_factory, random.sample(spans, len(spans)))
    assert first.operators == second.operators
    assert first.layers.equals(second.layers)


def test_partly_overlapping_spans_are_both_kept(load):
    assert self_times(load(kineto(op("aten::a", 0, 100), op("aten::b", 50, 100)))) == {"aten::a": 100, "aten::b": 100}


@pytest.mark.parametrize("base", ["1419247332972", "1700000000000000"])
def test_nanoseconds_survive_large_timestamps(load, base):
    text = kineto(op("aten::a", "T.001", 0.002), op("aten::b", "T.002", 0.001), op("aten::c", "T.003", 0.004))
    run = load(text.replace('"T', base).replace('1",', "1,").replace('2",', "2,").replace('3",', "3,"))
    assert self_times(run) == {"aten::a": 0.001, "aten::b": 0.001, "aten::c": 0.004}


FRAME = span("NAME", 0, 300, "python_function")
BROKEN = {
    "backslashes": kineto(FRAME, LINEAR).replace("NAME", r"torch\cuda\utils.py(1): f"),
    "quotes and a line break": kineto(LINEAR, FRAME).replace("NAME", 'call("a")\nnext'),
    "a brace in a name": kineto(FRAME, LINEAR).replace("NAME", r"x\y{"),
    "not utf-8": kineto(FRAME, LINEAR).encode().replace(b"NAME", b"\xff\xfe"),
    "bare n/a": kineto(span("f", 0, 1, "x", size="NAME"), LINEAR).replace('"NAME"', "N/A"),
    "open array": json.dumps(LINEAR)[:-1] + ",\n",
    "utf-16": kineto(LINEAR).encode("utf-16"),
    "event-like arguments": kineto(span("f", 0, 1, "x", inner=[{"name": "a"}, {"name": "b"}] * 9), LINEAR),
    "event-like trailer": json.dumps({"traceEvents": LINEAR, "deviceProperties": [{"id": 0}, {"id": 1}, {"id": 2}]}),
    "long preamble": kineto(LINEAR, source="x" * 200_000),
}


@pytest.mark.parametrize("chunk_bytes", [64, 250, 1 << 20])
@pytest.mark.parametrize("content", BROKEN.values(), ids=BROKEN)
def test_what_producers_write_is_read_in_chunks_of_any_size(load, monkeypatch, content, chunk_bytes):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes if len(content) < 100_000 else 1 << 16)
    run = load(content)
    assert self_times(run) == SELF_TIMES
    assert not notes(run, "warning")


def test_a_raw_name_is_repaired_as_it_was_meant():
    run = layerbook.load(DATA / "1.15.1_unescaped_name.json")
    assert run.values("name")[0] == 'blocks["a"]\\relu'
    assert "was repaired" in notes(run)


def test_a_ruined_event_costs_only_itself(load):
    run = load(kineto(LINEAR[0], op("aten::lost", 500, "RUIN"), LINEAR[1:]).replace('"RUIN"', "1 2 ]] {"))
    assert self_times(run) == SELF_TIMES
    assert "Skipped 1 event" in notes(run, "warning")


def test_impossible_times_are_reported(load):
    run = load(kineto(LINEAR, op("aten::back", 400, -5), op("aten::far", 1e300, 5)))
    assert self_times(run) == SELF_TIMES
    assert "Skipped 2 spans" in notes(run, "warning")


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)], ids=["plain", "gzip"])
def test_a_cut_file_keeps_its_whole_steps(load, pack):
    whole = pack(
        kineto(
            *(
                [step(n, 100 * n, 90), op("aten::mm", 100 * n, 10 * n), op("aten::add", 100 * n + 50, 5)]
                for n in (1, 2, 3)
            )
        ).encode()
    )
    run = load(whole[:-110])
    assert [one.state for one in run.step_rows] == ["steady", "steady", "incomplete"]
    assert run.values("duration_us") == [15, 5]
    assert "cut short" in notes(run, "warning")


def test_a_cut_file_without_steps_is_refused(load):
    with pytest.raises(TraceError, match="cut short"):
        load(kineto(LINEAR)[:-60])


def test_layers_are_medians_of_the_steady_steps(load):
    run = load(ort([[("a", "Conv", a), ("b", "Relu", b)] for a, b in [(900, 9), (400, 9), (10, 1), (30, 3), (20, 8)]]))
    assert [one.state for one in run.step_rows] == ["warm-up"] * 2 + ["steady"] * 3
    assert [run.values(key) for key in ("min_us", "duration_us", "max_us")] == [[10, 1], [20, 3], [30, 8]]
    assert (run.step_us, run.capture.steps, run.steady_steps[0].outside_us) == (31, 5, 3)


def test_warm_up_can_be_declared(load):
    steps = [[("a", "Conv", time)] for time in (12, 11, 10, 20)]
    assert load(ort(steps), meta="warmup_steps: 2").values("duration_us") == [15]
    with pytest.raises(TraceError, match="leaves none"):
        load(ort(steps), meta="warmup_steps: 4")


def test_a_nearly_empty_last_step_is_a_stub(load):
    run = load(kineto(step(1, 0, 300), LINEAR, step(2, 301, 5)))
    assert ([one.state for one in run.step_rows], run.capture.steps, run.step_us) == (["steady", "stub"], 1, 300)


def test_declared_steps_split_a_trace_that_marks_none(load):
    passes = [
        [op("aten::mm", 100 * n, time), op("aten::relu", 100 * n + 60, 2)] for n, time in enumerate((50, 8, 12), 1)
    ]
    trace = kineto(op("aten::empty", 0, 1), *passes)
    assert (load(trace).basis, len(load(trace).layers)) == ("capture", 7)
    run = load(trace, meta="steps: 3")
    assert (run.basis, run.values("duration_us")) == ("step", [10, 2])


def test_declared_steps_that_do_not_repeat_give_means(load):
    run = load(kineto(LINEAR), meta="steps: 2")
    assert (run.basis, run.values("duration_us"), run.step_us) == ("step", [50, 10], 110)


@pytest.mark.parametrize(
    ("name", "command"),
    [("a.nsys-rep", "nsys export"), ("a.ncu-rep", "ncu --import")],
)
def test_binary_reports_get_their_export_command(load, name, command):
    with pytest.raises(TraceError, match=command):
        load(b"\0\1binary", name)


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_each_event_keeps_its_own_arguments_whatever_their_braces_and_line_breaks(load, indent):
    awkward = {"Concrete Inputs": [{}, {"a": "}\n{"}, {}], "Input Dims": [[2]], "Input type": ["float"]}
    events = [span("aten::a", 0, 1, **awkward), op("aten::b", 2, 1), op("aten::c", 4, 1, dims=[[3, 5]])]
    run = load(json.dumps(json.loads(kineto(events)), indent=indent))
    assert run.layers["input_shape"].fillna("").tolist() == ["[2]", "", "[3,5]"]
