import pytest

import layerbook
from helpers import TABLE, cli, notes, write
from layerbook import TraceError
from layerbook.collection.discovery import list_traces
from layerbook.collection.loader import list_entries


def declared(folder, files):
    entries, problems = list_entries(list_traces(write(folder, files)))
    assert not problems
    return {name: fact.value for name, fact in entries[0].declared.items()}


def test_the_nearest_declaration_wins_and_a_key_beats_a_pattern(tmp_path):
    files = {
        ".meta.yml": "path_pattern: batch_{batch_size}/{device}/{model}\nmodel: Net\nprecision: fp32\nvariant: far",
        "batch_8/.meta.yml": "precision: fp16\nvariant: near",
        "batch_8/T4/resnet.csv.gz.meta.yml": "variant: nearest",
        "batch_8/T4/resnet.csv.gz": TABLE,
    }
    expected = {"batch_size": 8, "device": "T4", "model": "Net", "precision": "fp16", "variant": "nearest"}
    assert declared(tmp_path, files) == expected


def test_a_pattern_takes_the_name_without_its_suffixes(tmp_path):
    files = {".meta.yml": "path_pattern: '{model}_b{batch_size}'", "bert_base_b16.pt.trace.json": TABLE}
    assert declared(tmp_path, files) == {"model": "bert_base", "batch_size": 16}


def test_values_stay_as_written(tmp_path):
    files = {"a.csv": TABLE, ".meta.yml": "commit: 0123456\nvariant: no\nmodel: 1.10\ndate: 2026-03-31T14:30+02:00"}
    expected = {"commit": "0123456", "variant": "no", "model": "1.10", "date": "2026-03-31 12:30:00"}
    assert declared(tmp_path, files) == expected


def test_the_search_stops_at_the_traces_folder_or_the_repository(tmp_path):
    files = {".meta.yml": "rank: 1", "repo/.git/HEAD": "", "repo/.meta.yml": "device: T4", "repo/traces/a.csv": TABLE}
    write(tmp_path, files)
    assert declared(tmp_path / "repo/traces", {}) == {}
    run = layerbook.load(tmp_path / "repo/traces/a.csv")
    assert (run.fact("device"), run.facts["device"].source, run.fact("rank")) == ("T4", "declared", None)


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ("model: a\nbatchsize: 8", "line 2: unknown key `batchsize`; did you mean `batch_size`"),
        ("zzz: 1", "the keys are model, framework"),
        ("batch_size: eight", "`batch_size` must be a whole number"),
        ("latency_us: 5 ms", "must be a plain number"),
        ("date: 31/03/2026", "must be a date such as"),
        ("model: a\nmodel: b", "given twice"),
        ("path_pattern: '{modle}'", "did you mean `model`"),
        ("path_pattern: {model}/x", "put quotes around"),
        ("model:ResNet", "line 1: put a space after the colon: `model: ResNet`"),
        ("model: a\nbatch_size:8\n", "line 2: put a space after the colon: `batch_size: 8`"),
        ("batch_size:8\nmodel: a", "line 1: put a space after the colon"),
        ("model: a\nbatch_size = 8\n", "line 2: write a colon for the `=`"),
        ("model: a\nbatch_size 8\ndevice: T4", "line 2: put a colon after the key"),
        ("model: a\n  batch_size: 8", "line 2: start the line without spaces"),
        ("notes: see: this", "put quotes around"),
        ("- model", "lines of `key: value`"),
        ("a: &a x\nb: [" + "*a," * 99 + "]", "LAYERBOOK_MAX_YAML_ALIASES"),
        ("a: " + "[" * 500, "LAYERBOOK_MAX_NESTING"),
    ],
)
def test_mistakes_get_a_helpful_error(load, meta, message):
    with pytest.raises(TraceError, match=message) as caught:
        load(TABLE, meta=meta)
    assert "trace.dat.meta.yml" in str(caught.value)


def test_a_latency_in_the_wrong_unit_is_doubted(load):
    table = "name,time (ms)\nconv,27\n"
    assert notes(load(table, meta="latency_us: 28"), "warning").endswith("27 ms. Is it in microseconds?")
    assert notes(load(table, meta="latency_us: 28000"), "warning") == ""


def warnings(*command):
    result = cli(*command)
    assert result.exit_code == 0
    return result.stderr


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("meta.yml", ".meta.yml"),
        ("sub/_meta.yaml", ".meta.yml"),
        (".meta", ".meta.yml"),
        ("sub/a.csv.yml", "a.csv.meta.yml"),
    ],
)
def test_a_declaration_under_a_wrong_name_is_pointed_out(tmp_path, name, right):
    traces = write(tmp_path / "traces", {"sub/a.csv": TABLE, name: "model: Net"})
    for command in (["generate", traces, "-o", tmp_path / "out"], ["show", traces / "sub/a.csv"]):
        assert f"{name}: it is not read under this name; rename it to {right}\n" in warnings(*command)


def test_another_tools_meta_file_is_left_alone(tmp_path):
    write(tmp_path, {"a.csv": TABLE, "meta.yaml": "artifact_uri: x\nrun_id: 1\nstatus: 3"})
    assert warnings("show", tmp_path / "a.csv") == ""


def test_a_file_that_is_named_after_a_folder_is_left_alone(tmp_path):
    traces = write(tmp_path / "traces", {"runs/a.csv": TABLE, "runs.yml": "model: Net"})
    assert warnings("generate", traces, "-o", tmp_path / "out") == ""


def test_a_pattern_that_matches_nothing_is_pointed_out(tmp_path):
    traces = write(
        tmp_path / "traces", {"bert/b8.csv": TABLE, ".meta.yml": "path_pattern: '{model}/batch_{batch_size}'"}
    )
    commands = (
        ["generate", traces, "-o", tmp_path / "out"],
        ["show", traces / "bert/b8.csv"],
        ["compare", traces, traces],
    )
    for command in commands:
        assert ".meta.yml: its `path_pattern` matches no trace" in warnings(*command)
    write(traces, {"gpt/batch_8.csv": TABLE})
    assert [warnings(*command) for command in commands] == ["", "", ""]


def test_one_slip_gives_one_warning_however_many_traces_it_costs(tmp_path):
    traces = write(tmp_path / "traces", {f"{n}.csv": TABLE for n in range(9)} | {".meta.yml": "modle: a"})
    for command in ("generate", "build"):
        assert warnings(command, traces, "-o", tmp_path / command) == (
            "Warning: 0.csv, 1.csv and 7 more files: .meta.yml, line 1: unknown key `modle`; did you mean `model`?\n"
        )
