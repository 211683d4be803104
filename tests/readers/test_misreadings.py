"""Tables and logs that look like something else."""

import json

import pytest

import layerbook
from helpers import DATA, write
from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.module_tree import module_tree
from layerbook.analysis.summary import summarise
from layerbook.report.run_page.kernels import _kernels, _operators
from layerbook.report.widgets import Table
from tracing import kineto, launch, op, step

NVPROF = """Type,Time(%),Time,Calls,Avg,Name
,%,ms,,ms,
GPU activities,75,3.0,3,1.0,sgemm
API calls,90,90.0,2,45.0,cudaMalloc
"""
NCU = """"ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"
"0","1","scale","Speed Of Light","{}","us","20.00"
{}"0","1","scale","Launch","Block Size","","256"
"""


@pytest.mark.parametrize(
    ("content", "times", "basis"),
    [
        (
            json.dumps({"top": [{"name": "b", "ms": 2}], "all": [{"name": "a", "ms": 1}, {"name": "b", "ms": 2}]}),
            [1000, 2000],
            "step",
        ),
        ("name,count,sum (us),mean (us)\na,100,900,9\nb,1,50,50\n", [900, 50], "capture"),
        ("name,calls,avg (us)\na,50,10\nb,1,20\n", [500, 20], "capture"),
        ("name,calls,avg (us)\na,50,10\nb,50,20\n", [10, 20], "step"),
        (NVPROF, [3000], "capture"),
        ("name,total time (us)\ngemm,5\nhipLaunchKernel,70\n", [5], "step"),
        ("Layer times (ms)\nname,time\na,1.5\n", [1500], "step"),
        ("# All times in microseconds\nname,time\na,1.5\n", [1.5], "step"),
        ("name,start (ms),end (ms)\na,10,12.5\nb,13,14\n", [2500, 1000], "capture"),
        (NCU.format("Duration (gpu__time_duration.sum)", ""), [20], "capture"),
        (NCU.format("Duration", '"GPU ID","GPU Name"\n"0","Some GPU"\n'), [20], "capture"),
    ],
)
def test_the_right_times_are_read(load, content, times, basis):
    run = load(content)
    assert (run.values("duration_us"), run.basis) == (pytest.approx(times), basis)


@pytest.mark.parametrize(
    ("end", "is_cut"),
    [("b/re", True), ("b,Re", True), ("b,Relu,", True), ("b,Relu,7", False), ("Made by a script", False)],
)
def test_a_table_that_ends_within_a_row_is_not_ranked(load, end, is_cut):
    run = load(f"name,type,time (us)\na,Conv,400\n{end}")
    assert summarise(Evidence(run)).misleading == is_cut


PRINTED = """Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  \
CPU Mem  Self CPU Mem  # of Calls  Input Shapes  Total MFLOPs
aten::mm  20.00%  2.000ms  20.00%  2.000ms  2.000ms  1.00 MB  1.50 KB  1  [[4, 8], [8, 2]]  14.156
Self CPU time total: 10.000ms"""


@pytest.mark.parametrize("line_of", ["{1}", "[rank0]:   {1}", "12:00:0{0} INFO  {1}", '    "   {1} \\n",'])
def test_a_printed_table_in_a_log_or_a_notebook(load, line_of):
    run = load("\n".join(line_of.format(*line) for line in enumerate(PRINTED.split("\n"))))
    first = [run.values(key)[0] for key in ("name", "input_shape", "flops", "allocated_bytes")]
    assert first == ["aten::mm", "[[4, 8], [8, 2]]", pytest.approx(14_156_000), 1536]


def test_a_printed_tables_shares_count_its_hidden_rows(load):
    assert cells(_operators(load(PRINTED)), "share_pct") == [20]


def cells(table, key):
    return list(table.data[key])


def test_copies_are_ranked_with_kernels(load):
    work = [*launch("gemm", 2, 10, 5), *launch("Memcpy HtoD", 4, 20, 60, cat="gpu_memcpy")]
    assert cells(_kernels(load(kineto(step(1, 0, 100), op("aten::mm", 1, 8), work)), Table()), "duration_us") == [60, 5]


NSYS = """Time (%),Total Time (ns),Num Calls,Name
9.0,900,10,cudaLaunchKernel
9.0,900,4,cudaGraphLaunch_v10000

Time (%),Total Time (ns),Instances,Name
100.0,2000,{},fill

Time (%),Total Time (ns),Count,Operation
100.0,7000,1,[CUDA memcpy Host-to-Device]
"""


@pytest.mark.parametrize(("kernels", "is_doubted"), [(10, True), (50, False)])
def test_an_nsys_log_has_its_copies_and_doubts_graphs_without_kernels(load, kernels, is_doubted):
    run = load(NSYS.format(kernels))
    assert (run.values("duration_us"), run.capture.kernel_us) == ([2, 7], 2)
    assert any("--cuda-graph-trace=node" in note.text for note in run.notes) == is_doubted


def test_litert_with_a_single_delegate_node(load):
    run = load(
        "INFO: [main.h:80] Inference (avg): 3.10 ms (300 runs)\n==== Run Order ====\n"
        "[node type]\t[avg ms]\t[%]\t[Name]\nTfLiteGpuDelegateV2\t3.0\t100%\t[out]:9\n==== Top ====\n"
    )
    assert (run.step_us, any("hides all the operators" in note.text for note in run.notes)) == (3100, True)


def test_openvinos_json_is_the_mean_of_its_requests(load):
    node = {"name": "c", "node_type": "Convolution", "status": "Status.EXECUTED", "exec_type": "jit_f32"}
    requests = [{"nodes": [node | {"real_time": time}]} for time in ("1.000", "2.000")]
    assert load(json.dumps({"detailed_performance": requests})).values("duration_us") == [1500]


def test_openvinos_benchmark_report_gives_latency_and_device(tmp_path):
    report = (
        "Configuration setup\ntarget device;NPU\nbatch size;2\n\nExecution results\nlatency (ms);4.25\navg latency;5\n"
    )
    name = "benchmark_average_counters_report.csv"
    write(tmp_path, {name: (DATA / "tiny_avg.csv").read_bytes(), "benchmark_report.csv": report})
    run = layerbook.load(tmp_path / name)
    assert (run.step_us, run.fact("device"), run.fact("batch_size")) == (4250, "NPU", 2)


@pytest.mark.parametrize(
    ("names", "has_tree"), [("Conv_0 + Relu_1|Conv_2|Gemm_3", False), ("s1_conv|s1_relu|s2_conv", True)]
)
def test_a_type_and_a_counter_are_no_modules(load, names, has_tree):
    run = load("name,time (us)\n" + "".join(f"{name},5\n" for name in names.split("|")))
    assert (module_tree(run) is not None) == has_tree


@pytest.mark.parametrize(
    ("name", "category", "is_hot"), [("scan", "kernel", True), ("Memcpy HtoD", "gpu_memcpy", False)]
)
def test_a_copy_is_no_hot_kernel(load, name, category, is_hot):
    events = [step(1, 0, 320), op("aten::mm", 1, 8), *launch("gemm", 2, 10, 5)]
    for n in range(1, 31):  # the host is far ahead, so this work is the step
        events += [op("aten::to", 10 * n, 8), *launch(name, 10 * n + 1, 100 * n, 99, cat=category)]
    assert ("hot-kernel" in {finding.rule for finding in find(Evidence(load(kineto(events))))}) == is_hot
