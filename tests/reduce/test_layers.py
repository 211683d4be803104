import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import codes, shown, write
from layerbook.analysis.module_tree import module_tree
from layerbook.analysis.totals import totals_of
from layerbook.reduce import align
from simulation import simulate
from tracing import kineto, launch, module, op, ort, span, step


def products(*steps):
    """Each step lists square products by their size. Each takes as many microseconds."""

    def body(cpu, number):
        cpu.op("aten::relu", 1000)
        for size in steps[number]:
            cpu.op("aten::mm", size, dims=[[size, size], [size, size]])

    return simulate(len(steps), body).trace()


def test_an_extra_call_does_not_shift_the_later_ones(load):
    run = load(products([10, 80, 30], [10, 4, 80, 30], [80, 30], [10, 80, 30]))
    assert run.values("duration_us") == [1000, 7.5, 1, 80, 30]
    assert run.values("flops")[3] == 2 * 80**3


def test_calls_that_change_places_keep_their_layers(load):
    assert load(products([10, 80], [80, 10], [10, 80])).values("max_us") == [1000, 10, 80]


def test_strangers_in_one_gap_stay_apart_but_a_resized_call_does_not(load):
    def body(cpu, number):
        cpu.op("aten::mm", 50, dims=[[[8, 64], [64, 64]], [[8, 32], [32, 16]]][number])
        for name in "abcd" + "e" * number:
            cpu.op(f"aten::{name}", 200 if name != "e" else 2)
            if name == "b":
                cpu.op("aten::mm", 50, dims=[[5 + number, 7], [7, 7]])

    layers = load(simulate(2, body).trace()).layers.query("type == 'aten::mm'")
    assert sorted(layers["duration_us"]) == [25, 25, 50]


@given(*[st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=30)] * 2)
def test_a_match_keeps_labels_and_gives_no_layer_two_calls(layers, calls):
    (layer_label, layer_shape), (label, shape) = np.array(layers).T, np.array(calls).T
    matched = align.match(layer_label, layer_shape, label, shape, lambda *_: True)
    found = matched[matched >= 0]
    assert len(set(found)) == len(found)
    assert (layer_label[found] == label[matched >= 0]).all()


def test_long_steps_are_aligned_across_windows(monkeypatch):
    monkeypatch.setattr(align, "_WINDOW", 40)
    layers = np.arange(300) % 50
    kept = np.delete(np.arange(300), [7, 99, 100, 251])
    assert align.match(layers, layers * 0, layers[kept], kept * 0, lambda *_: True).tolist() == kept.tolist()


def test_a_rate_is_work_over_the_time_of_the_same_calls(load):
    lengths = [10, 400, 20, 30, 1000]  # each takes 1 µs, and 2 x 500 x 100 FLOPs: 100 GFLOP/s
    run = load(simulate(5, lambda gpu, n: gpu.op("aten::mm", 5, lengths[n], [[lengths[n], 500], [500, 100]])).trace())
    (layer,) = run.layers.itertuples()
    assert (layer.gflops_per_s, totals_of(run).gflops_per_s) == pytest.approx((100, 100))
    assert (layer.duration_us, layer.flops) == (292, 292 * 100_000)


def test_a_product_on_the_cpu_is_not_divided_by_gpu_time(load):
    def body(gpu, _):
        gpu.op("aten::mm", 5, 100, [[100, 100], [100, 100]])
        gpu.op("aten::mm", 4000, None, [[200, 100], [100, 100]])

    run = load(simulate(2, body).trace())
    assert (run.values("duration_us"), run.values("gflops_per_s")) == ([100, 4000], [20, 1])
    assert totals_of(run).gflops_per_s == 20


def test_a_node_on_the_cpu_is_not_divided_by_gpu_time(load):
    shapes = {"input_type_shape": [{"float": [10, 100]}], "output_type_shape": [{"float": [10, 10]}]}
    events = [
        span("model_run", 0, 100, "Session"),
        span("a_kernel_time", 1, 5, "Node", op_name="MatMul", provider="CUDAExecutionProvider", **shapes),
        span("gemm", 4, 2, "Kernel", -1, -1, parent_name="a_kernel_time"),
        span("b_kernel_time", 50, 40, "Node", op_name="MatMul", provider="CPUExecutionProvider", **shapes),
    ]
    run = load(json.dumps(events))
    assert (run.values("gflops_per_s"), totals_of(run).gflops_per_s) == ([10, 0.5], 10)


