"""Whose a kernel is, which ranges are steps, and names that change from step to step."""

import base64
import hashlib
import json
import uuid
from functools import partial

import pytest

from helpers import codes, notes, shown, write
from native_files import nsys_export
from simulation import Machine, simulate
from tracing import kineto, launch, op, span, step

MAIN, AUTOGRAD = (7 << 24) + 1, (7 << 24) + 2
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL(start, end, globalPid, correlationId, deviceId, streamId, demangledName)"


def nsight(ranges, launches):
    """A range is a name, start, end and any other thread. A launch is a kernel, moment, time and thread."""
    names = list(dict.fromkeys(kernel for kernel, *_ in launches))
    calls = [(1000 * at, 1000 * at + 1000, thread, n + 1, 0) for n, (_, at, _, thread) in enumerate(launches)]
    kernels = [
        (1000 * (at + 2), 1000 * (at + 2 + time), 7 << 24, n + 1, 0, 7, names.index(kernel) + 1)
        for n, (kernel, at, time, _) in enumerate(launches)
    ]
    rows = [(1000 * start, 1000 * end, 59, name, *(other or [MAIN])) for name, start, end, *other in ranges]
    return nsys_export(
        more={
            "StringIds(id INTEGER PRIMARY KEY, value)": list(enumerate(["cudaLaunchKernel", *names])),
            "NVTX_EVENTS(start, end, eventType, text, globalTid)": rows,
            "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": calls,
            KERNELS: kernels,
        }
    )


def times(run):
    return dict(zip(run.values("name"), run.values("duration_us"), strict=True))


def test_autograds_kernels_belong_to_the_range_that_waits_for_them(load):
    launches = [("sgemm", 20, 100, MAIN), ("sgemm", 210, 100, AUTOGRAD), ("sgemm", 320, 150, AUTOGRAD)]
    run = load(nsight([("forward", 10, 150), ("backward", 200, 500)], launches))
    assert (times(run), run.values("phase")) == ({"forward": 100, "backward": 250}, ["forward", "backward"])


def test_a_thread_that_launches_beside_another_keeps_its_kernels(load):
    launches = [("sgemm", 20 + 100 * n, 50, AUTOGRAD if n % 2 else MAIN) for n in range(4)]
    assert times(load(nsight([("net", 10, 500)], launches)))["net"] == 100


@pytest.mark.parametrize(
    ("norm_us", "wanted"),
    [(200, {"block (matmul)": 600, "block (normalisation)": 200}), (20, {"block": 620})],
)
def test_a_range_splits_its_time_by_its_kernels_families(load, norm_us, wanted):
    launches = [("sgemm", 20, 300, MAIN), ("layer_norm_kernel", 330, norm_us, MAIN), ("sgemm", 600, 300, MAIN)]
    assert times(load(nsight([("block", 10, 1000)], launches))) == wanted


def ranged(load, names):
    ranges = [(name, 1000 * n + 10, 1000 * n + 900) for n, name in enumerate(names)]
    return load(nsight(ranges, [("sgemm", start + 5, 300, MAIN) for _, start, _ in ranges]))


@pytest.mark.parametrize(
    "name",
    ["batch {}", "training_step_{}", "frame{}", "denoise_{}_t{}.5", "Request #{}", "epoch_0_batch_{}", "t5_step_{}"],
)
def test_a_word_and_a_rising_number_mark_steps(load, name):
    run = ranged(load, [name.format(n + 7, 900 - n) for n in range(4)])
    assert (run.capture.steps, run.values("duration_us")) == (4, [300])


@pytest.mark.parametrize(
    "names",
    [
        "layer_0 layer_1 layer_2",
        "conv1 conv2 conv3",
        "mixer_0 mixer_1 mixer_2 mixer_0 mixer_1",
        "frame1 frame2",
        "h.0 h.1 h.2",
    ],
)
def test_the_numbered_parts_of_a_model_are_no_steps(load, names):
    assert ranged(load, names.split()).basis == "capture"


def test_batches_that_start_again_with_each_epoch_are_steps(load):
    assert ranged(load, [f"batch {n % 3}" for n in range(6)]).capture.steps == 6


