"""A replayed graph, and the trace of its capture beside it."""

import pytest

import layerbook
from helpers import cli, codes, shown, write
from layerbook.build import build_site
from layerbook.report.addresses import run_folder
from simulation import Machine
from tracing import kineto, span

KERNELS = {"rms_norm_kernel": 10, "gemm_kernel": 200, "paged_attention_kernel": 50}
STEP = "execute_3_context_0(sq0sk0sqsq0sqsk0)_generation_3(sq3sk300sqsq3sqsk300)"
H100 = {"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}]}


def capture(*sizes, names=tuple(KERNELS), pieces=(3,), label=True):
    machine = Machine()

    def operator(place, size):
        name, dims = [
            ("_C::rms_norm", [[size, 512], [size, 512], [512]]),
            ("aten::linear", [[size, 512], [1024, 512]]),
            ("vllm::unified_attention_with_output", [[size, 8, 64], [size, 2, 64], [size, 2, 64]]),
        ][place]
        start = machine.now
        machine.python(1)
        machine.api("hipLaunchKernel", **({"kernel": names[place]} if names else {}))
        arguments = {"Input Dims": dims, "Input type": ["c10::Half"] * len(dims)}
        machine.events.append(span(name, start, machine.now - start, **arguments))

    def graphs(size):
        for first, last in zip((0, *pieces), pieces, strict=False):
            machine.api("hipStreamBeginCapture")
            machine.frame("nn.Module: Block_0", lambda a=first, b=last: [operator(n, size) for n in range(a, b)])
            machine.api("hipStreamEndCapture")

    for size in sizes:
        machine.scope(f"capture_{size}_FULL" if label else "warm", lambda size=size: graphs(size))
    return machine.trace()


def replay(kernels=KERNELS, pieces=(3,), streams=(7, 7, 7)):
    events, now = [span(STEP, 0, 50, "user_annotation")], 100
    for number, (first, last) in enumerate(zip((0, *pieces), pieces, strict=False), 1):
        events.append(span("hipGraphLaunch", 10 * number, 5, "cuda_runtime", correlation=number))
        for (name, time), stream in list(zip(kernels.items(), streams, strict=False))[first:last]:
            events.append(span(name, now, time, "kernel", stream, 0, correlation=number, device=0))
            now += time
    return kineto(*events, **H100)


def joined(tmp_path, replayed, captures):
    return layerbook.load(write(tmp_path, {"replay.json": replayed, **captures}) / "replay.json")


@pytest.mark.parametrize(
    ("replayed", "captures"),
    [
        (replay(), {"capture_traces/all.json": capture(8, 4, 2)}),
        (replay(), {"capture_traces/cuda.json": capture(4, names=())}),
        (
            replay(pieces=(1, 3)),
            {"capture_traces/a.json": capture(4), "capture_traces/b.json": capture(4, pieces=(1, 3))},
        ),
        (replay(streams=(7, 8, 7)), {"capture_traces/all.json": capture(4)}),
        (replay(), {f"graph_capture_profile/bs_{size}_rank0.json": capture(size, label=False) for size in (2, 4, 8)}),
    ],
    ids=["sizes", "no names", "pieces", "streams", "a file a size"],
)
def test_replayed_kernels_get_the_operators_of_the_smallest_capture_that_fits(tmp_path, replayed, captures):
    run = joined(tmp_path, replayed, captures)
    assert run.values("type") == ["_C::rms_norm", "aten::linear", "vllm::unified_attention_with_output"]
    assert all(module.endswith("Block_0") for module in run.values("module"))
    assert run.values("duration_us") == [10, 200, 50]
    # The product is padded to four tokens. Attention has 8 heads of 64, and 300 tokens of context in 2 heads.
    assert run.values("flops") == [None, 2 * 4 * 512 * 1024, 4 * 8 * 64 * 300]
    assert run.values("tensor_bytes")[2] == 2 * 64 * 2 * (2 * 300 + 8 * 3)


@pytest.mark.parametrize(
    ("replayed", "captured", "cause"),
    [
        (replay(), capture(2), "no capture holds 3 tokens"),
        (replay(), capture(4, pieces=(2,)), "runs 3 kernels, its capture has 2"),
        (replay(), capture(4, pieces=(1, 3)), "launches 1 graph, the capture has 2"),
        (replay(), capture(4, names=("a", "b", "c")), "other names"),
        (replay(dict(reversed(KERNELS.items()))), capture(4, names=()), "another order"),
        (replay(streams=(7, 8, 7)), capture(4, names=()), "several streams"),
        (replay(), "{", "cannot be read"),
    ],
    ids=range(7),
)
def test_a_capture_that_does_not_match_joins_nothing_and_says_why(tmp_path, replayed, captured, cause):
    run = joined(tmp_path, replayed, {"capture_traces/all.json": captured})
    assert (set(run.values("type")), run.has("flops"), "graph-joined" in codes(run)) == (set(KERNELS), False, False)
    assert any(cause in note.text for note in run.notes)


def test_decode_says_how_much_of_the_bandwidth_it_uses(tmp_path):
    joined(tmp_path, replay(), {"capture_traces/all.json": capture(4)})
    found = shown(tmp_path / "replay.json")
    traffic = 2 * (2 * 4 * 512 + 512) + 2 * (4 * 512 + 512 * 1024 + 4 * 1024) + 2 * 64 * 2 * (2 * 300 + 8 * 3)
    assert found["totals"]["bandwidth_pct"] == pytest.approx(100 * traffic / 3350e3 / 360)
    assert "Bandwidth use" in cli("show", tmp_path / "replay.json").stdout


def test_a_capture_and_a_front_end_are_no_runs_and_a_changed_capture_is_read_again(tmp_path):
    front_end = kineto(span("async_llm.py(1): generate", 0, 9, "python_function"))
    files = {"replay.json": replay(), "capture_traces/all.json": capture(4), "host.async_llm.1.json": front_end}
    site = build_site(write(tmp_path, files))
    assert (list(site.entries), site.problems) == (["replay.json"], [])
    assert run_folder("replay.json").encode() in site.files[f"{run_folder('capture_traces/all.json')}/index.md"]
    assert b"Language models" in site.files["index.md"]
    site = build_site(write(tmp_path, {"capture_traces/all.json": capture(2)}))
    assert b"no capture holds" in site.files[f"{run_folder('replay.json')}/index.md"]
