import json
import random

import pytest

import layerbook
from fuzzing import exercise, mutate, unpacked
from helpers import DATA, GOOGLENET, layers_csv
from native_files import nsys_export, rocpd, xplane_of_gpu
from tracing import kineto, launch, module, op, process, span, step

PYTORCH = [
    [
        step(n, t, 90),
        module("Linear_0", t + 1, 50),
        op("aten::mm", t + 2, 40, [[4, 8], [8, 2]]),
        *launch("gemm", t + 3, t + 9, 20),
    ]
    for n, t in enumerate((0, 100, 200))
]
TENSORFLOW = [process(0, "/job:localhost/cpu:0 Compute")] + [
    span(kind, ts, 5, "Op", 0, 0) | {"args": {"name": name, "op": kind}}
    for kind, name, ts in (("NoOp", "_SOURCE", 0), ("MatMul", "fc", 9), ("Relu", "act", 20))
]
MXNET = [process(0, "cpu/0")] + [
    {"name": "Convolution", "cat": "operator", "ph": phase, "ts": ts, "pid": 0, "tid": 1}
    for phase, ts in zip("BEBE", (10, 35, 40, 60), strict=True)
]
SAMPLES = {
    path.name: unpacked(path)
    for path in (*DATA.iterdir(), GOOGLENET)
    if path.is_file() and path.stat().st_size < 40_000 and path.suffix != ".md"
}
SAMPLES |= {
    name: text.encode()
    for name, text in {
        "table": layers_csv(),
        "records": json.dumps(
            [{"name": "a", "time_ms": 1.5, "flops": 7}, {"name": "b", "time_ms": 2, "flops": 9}], indent=1
        ),
        "pytorch": kineto(*PYTORCH),
        "tensorflow1": json.dumps({"traceEvents": TENSORFLOW}, indent=1),
        "mxnet": json.dumps({"traceEvents": MXNET}, indent=1),
        "chrome": json.dumps([span("outer", 0, 90, "x"), span("inner", 10, 60, "x")], indent=1),
        "tensorrt": '[\n{"count": 10},\n{"name": "Conv_0", "timeMs": 2, "averageMs": 0.2, "percentage": 100}\n]',
        "nsys": 'Time (%),Total Time (ns),Instances,Name\n75.0,3000,2,"void gemm<1>(int)"\n25.0,1000,5,relu\n',
        "ncu": '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'
        '"0","gemm","gpu__time_duration.sum","usecond","12.5"\n"0","gemm","dram__bytes_read.sum","byte","4096"\n',
    }.items()
}
SAMPLES |= {
    "nsys export": nsys_export(),
    "rocpd": rocpd(),
    "xplane": xplane_of_gpu(),
    "rocprof": b"Kernel_Name,Start_Timestamp,End_Timestamp\ngemm,1000,9000\nrelu,9500,9900\n",
    "ncu text": b"k() (1, 1, 1)x(1, 1, 1), Context 1, Stream 7\n---\nDuration   us   2.5\nElapsed Cycles   cycle   9\n",
}


@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_a_mutated_sample_gives_a_run_or_a_clear_error(name, load, tmp_path):
    original, runs = load(SAMPLES[name]), 0
    for seed in range(15):
        (tmp_path / "mutant").write_bytes(mutate(SAMPLES[name], random.Random(seed)))
        runs += exercise(tmp_path / "mutant", original) is not None
    assert runs, "no mutant got past the reader, so the pages went untested"


def test_a_kernel_without_a_name_can_be_compared(load, tmp_path):
    original = load(SAMPLES["nsys"])
    (tmp_path / "mutant").write_bytes(SAMPLES["nsys"].replace(b"relu", b""))
    assert exercise(tmp_path / "mutant", original).values("duration_us") == [3, 1]


def test_a_tensorflow_timeline_without_operators_is_refused(load):
    unfinished = [*TENSORFLOW[:1], *(event | {"ph": "i"} for event in TENSORFLOW[1:]), span("x", 0, 1, "other")]
    with pytest.raises(layerbook.TraceError) as caught:
        load(json.dumps({"traceEvents": unfinished}))
    assert caught.value.__cause__ is None


def test_an_absurd_kernel_time_is_refused(load):
    with pytest.raises(layerbook.TraceError, match="too large or too small"):
        load(SAMPLES["nsys"].replace(b"3000", b"1e-300"))


def test_events_may_open_with_any_key(load):
    events = [{"colour": "red", **span("work", 10 * n, 3, "x")} for n in range(12_000)]
    assert load(json.dumps(events)).capture.operator_us == 36_000