def test_numbered_ranges_that_hold_unlike_work_are_no_steps(load):
    machine = Machine()
    for number, count in enumerate([1, 4, 9, 20]):
        machine.scope(f"res{number}", lambda count=count: [machine.op("aten::add", 5) for _ in range(count)])
    assert "no-steps" in codes(load(machine.trace()))


def test_rccls_kernels_take_the_launches_that_have_none(load):
    def one_step(machine, _):
        machine.op("aten::mm", 10, 900)
        machine.scope(
            "c10d::allreduce_", lambda: machine.launch("ncclDevKernel", 700, api="hipExtLaunchKernel"), "cpu_op"
        )
        machine.events[-2]["args"]["correlation"] = 0

    assert times(load(simulate(3, one_step).trace())) == {"aten::mm": 900, "c10d::allreduce_": 700}


def test_a_backlog_goes_on_beside_the_first_steps_prefetch(load):
    machine = Machine()
    machine.free_at[7] = 3000
    machine.events += [
        span("sgemm", start, 1000, "kernel", 7, 0, correlation=start, device=0) for start in (1000, 2000)
    ]
    machine.steps(2, lambda _: (machine.op("aten::fill_", 10, 20, stream=9), machine.op("aten::mm", 10, 1000)))
    assert load(machine.trace()).steps["step_us"].tolist() == [1000, 1000]


def test_the_profilers_buffer_is_no_operators_time(tmp_path):
    events = [step(1, 0, 4200), op("aten::mm", 10, 4020), span("Activity Buffer Request", 16, 4000, "overhead", 0)]
    events += [span("cudaLaunchKernel", 15, 4005, "cuda_runtime", correlation=1), launch("sgemm", 15, 4025, 100, 1)[1]]
    found = shown(write(tmp_path, {"net.json": kineto(events)}) / "net.json")
    assert found["layers"][0]["host_us"] == 20
    assert found["budget"]["operators"] <= 20
    assert "profilers-work" in [note["code"] for note in found["notes"]]
    assert "aten::mm, holds it up" not in json.dumps(found["findings"])


def test_the_call_stacks_of_2021_give_source_lines(load):
    stack = (
        "/env/site-packages/torch/nn/functional.py(1753): linear;/home/ada/train.py(42): loop;train.py(90): <module>"
    )
    run = load(kineto(step(1, 0, 100), span("aten::linear", 10, 50, "Operator", **{"Call stack": stack})))
    assert run.trace.frames.source.tolist() == [("train.py", 42, "loop")]
    assert "with_stack" not in notes(run)


def test_empty_call_stacks_were_recorded_without_with_stack(load):
    run = load(kineto(step(1, 0, 100), span("aten::linear", 10, 50, "Operator", **{"Call stack": ""})))
    assert "Record with with_stack=True" in notes(run)


@pytest.mark.parametrize("clip", [[2, 14, 3, 32, 32], [2, 3, 14, 32, 32]])
def test_a_videos_frames_are_not_its_batch(load, clip):
    def one_step(cpu, _):
        cpu.op("aten::reshape", 5, dims=[clip])
        cpu.op("aten::conv2d", 50, dims=[[28, 3, 32, 32], [8, 3, 3, 3]])
        cpu.op("aten::conv2d", 50, dims=[[28, 8, 16, 16], [8, 8, 3, 3]])

    assert load(simulate(2, one_step).trace()).fact("batch_size") == 2


def test_a_capture_names_the_runtime_calls_that_it_leaves_out(load):
    events = [span("hipMalloc", 0, 300_000, "cuda_runtime"), *launch("sgemm", 400_000, 400_010, 100)]
    assert "hipMalloc (300 ms)" in notes(load(kineto(events)))


IDS = {
    "a count": lambda n: f"request_{n}",
    "one count for two steps": lambda n: f"Iteration {n // 2}",
    "a hash": lambda n: f"request_{hashlib.sha256(bytes([n])).hexdigest()[:12]}",
    "base 64": lambda n: f"request_{base64.urlsafe_b64encode(hashlib.sha256(bytes([n])).digest()[:6]).decode()}",
    "a UUID": lambda n: f"cmpl-{uuid.uuid5(uuid.NAMESPACE_DNS, str(n))}",
}


