import re

import pytest

from helpers import DATA, notes
from layerbook.analysis.totals import totals_of

CPU = (DATA / "cnn_shapes_flops.txt").read_text()
GPU = """
Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  \
CUDA total  CUDA time avg  # of Calls
forward  0.00%  0.000us  0.00%  0.000us  0.000us  90.000us  90.00%  90.000us  90.000us  1
forward  10.00%  100.000us  100.00%  1.000ms  1.000ms  0.000us  0.00%  100.000us  100.000us  1
aten::mm  50.00%  500.000us  50.00%  500.000us  250.000us  70.000us  70.00%  70.000us  35.000us  2
sgemm_128x64  0.00%  0.000us  0.00%  0.000us  0.000us  70.000us  70.00%  70.000us  35.000us  2
Self CPU time total: 1.000ms
Self CUDA time total: 100.000us
"""


@pytest.mark.parametrize("content", [CPU, re.sub(" +", " ", CPU), CPU + CPU], ids=["aligned", "squeezed", "twice"])
def test_rows_add_up_to_the_footer(load, content):
    run = load(content)
    assert totals_of(run).duration_us == pytest.approx(15_928, rel=0.001)
    assert (run.rows, run.basis, notes(run, "warning")) == ("operator", "capture", "")


def test_throughput_goes_by_total_time(load):
    convolution = load(CPU).layers.set_index("name").loc["aten::conv2d"].iloc[0]
    assert convolution["gflops_per_s"] == pytest.approx(14.156e6 / 3.818e-3 / 1e9)


def test_device_time_counts_once_and_hidden_rows_stay_visible(load):
    run = load(GPU)
    assert dict(zip(run.values("name"), run.values("duration_us"), strict=True)) == {
        "forward": 0,
        "aten::mm": 70,
        "(not listed)": 30,
    }
    assert ([kernel.name for kernel in run.kernel_rows], run.capture.kernel_us) == (["sgemm_128x64"], 100)


def test_a_missing_footer_is_a_warning(load):
    assert "footer is missing" in notes(load(CPU.partition("Self CPU time total")[0]), "warning")
