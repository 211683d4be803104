import csv
import io

import pytest

from helpers import notes
from layerbook import TraceError
from layerbook.analysis.totals import totals_of
from layerbook.model.errors import NotATraceError

INSTRUCTIONS = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum"
NVTX = "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"


def quoted(rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return "==PROF== Connected to process 7 (/home/ada/app)\n" + text.getvalue()


def details(*launches, ranges=None):
    rows = [
        [
            "ID",
            "Process ID",
            "Host Name",
            NVTX,
            "Kernel Name",
            "Section Name",
            "Metric Name",
            "Metric Unit",
            "Metric Value",
        ]
    ]
    for number, metrics in enumerate(launches):
        rows += [[number, 7, "ada-box", ranges[number] if ranges else "", f"k{number}", "S", *one] for one in metrics]
    return quoted(rows)


@pytest.mark.parametrize(
    ("time", "count"), [("1,234.50", "2,000"), ("1.234,50", "2.000"), ("1 234,50", "2 000"), ("1234.50", "2000")]
)
def test_ncu_in_any_locale(load, time, count):
    metrics = [
        ("gpu__time_duration.sum", "usecond", time),
        (INSTRUCTIONS.format("ffma"), "inst", count),
        (INSTRUCTIONS.format("fadd"), "inst", "5"),
        ("derived__smsp__sass_thread_inst_executed_op_ffma_pred_on_x2", "inst", "999"),
        ("dram__bytes_read.sum", "Kbyte", "3"),
        ("dram__bytes_write.sum", "byte", "20"),
        ("sm__inst_executed_pipe_tensor.sum", "inst", "0"),
    ]
    run = load(details(metrics))
    totals = totals_of(run)
    assert (totals.duration_us, totals.flops, totals.dram_bytes) == (pytest.approx(1234.5), 4005, 3020)
    assert "flops" not in run.origins
    assert "ada" not in repr([run.facts, run.notes, run.layers.to_dict()])


def test_ncu_raw_page_with_rates_in_a_german_locale(load):
    rate, peak = (
        INSTRUCTIONS.format("ffma") + ".per_cycle_elapsed",
        INSTRUCTIONS.format("ffma")[:2] + INSTRUCTIONS.format("ffma")[4:],
    )
    metrics = [
        ("gpu__time_duration.sum", "ms", "2.000000"),
        ("smsp__cycles_elapsed.avg.per_second", "Ghz", "1.500000"),
        (rate, "inst/cycle", "10.000000"),
        (peak + ".peak_sustained", "inst/cycle", "3.072"),
        ("dram__bytes.sum.per_second", "Gbyte/s", "4.000000"),
        ("device__attribute_display_name", "", "Tesla T4"),
    ]
    run = load(quoted(zip(("ID", "", "0"), ("Process ID", "", "7"), ("Kernel Name", "", "k"), *metrics, strict=True)))
    assert (run.values("flops"), run.values("dram_bytes")) == ([pytest.approx(2 * 10 * 3e6)], [pytest.approx(8e6)])
    assert (run.fact("device"), run.fact("peak_gflops")) == ("Tesla T4", pytest.approx(2 * 3072 * 1.5))
    assert run.origins["flops"] == "lower bound"


def test_ncu_tensor_counters_count_once(load):
    paths = {
        "src_fp16_dst_fp32": 100,
        "src_fp16_dst_fp32_sparsity_off": 100,
        "op_hmma_src_fp16_dst_fp32": 100,
        "src_int8": 7,
    }
    run = load(details([("Duration", "us", "1"), *((f"sm__ops_path_tensor_{p}.sum", "", n) for p, n in paths.items())]))
    assert (run.values("flops"), run.fact("precision"), run.origins.get("flops")) == ([100 + 7], "fp16", None)


def test_ncu_gives_the_tensor_cores_their_own_peak(load):
    tensor = "sm__ops_path_tensor_src_fp16_dst_fp32"
    metrics = [
        ("Duration", "us", "1"),
        ("sm__cycles_elapsed.avg.per_second", "Ghz", "2"),
        (f"{tensor}.sum", "", 1000),
        (f"{tensor}.sum.peak_sustained", "", 4000),
        ("sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained", "inst/cycle", 100),
    ]
    assert load(details(metrics)).values("peak_gflops") == pytest.approx([4000 * 2])


def test_ncu_ranges_become_layers_and_labels_go_by_their_unit(load):
    def stack(*names):
        return "7 " + " ".join(f'"<default domain>:{name}:none:none:RGB:0xff:ASCII:{name}"' for name in names)

    launch = [("Memory Throughput", "%", "88"), ("Duration", "us", "10"), ("Memory Throughput", "Gbyte/s", "2")]
    run = load(details(launch, launch, launch, ranges=[stack("net", "aten::mm")] * 2 + [stack("net", "head")]))
    assert (run.values("name"), run.values("module"), run.values("launches")) == (
        ["aten::mm", "head"],
        ["net"] * 2,
        [2, 1],
    )
    assert run.values("dram_bytes") == pytest.approx([40_000, 20_000])


def test_ncu_summary_multiplies_by_invocations(load):
    header = [
        "Process ID",
        "Kernel Name",
        "Invocations",
        "Section Name",
        "Metric Name",
        "Metric Unit",
        "Minimum",
        "Maximum",
        "Average",
    ]
    run = load(quoted([header, [7, "k", 4, "S", "Duration", "us", "1.00", "9.00", "2.50"]]))
    assert (run.capture.kernel_us, run.capture.kernel_launches) == (pytest.approx(10), 4)


def test_ncu_failed_launches(load):
    assert "1 launch with no duration" in notes(
        load(details([("Duration", "us", "nan")], [("Duration", "us", "1")])), "warning"
    )
    with pytest.raises(TraceError, match="gpu__time_duration"):
        load(details([("Achieved Occupancy", "%", "50")]))


KERNELS = 'Time (%),Total Time (ns),Instances,Name\n75.0,3000,2,"fwd/void gemm<1, 2>(int)"\n25.0,1000,5,relu\n'
API = "Time (%),Total Time (ns),Num Calls,Name\n100.0,9000,7,cudaLaunchKernel\n"
COLUMNS = """
 ** CUDA GPU Kernel Summary (cuda_gpu_kern_sum):

 Time (%)  Total Time (ns)  Instances           Name
 --------  ---------------  ---------  ------------------------
     75,0            3.000          2  fwd/void gemm<1, 2>(int)
     25,0            1.000          5  relu

"""


@pytest.mark.parametrize(
    "content", [KERNELS, COLUMNS, f"Processing [a]\n{API}\nProcessing [a]\n{KERNELS}\nProcessing [a]\n{KERNELS}"]
)
def test_nsys_kernel_summary(load, content):
    run = load(content)
    assert (run.rows, run.basis, run.capture.kernel_us, run.capture.kernel_launches) == ("kernel", "capture", 4, 7)
    assert (run.values("name"), run.values("module")) == (["gemm", "relu"], ["fwd", None])


def test_nsys_trace_keeps_copies_apart_and_knows_idle_time(load):
    rows = ["Start(sec),Duration(nsec),CorrId,GrdX,Device,Name", "1.0,4000,1,8,Tesla T4 (0),gemm"]
    run = load("\n".join([*rows, "1.000009,1000,2,,Tesla T4 (0),[CUDA memcpy DtoH]"]))
    assert (run.capture.kernel_us, run.fact("device"), run.step_us, run.step_rows[0].gpu_busy_us) == (
        4,
        "Tesla T4",
        10,
        5,
    )


@pytest.mark.parametrize(
    "content",
    [
        API,
        "Time (%),Total Time (ns),Instances,Style,Range\n100.0,9000,7,PushPop,:forward\n",
        "NVTX Range,Kern Inst,Total Time (ns),StdDev (ns),Kernel Name\n:a,1,5,0.0,k\n:b,1,5,0.0,k\n",
    ],
)
def test_nsys_host_and_nested_reports_are_no_gpu_time(load, content):
    with pytest.raises(NotATraceError, match="cuda_gpu_kern_sum"):
        load(content)


def test_declared_steps_divide_a_capture(load):
    run = load(KERNELS, meta="steps: 2")
    assert (run.basis, run.values("duration_us"), run.capture.kernel_us) == ("step", [1.5, 0.5], 4)