@pytest.mark.parametrize("name", IDS.values(), ids=IDS)
def test_an_annotation_with_a_new_name_in_each_step_is_one_scope(load, name):
    def layers(cpu):
        for number in range(2):
            cpu.scope(f"layer {number}", lambda: cpu.op("aten::mm", 50))

    run = load(simulate(40, lambda cpu, n: cpu.scope(name(n), lambda: layers(cpu))).trace())
    assert (run.values("name"), run.other_kinds) == (["layer 0/aten::mm", "layer 1/aten::mm"], [])


def test_names_that_follow_no_pattern_keep_the_run_as_small_as_its_trace(load):
    def name(number):
        return "".join("ghijklmnop"[int(digit)] for digit in str(number))

    run = load(simulate(600, lambda cpu, n: cpu.scope(name(n), lambda: cpu.op("aten::mm", 50))).trace())
    assert (times(run), run.other_kinds, "folded-layers" in codes(run)) == ({"aten::mm": 50}, [], True)


def test_numbered_ranges_are_steps_though_the_host_waits_between_them(load):
    machine = Machine()
    for number in range(4):
        machine.scope(f"batch {number}", lambda: [machine.op("aten::mm", 10, 500) for _ in range(3)])
        machine.item()
    assert "no-steps" not in codes(load(machine.trace()))


def test_numbered_ranges_that_a_head_follows_are_one_pass(load):
    machine = Machine()
    for number in range(6):
        machine.scope(f"Bottleneck_{number}", lambda: machine.op("aten::conv2d", 50))
    machine.op("aten::linear", 20)
    run = load(machine.trace())
    assert (run.basis, run.size) == ("capture", 7)


@pytest.mark.parametrize("written", [str, lambda one: one.hex])
def test_steps_are_inferred_though_each_bears_a_uuid(load, written):
    machine = Machine()
    for number in range(20):
        name = f"request_{written(uuid.uuid5(uuid.NAMESPACE_DNS, str(number)))}"
        machine.scope(name, lambda: [machine.op(f"aten::{one}", 50) for one in ("linear", "relu", "linear")])
    run = load(machine.trace())
    assert (run.fact("steps"), run.size) == (20, 3)


def test_the_prompts_of_a_mask_decoder_are_not_its_batch(load):
    def one_step(cpu, _):
        cpu.op("aten::conv2d", 50, dims=[[1, 3, 64, 64], [8, 3, 4, 4]])
        for _ in range(6):
            cpu.op("aten::conv2d", 50, dims=[[64, 8, 16, 16], [8, 8, 3, 3]])

    assert load(simulate(2, one_step).trace()).fact("batch_size") is None


def test_a_loaders_thread_with_more_ranges_is_not_the_main_one(load):
    launches = [("sgemm", 20, 100, MAIN), ("sgemm", 210, 100, AUTOGRAD)]
    loading = [("load_sample", 5 + 30 * n, 30 + 30 * n, AUTOGRAD + 1) for n in range(15)]
    run = load(nsight([("forward", 10, 150), ("backward", 200, 500), *loading], launches))
    assert {name: time for name, time in times(run).items() if time} == {"forward": 100, "backward": 100}


def test_a_lost_kernel_of_rccl_shifts_no_later_step(load):
    def one_step(machine, number):
        for name, time in (("c10d::allgather_", 200), ("c10d::allreduce_", 700)):
            machine.scope(name, partial(machine.launch, "ncclDevKernel", time, api="hipExtLaunchKernel"), "cpu_op")
            machine.events[-2]["args"]["correlation"] = 0
            if (number, time) == (0, 200):
                del machine.events[-2]
        machine.api("hipDeviceSynchronize", until=machine.free_at[7])

    assert times(load(simulate(5, one_step).trace())) == {"c10d::allgather_": 200, "c10d::allreduce_": 700}