def test_sums_are_of_means_and_a_layer_keeps_its_median(load):
    """A delay strikes another layer in each step, so that no median shows it."""
    steps = [[(name, "Conv", 40 if name == slow else 10) for name in "abc"] for slow in "aabc"]
    run = load(ort(steps))
    assert (run.values("duration_us"), run.values("mean_us"), totals_of(run).layers_us) == ([10] * 3, [20] * 3, 60)


def test_busy_and_idle_add_up_and_throughput_counts_the_stalls(tmp_path):
    def body(gpu, number):
        gpu.load(3000 if number % 4 == 0 else 0)
        gpu.op("aten::mm", 10, 1000)
        gpu.item()

    machine = simulate(8, body)
    write(tmp_path, {"a.json": machine.trace(), ".meta.yml": "batch_size: 16"})
    report = shown(tmp_path / "a.json")
    assert {one["state"] for one in report["steps"]} == {"steady"}  # the first stall is no warm-up: it comes again
    assert report["totals"]["mean_step_us"] == machine.mean_step
    assert report["totals"]["inputs_per_s"] == pytest.approx(16e6 / machine.mean_step)


def test_a_kernel_launched_from_an_annotation_belongs_to_it(load):
    def body(gpu, _):
        gpu.scope("mlp", lambda: gpu.launch("fused_gemm", 70))
        gpu.scope("Optimizer.step#FusedAdam.step", lambda: gpu.launch("multi_tensor_apply", 20))
        gpu.python(1)
        gpu.launch("stray", 5)

    run = load(simulate(2, body).trace())
    assert run.values("module") == ["mlp", "Optimizer.step#FusedAdam.step", "(no operator)"]
    assert (run.values("phase")[:2], run.values("duration_us")) == (["forward", "optimiser"], [70, 20, 5])


def test_a_module_says_how_much_of_it_is_backward(load):
    node = "autograd::engine::evaluate_function: MmBackward0"
    run = load(
        kineto(
            [module("Linear_0", 0, 50), op("aten::mm", 10, 20, sequence=7), op("aten::relu", 60, 5)],
            [op(node, 100, 70, tid=2, sequence=7), op("aten::mm", 105, 60, tid=2)],
        )
    )
    (linear,) = (child for child in module_tree(run).children if child.label == "Linear_0")
    assert (linear.duration_us, linear.phase_us["backward"]) == (80, 60)


def test_modules_that_break_off_with_the_file_do_not_multiply_its_work(load):
    steps = [[step(n, 100 * n, 90), op("aten::mm", 100 * n + 5, 20, [[4, 8], [8, 2]])] for n in range(4)]
    text = kineto(*steps, [module("Linear_0", 100 * n + 2, 50) for n in range(4)])
    run = load(text[: text.index('"ts": 102')])
    assert (run.values("flops"), run.values("duration_us")) == ([2 * 4 * 8 * 2], [20])
    assert {"cut-short", "no-modules"} <= set(codes(run))


def test_steps_whose_kernels_are_cut_off_are_incomplete(load):
    launches = [launch("gemm", 100 * n + 6, 100 * n + 20, 30) for n in range(5)]
    hosts = [[step(n, 100 * n, 90), op("aten::mm", 100 * n + 5, 9), launches[n][0]] for n in range(5)]
    text = kineto(*hosts, [kernel for _, kernel in launches])
    run = load(text[: text.index('"ts": 320')])
    assert (run.steps["state"].tolist(), run.values("mean_us")) == (["steady"] * 2 + ["incomplete"] * 3, [30])


def test_a_run_offers_its_steps_and_kernels_as_data_frames(load):
    run = load(simulate(3, lambda gpu, _: gpu.op("aten::mm", 10, 100, kernel="gemm")).trace())
    assert run.steps["gpu_busy_us"].tolist() == [100] * 3
    assert run.kernels[["name", "launches", "duration_us"]].values.tolist() == [["gemm", 3, 300]]
    table = load("name,time (us)\na,1\n")
    assert (table.steps["step_us"].sum(), len(table.kernels["name"])) == (0, 0)
