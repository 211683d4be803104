import re

import pytest

import layerbook
from helpers import DATA, notes
from layerbook import TraceError
from layerbook.analysis.totals import total

LOG = (DATA / "layout.log").read_text()
TFLITE = {
    "log": LOG,
    "csv": (DATA / "layout.csv").read_text(),
    "pasted": LOG.replace("\t", " "),
    "logcat": re.sub(r"(?m)^(INFO: )?", "01-02 10:00:00.000  123  123 I tflite  : ", LOG),
}


@pytest.mark.parametrize("content", TFLITE.values(), ids=TFLITE)
def test_tflite_adds_up_to_its_own_timings_line(load, content):
    run = load(content)
    assert total(run, "duration_us") == pytest.approx(3600)
    assert (run.values("type")[2], run.values("duration_us")[2]) == (
        "Convolution (NHWC, F32) IGEMM",
        pytest.approx(1800),
    )
    assert run.values("name")[2] == "Delegate/Convolution (NHWC, F32) IGEMM:2"


def test_tflite_publishes_the_graphs_name_but_not_its_path(load):
    run = load(LOG)
    assert (run.fact("model"), run.step_us) == ("net", 3655.2)


def test_tflite_never_passes_initialisation_off_as_a_run(load):
    with pytest.raises(TraceError, match="only the initialisation"):
        load(LOG.partition("Operator-wise")[0])


@pytest.mark.parametrize("name", ["tiny_avg.csv", "tiny_detailed_2req.csv"])
def test_openvino_adds_up_to_the_mean_of_its_totals(name):
    stated = [float(ms) * 1000 for ms in re.findall(r"Total;;;;([\d.]+)", (DATA / name).read_text())]
    assert total(layerbook.load(DATA / name), "duration_us") == pytest.approx(sum(stated) / len(stated), rel=0.005)


def test_openvino_sorted_report_has_no_order():
    run = layerbook.load(DATA / "tiny_sorted.csv")
    assert (run.ordered, round(total(run, "duration_us") / 1000, 2)) == (False, 0.95)


@pytest.mark.parametrize(
    "content",
    [
        "layerName,execStatus,layerType,execType,realTime (ms),cpuTime (ms)\na,b,EXECUTED,Convolution,jit_FP32,1.5,0\n",
        "layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);\n"
        "a,b;EXECUTED;Convolution;x;0:00:00.001500;0;\n",
        "layerName;execStatus;layerType;execType;realTime (µs);cpuTime (µs)\na,b;EXECUTED;Convolution;x;1500;0\n",
        "[ INFO ] a,b  EXECUTED  layerType: Convolution   execType: jit   realTime (ms): 1.500  cpuTime (ms): 1.500\n",
    ],
)
def test_openvino_layouts(load, content):
    run = load(content)
    assert (run.format, run.values("name"), run.values("duration_us")) == ("openvino", ["a,b"], [pytest.approx(1500)])
    assert "no shapes" in notes(run, "limit")


def test_tflite_refuses_a_csv_whose_columns_were_changed(load):
    with pytest.raises(TraceError, match="`name` must be the last column"):
        load((DATA / "layout.csv").read_text().replace(" name\n", " name, note\n"))
