"""The truth of a prediction is the same program, simulated again with the change made."""

import json

import numpy as np
import pytest

import layerbook
from helpers import DATA, ROOT, cli, write
from layerbook.analysis.graph import own_time
from layerbook.analysis.timing.timing import Timing
from simulation import simulate
from tracing import kineto, launch, op, span, step


def training(mm=300, loader=0, host=30, item=False, logging=0, collective=0):
    def body(gpu, _):
        gpu.load(loader)
        for block in range(4):
            gpu.scope(f"block{'AB'[block % 2]}", lambda: gpu.op("aten::mm", host, mm, kernel="gemm"))
            gpu.op("aten::relu", host, 20)
            if collective:
                gpu.wait(20, on=7)
                gpu.op("c10d::allreduce_", host, collective, kernel="ncclDevKernel_AllReduce", stream=20)
        if collective:
            gpu.wait(7, on=20)
        gpu.op("aten::add_", host, 50)
        if item:
            gpu.item()
        gpu.python(logging)

    return simulate(10, body)


@pytest.mark.parametrize(
    ("before", "scale", "change"),
    [
        ({}, "matmul=0.5", {"mm": 150}),
        ({}, "kernel:gemm=2", {"mm": 600}),
        ({}, "module:block=0.01", {"mm": 3}),  # until the host sets the pace
        ({"mm": 10}, "matmul=0.5", {"mm": 5}),  # it does already
        ({"mm": 10, "host": 100}, "operators=0.25", {"host": 25}),
        ({"loader": 900}, "data-loading=0", {"loader": 0}),  # hidden
        ({"loader": 900}, "matmul=0.1", {"mm": 30}),  # and then no longer
        ({"loader": 3000}, "data-loading=0.5", {"loader": 1500}),
        ({"item": True, "logging": 700}, "synchronisation=0", {"item": False}),
        ({"item": True, "logging": 700}, "matmul=0.5", {"mm": 150}),
        ({"item": True, "logging": 700}, "python=0", {"logging": 0}),
        ({"item": True, "mm": 10, "loader": 500}, "matmul=40", {"mm": 400}),  # a call that did not have to wait
        ({"collective": 600}, "communication=0.25", {"collective": 150}),
        ({"collective": 600}, "matmul=0.5", {"mm": 150}),  # mostly hidden behind the collectives
        ({"collective": 100}, "communication=8", {"collective": 800}),  # a stream that did not have to wait
        ({"collective": 100}, "matmul=3", {"mm": 900}),
    ],
)
def test_a_prediction_agrees_with_the_changed_program(predict, before, scale, change):
    assert predict(training(**before), scale) == pytest.approx(training(**before | change).mean_step, rel=0.02)


def test_the_backward_thread_keeps_its_place(predict):
    def program(host):
        def body(gpu, _):
            gpu.op("aten::mm", host, 100)
            gpu.thread = 2
            gpu.op("aten::mm", 4 * host, 100)
            gpu.thread = 1
            gpu.op("aten::add_", host, 10)

        return simulate(6, body)

    assert predict(program(200), "operators=0.5") == pytest.approx(program(100).mean_step, rel=0.02)


def test_a_wait_through_a_helper_thread_is_a_wait(predict):
    def program(mm):
        def body(gpu, _):
            gpu.op("aten::mm", 20, mm)
            gpu.thread = 2
            gpu.api("cudaEventSynchronize", until=gpu.free_at[7] + gpu.WAKE)
            gpu.thread = 1
            gpu.python(50)

        return simulate(6, body)

    assert predict(program(8000), "matmul=0.5") == pytest.approx(program(4000).mean_step, rel=0.02)


def test_spinning_until_a_collective_ends_is_a_wait(predict):
    def program(mm):
        def body(gpu, _):
            gpu.op("aten::mm", 20, mm)
            gpu.launch("deep_ep::notify_dispatch", 100)
            gpu.python(gpu.free_at[7] - gpu.now + gpu.WAKE)

        return simulate(6, body)

    assert predict(program(8000), "matmul=0.5") == pytest.approx(program(4000).mean_step, rel=0.02)


def test_a_launch_that_waits_for_room_in_the_queue_is_not_the_hosts_time(predict):
    events, now = [], 0
    for number in range(3000):
        start, now = now, max(now + 5, 10 + 100 * (number - 600) + 1)  # the queue holds 600
        host, kernel = launch("gemm", start, 10 + 100 * number, 100, correlation=number + 1)
        events += [op("aten::mm", start, now - start), host | {"dur": now - start}, kernel]
    assert predict(kineto(step(1, 0, now), events), "matmul=0.5") == pytest.approx(150_000, rel=0.01)


