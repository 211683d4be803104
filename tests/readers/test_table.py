import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerbook
from helpers import TABLE, notes
from layerbook import TraceError
from layerbook.model.errors import NotATraceError

CSV = "name,type,time (ms)\nconv é,Conv,1.25\nrelu,Relu,1200.5\n"
SAME_TABLE = {
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "crlf and bom": "\ufeff" + CSV.replace("\n", "\r\n"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-le"),
    "windows-1252": CSV.encode("cp1252"),
    "gzip": gzip.compress(CSV.encode()),
    "german": "Layer Name;Op Type;Time [ms]\nconv é;Conv;1,25\nrelu;Relu;1.200,5\n",
    "french": "name;type;time (ms)\nconv é;Conv;1,25\nrelu;Relu;1\u202f200,5\n",
    "thousands": 'name,type,time_ms\nconv é,Conv,1.25\nrelu,Relu,"1,200.5"\n',
    "units in cells": "name,type,time\nconv é,Conv,1250 µs\nrelu,Relu,1.2005s\n",
    "units in a row": "name,type,time\n,,ms\nconv é,Conv,1.25\nrelu,Relu,1200.5\n",
    "camel case": "LayerName,LayerType,RealTime(ms)\nconv é,Conv,1.25\nrelu,Relu,1200.5\n",
    "titles, blanks, total": "Run 7, by layer\n\n" + CSV + ",,\nTotal,,1201.75\n",
    "unlabelled total": CSV + ",,1201.75\n",
    "repeated header": "name,type,time (ms)\nconv é,Conv,1.25\nname,type,time (ms)\nrelu,Relu,1200.5\n",
    "markdown": "# Run\n| Layer | Op | Latency (ms) |\n|:--|--|--:|\n| `conv é` | Conv | 1.25 |\n"
    "| relu | Relu | 1200.5 |\n| **Total** | | **1201.75** |\n",
    "aligned": "name     type  time (ms)\nconv é   Conv       1.25\nrelu     Relu     1200.5\n",
    "json": '[{"name": "conv é", "op": "Conv", "avgMs": 1.25}, {"name": "relu", "op": "Relu", "avgMs": 1200.5}]',
    "json lines": '{"name": "conv é", "type": "Conv", "ms": 1.25}\n{"name": "relu", "type": "Relu", "ms": 1200.5}\n',
    "json columns": '{"layers": {"name": ["conv é", "relu"], "type": ["Conv", "Relu"], "time_us": [1250, 1200500]}}',
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_one_table_however_it_is_saved(load, content):
    layers = load(content).layers
    assert layers["name"].tolist() == ["conv é", "relu"]
    assert layers["type"].tolist() == ["Conv", "Relu"]
    assert layers["duration_us"].tolist() == pytest.approx([1250, 1_200_500])


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("name,time\nconv,1.5\n", 1, r"names no unit; rename it to `time \(ms\)`"),
        ("layer_name,layer_type\nconv,Conv\n", 1, "no duration column"),
        ("name;time (us)\nconv;1,234\n", 2, "ambiguous: it may mean 1234 or 1.234"),
        ("name;time (us)\nconv;1.234\nrelu;17\n", 2, "ambiguous"),
        ("name,time (us)\nconv,12\nrelu,fast\n", 3, "`fast` .* is not a number"),
        ("name,time (us)\nconv,1,5\n", 2, "3 cells but the header has 2"),
        ("name;time (us)\na;1.5\nb;2,5\n", 3, "one style"),
        ("name,time (us)\nconv,3 parsecs\n", 2, "no unit that fits"),
        ('name,time (us)\n"conv,1\nrelu,2\n', 2, "quotation mark"),
        ("name,time (us),time (us)\nconv,1,2\n", 1, "two columns"),
        ("name,cold (ms),hot (ms)\nconv,1,2\n", 1, "could each be the duration"),
        ("name,time (us)\n", 1, "no rows"),
        ('[{"name": "a", "ms": 1},\n{"name": ', 2, "cut short"),
    ],
)
def test_doubt_is_an_error_with_its_line_and_remedy(load, content, line, cause):
    with pytest.raises(TraceError, match=cause) as caught:
        load(content)
    assert f"trace.dat, line {line}:" in str(caught.value)
    assert not isinstance(caught.value, NotATraceError)


@pytest.mark.parametrize(
    "content", ["Some notes.\nMore notes.\n", "name,age\nAda,36\n", '{"lr": 0.1}', b"\0\1\2\3" * 9]
)
def test_other_files_are_no_traces(load, content):
    with pytest.raises(NotATraceError):
        load(content)


def test_other_columns_are_kept_and_theoretical_flops_are_not_flops(load):
    run = load("name,time (us),Theoretical Flops,Algorithm\nconv,5,100,winograd\nconv,7,100,\n")
    assert run.values("Theoretical Flops") == [100, 100]
    assert run.values("Algorithm") == ["winograd", None]
    assert run.values("flops") == [None, None]


def test_units_of_other_known_columns(load):
    run = load("name,time (us),GFLOPs,Peak memory (MiB),Memory\nconv,5,1.5,2,7\n")
    assert (run.values("flops"), run.values("peak_bytes")) == ([1.5e9], [2 * 2**20])
    assert not run.has("allocated_bytes")
    assert "“Memory” is shown but not used" in notes(run)


def test_a_stated_total_stands_beside_the_sum(load):
    run = load(TABLE + "Total,,350\n")
    assert (run.numbers("duration_us").sum(), run.stated_total_us) == (400, 350)


def test_layers_named_like_totals_stay(load):
    assert load(TABLE + "total,Add,7\nmean,ReduceMean,3\n").values("name")[2:] == ["total", "mean"]
    assert load("name,time (us)\na,1\nb,2\nsum,9\n").values("name") == ["a", "b", "sum"]


def test_missing_and_impossible_times_are_unknown(load):
    run = load(TABLE + "a,Add,n/a\nb,Add,-5\nc,Add,inf\n")
    assert run.values("duration_us") == [300, 100, None, None, None]
    assert "2 rows with a negative or infinite time (line 5 and line 6)" in notes(run, "warning")


def test_rows_of_many_calls_add_up_by_their_totals(load):
    run = load("op,calls,avg (us),total (us)\nconv,10,5,50\nrelu,20,1,20\n")
    assert (run.basis, run.values("duration_us")) == ("capture", [50, 20])


def test_a_second_table_is_not_added_to_the_first(load):
    run = load(TABLE + "\ntype,time (us)\nConv,300\n")
    assert run.values("duration_us") == [300, 100]
    assert "second table starts at line 5" in notes(run, "warning")


def test_a_broken_gzip_stream_is_refused(load):
    with pytest.raises(TraceError, match="cut short"):
        load(gzip.compress(TABLE.encode() * 50)[:-12])


@given(
    hundredths=st.lists(st.integers(0, 10**9), min_size=1, max_size=8),
    marks=st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]),
)
def test_any_locale_gives_the_numbers_back(tmp_path_factory, hundredths, marks):
    cells = [f"{n // 100:,}".replace(",", marks[0]) + f"{marks[1]}{n % 100:02}" for n in hundredths]
    path = tmp_path_factory.mktemp("locale") / "table.csv"
    path.write_text("name;time (us)\n" + "".join(f"layer;{cell}\n" for cell in cells))
    assert layerbook.load(path).values("duration_us") == pytest.approx([n / 100 for n in hundredths])
