import json

import pytest

import layerbook
from helpers import DATA, notes
from tracing import process, self_times, span


def test_onnxruntime_counts_a_loops_body_once():
    file = DATA / "1.32.0_loop_if.json"
    events = json.loads(file.read_text())
    run = layerbook.load(file)
    outer = {f"{name}_kernel_time" for name in ("pre", "loop", "branch")}
    assert run.values("name") == ["pre", "loop", "branch"]
    assert run.capture.operator_us == sum(event["dur"] for event in events if event["name"] in outer)
    assert self_times(run)["MatMul"] == sum(event["dur"] for event in events if "matmul" in event["name"])


def test_onnxruntime_flops_need_no_packed_weights():
    layers = layerbook.load(DATA / "minilm_b1.json.gz").layers.set_index("name")
    key = layers.loc["/encoder/layer.0/attention/self/key/MatMul"]
    assert (key["flops"], key["tensor_bytes"]) == (2 * 128 * 384 * 384, 4 * (2 * 128 * 384 + 384 * 384))
    assert layerbook.load(DATA / "1.32.0_cnn.json").values("flops")[0] == 2 * (16 * 64 * 64) * (3 * 3 * 3)


def test_onnxruntime_kernels_join_their_node_and_cpu_nodes_keep_their_time(load):
    events = [
        span("model_run", 0, 100, "Session"),
        span("a_kernel_time", 1, 5, "Node", op_name="Conv", provider="CUDAExecutionProvider"),
        span("conv_kernel", 4, 40, "Kernel", -1, -1, parent_name="a_kernel_time"),
        span("b_kernel_time", 50, 7, "Node", op_name="NonZero", provider="CPUExecutionProvider"),
    ]
    run = load(json.dumps(events))
    assert (run.values("duration_us"), run.values("gpu_us")) == ([40, 7], [40, 0])
    assert "timed as they are launched" in notes(load(json.dumps(events[:2])))


def test_tensorflow1_counts_each_kernel_once(load):
    names = ["/job:localhost/gpu:0", "/gpu:0/stream:all", "/gpu:0/stream:7", "/gpu:0/memcpy"]
    events = [process(pid, f"{name} Compute") for pid, name in enumerate(names)]
    for start in (0, 1000):
        nodes = [
            ("NoOp", "_SOURCE", 0, 0, 1),
            ("MatMul", "fc", 0, 2, 5),
            ("MatMul", "fc", 1, 9, 30),
            ("MatMul", "fc", 2, 9, 30),
        ]
        nodes += [("MEMCPYHtoD", "edge", pid, 50, 4) for pid in (2, 3)]
        events += [
            span(op, start + ts, dur, "Op", 0, pid) | {"args": {"name": node, "op": op}}
            for op, node, pid, ts, dur in nodes
        ]
    shape = "dtype: DT_FLOAT shape { dim { size: 8 } dim { size: 10 } } allocation_description { requested_bytes: 320 }"
    events.append(
        {"ph": "O", "cat": "Tensor", "name": "fc", "ts": 9, "args": {"snapshot": {"tensor_description": shape}}}
    )
    run = load(json.dumps({"traceEvents": events}))
    assert (run.format, run.capture.steps, run.capture.kernel_us) == ("tensorflow1", 2, 60)
    assert (run.values("name"), run.values("duration_us")) == (["_SOURCE", "fc", "edge"], [0, 30, 4])
    assert (run.values("output_shape")[1], run.values("output_bytes")[1]) == ("[8,10]", 320)


def test_jax_on_a_cpu():
    run = layerbook.load(DATA / "jax_cpu.trace.json.gz")
    assert (run.format, run.fact("framework"), run.capture.steps) == ("xprof", "JAX", 3)
    assert run.layers.set_index("name").loc["dot", "duration_us"] == pytest.approx(
        223.179
    )  # of 227.088, 114.663 and this


def test_xprof_reads_only_the_streams_of_a_gpu(load):
    def thread(tid, name):
        return {"ph": "M", "name": "thread_name", "pid": 2, "tid": tid, "args": {"name": name}}

    events = [
        process(1, "/host:CPU"),
        process(2, "/device:GPU:0"),
        thread(1, "Stream #1(Kernel)"),
        thread(2, "XLA Ops"),
    ]
    events += [
        span("MatMul", 0, 9, None, long_name="dense/MatMul:MatMul"),
        span("launch", 2, 1, None, correlation_id="5"),
    ]
    events += [span("sgemm", 10, 20, None, tid, 2, correlation_id="5") for tid in (1, 2)]
    events += [span(name, ts, 4, None, 1, 2, hlo_op="cudnn-conv.1") for name, ts in (("im2col", 40), ("gemm", 50))]
    run = load(json.dumps({"traceEvents": [*events, {}]}))
    assert (run.values("name"), run.values("duration_us")) == (["dense/MatMul", "cudnn-conv.1"], [20, 8])


def test_mxnet_ignores_the_asynchronous_twins_and_idle_devices(load):
    events = [process(0, "cpu/0"), process(1, "gpu/0")]
    for phase, ts, pid in (("B", 10, 0), ("E", 35, 0), ("b", 10, 2**63 + 5), ("e", 35, 2**63 + 5)):
        events.append(
            {"name": "_backward_Convolution", "cat": "operator", "ph": phase, "ts": ts, "pid": pid, "tid": 2**63 + 9}
        )
    run = load(json.dumps({"traceEvents": events})[:-2])
    assert (run.format, run.fact("device"), run.values("duration_us")) == ("mxnet", "CPU", [25])
    assert run.values("phase") == ["backward"]


def test_any_other_trace_counts_self_times(load):
    events = [span("step 1", 0, 100, "x"), span("encoder", 0, 90, "x"), span("conv", 10, 60, "x")]
    run = load(json.dumps(events))
    assert (run.format, run.basis, run.step_us) == ("chrome", "step", 100)
    assert (run.values("duration_us"), run.values("module")) == ([30, 60], [None, "encoder"])
