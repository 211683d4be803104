import json

import pytest

import layerbook
from helpers import notes, write
from layerbook import TraceError
from layerbook.build import build_site

PROFILE = """[
  { "count" : 10 }
, { "name" : "Conv_0 + Relu_1", "timeMs" : 2, "averageMs" : 0.2, "medianMs" : 0.2, "percentage" : 80 }
, { "name" : "Reformatting CopyNode for Conv_2", "timeMs": 0.5, "averageMs": 0.05, "medianMs": 0.05, "percentage": 20 }
]"""
CONVOLUTION = {
    "Name": "Conv_0 + Relu_1",
    "LayerType": "CaskConvolution",
    "ParameterType": "Convolution",
    "Inputs": [{"Dimensions": [2, 3, 8, 8], "Format/Datatype": "Channel major FP16 format"}],
    "Outputs": [{"Dimensions": [2, 4, 8, 8], "Format/Datatype": "Half"}],
    "OutMaps": 4,
    "Weights": {"Type": "Half", "Count": 108},
}
NAME_LAST = """Time(ms)  Avg.(ms)  Median(ms)  Time(%)  Layer
2.00  0.2000  0.2000  80.0  Conv 0 + Relu 1
0.50  0.0500  0.0500  20.0  7
2.50  0.2500  0.2500  100.0  Total"""
NAME_FIRST = """Layer  Time (ms)  Avg. Time (ms)  Time %
Conv 0 + Relu 1  2.00  0.2000  80.0
7  0.50  0.0500  20.0
Total  2.50  0.2500  100.0"""


def log(table):
    lines = ["Model: /home/ada/net.onnx", "Selected Device: Tesla T4", "Latency: min = 0.2 ms, median = 0.23 ms"]
    lines += ["=== Profile (10 iterations ) ===", *table.split("\n")]
    return "".join(f"[01/02/2026-10:00:00] [I] {line}\n" for line in lines)


def with_graph(folder, layer):
    files = {"net.profile.json": PROFILE, "net.graph.json": json.dumps({"Layers": [layer]})}
    return layerbook.load(write(folder, files) / "net.profile.json")


def test_a_profile_alone(load):
    run = load(PROFILE)
    assert (run.values("duration_us"), run.values("family")) == ([200, 50], ["convolution", "data movement"])
    assert "--exportLayerInfo" in notes(run, "limit")


def test_unescaped_names(load):
    assert load(PROFILE.replace("Conv_0", 'a["b"]\\c')).values("name")[0] == 'a["b"]\\c + Relu_1'


def test_the_graph_adds_types_shapes_and_flops_and_gets_no_page(tmp_path):
    run = with_graph(tmp_path, CONVOLUTION)
    first = [run.values(key)[0] for key in ("type", "output_shape", "precision", "flops")]
    assert first == ["Convolution", "[2,4,8,8]", "fp16", 2 * (2 * 4 * 8 * 8) * (3 * 3 * 3)]
    site = build_site(tmp_path)
    assert (len(site.entries), site.problems, site.passed_over) == (1, [], [])


@pytest.mark.parametrize("kind", ["ConvActPool", "CaskDeconvolutionV2"])
def test_no_flops_where_the_formula_does_not_hold(tmp_path, kind):
    assert not with_graph(tmp_path, CONVOLUTION | {"LayerType": kind}).has("flops")


@pytest.mark.parametrize("table", [NAME_LAST, NAME_FIRST])
def test_the_table_in_a_log(load, table):
    run = load(log(table))
    assert (run.values("name"), run.values("duration_us")) == (["Conv 0 + Relu 1", "7"], [200, 50])
    assert (run.fact("device"), run.step_us, run.stated_total_us) == ("Tesla T4", 230, 250)
    assert "ada" not in repr([run.facts, run.notes])


def test_a_cut_log_is_refused(load):
    with pytest.raises(TraceError, match="cut short"):
        load(log(NAME_LAST.rpartition("\n")[0]))