def test_a_lead_from_before_the_recording_does_not_pay_for_a_slow_host(predict):
    backlog = span("gemm", 0, 5000, "kernel", 7, 0, correlation=999_999, device=0)
    steps = [
        [step(n, 400 * n, 400), op("aten::mm", 400 * n, 399), *launch("gemm", 400 * n + 9, 5000 + 1000 * n, 1000)]
        for n in range(4)
    ]
    assert predict(kineto(backlog, *steps), "matmul=0.01") == 400


def test_on_a_cpu_threads_that_run_side_by_side_shrink_only_together(predict):
    trace = kineto(step(1, 0, 1000), op("aten::mm", 0, 800), op("aten::relu", 0, 200, tid=2))
    assert predict(trace, "matmul=0.5") == 200 + 300 + 200


def test_a_call_that_holds_others_has_its_own_stretches(load):
    timeline = Timing.of(load(json.dumps([span("outer", 0, 9, "x"), span("inner", 2, 3, "x")]))).timeline
    own, calls = own_time.own_stretches(timeline, np.arange(2))
    stretches = zip(timeline.cuts[own.first], timeline.cuts[own.after], calls, strict=True)
    assert sorted(stretches) == [(0, 2000, 0), (2000, 5000, 1), (5000, 9000, 0)]


@pytest.mark.parametrize("at_once", [1, 10])
def test_a_slice_goes_to_the_innermost_call_and_to_the_later_thread(load, monkeypatch, at_once):
    monkeypatch.setattr(own_time, "_CALLS_AT_ONCE", at_once)
    spans = [
        span("outer", 0, 9, "x"),
        span("inner", 2, 3, "x"),
        span("beside", 7, 4, "x", tid=2),
        span("last", 12, 1, "x"),
    ]
    timeline = Timing.of(load(json.dumps(spans))).timeline
    names = timeline.trace.calls.label.map(lambda label: label.name)
    assert timeline.cuts.tolist() == [0, 2000, 5000, 7000, 9000, 11_000, 12_000, 13_000]
    found = names.through(own_time.call_by_slice(timeline, np.arange(4)), None).tolist()
    assert found == ["outer", "inner", "outer", "beside", "beside", None, "last"]


def test_whatif_prints_the_recorded_and_the_predicted_step(tmp_path):
    machine = training(loader=3000)
    file = write(tmp_path, {"a.json": machine.trace()}) / "a.json"
    for options in (
        ["--scale", "data-loading=0", "--scale", "matmul=0.5"],
        ["--scale", "data-loading=0", "matmul=0.5"],
    ):
        printed = json.loads(cli("whatif", file, *options, "--json").stdout)
        assert printed["step_us"] == pytest.approx(machine.mean_step)
        assert printed["predicted_us"] == pytest.approx(training(mm=150).mean_step, rel=0.02)
    assert "Predicted with python=1: the mean step goes from" in cli("whatif", file, "--scale", "python=1").stdout


@pytest.mark.parametrize(
    ("name", "scale", "cause"),
    [
        ("1.32.0_cnn.json", "matmul", "must read WHAT=FACTOR"),
        ("1.32.0_cnn.json", "matmul=-1", "must read WHAT=FACTOR"),
        ("1.32.0_cnn.json", "matmul=nan", "must read WHAT=FACTOR"),
        ("1.32.0_cnn.json", "matmull=0.5", "is none of convolution"),
        ("1.32.0_cnn.json", "module:Nope=0.5", "1.32.0_cnn.json: it has no module whose name holds `Nope`"),
        ("tiny_avg.csv", "matmul=0.5", "tiny_avg.csv: a replay needs a trace"),
        ("version_1.layerbook.json", "matmul=0.5", "export its trace again"),
    ],
)
def test_whatif_says_what_is_wrong(name, scale, cause):
    result = cli("whatif", DATA / name, "--scale", scale)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_the_demos_fix_measures_about_what_was_predicted(demo_site):
    folder = ROOT / "traces/recorded/loader"
    predicted = json.loads(cli("whatif", folder / "slow_loader.json.gz", "--scale", "data-loading=0", "--json").stdout)
    assert predicted["predicted_us"] == pytest.approx(
        Timing.of(layerbook.load(folder / "two_workers.json.gz")).step_us, rel=0.12
    )
    assert "Fix made: “Load data in workers”" in next(demo_site.glob("changes/*two_workers*/index.html")).read_text()
