import json

import pytest

from helpers import ROOT, cli, codes, shown, write
from layerbook.model.batch import Batch
from layerbook.readers.step_names import batch_named
from simulation import Machine, simulate
from tracing import span

DECODE = "execute_context_0(0)_generation_4(4)"
FRAME = "vllm/v1/worker/gpu_model_runner.py(1002): execute_model"


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        ("execute_context_2(6144)_generation_3(3)", Batch("mixed", 5, 6147)),
        ("execute_context_1(888_788544)_generation_0(0)", Batch("prefill", 1, 888)),
        ("execute_context_0(0)_generation_0(0)", Batch("empty", 0, 0)),
        # Four new tokens after six cached ones look at 7 + 8 + 9 + 10; one after nineteen looks at 20.
        ("execute_5_context_1(sq4sk10sqsq16sqsk40)_generation_1(sq1sk20sqsq1sqsk20)", Batch("mixed", 2, 5, 30, 54)),
        ("execute_new_0_cached_30", Batch("decode", 30)),
        ("step[EXTEND bs=15 toks=15360]", Batch("prefill", 15, 15360)),
        ("step[DECODE bs=2 g_sq=2 g_sk=30 g_sqsq=2 g_sqsk=30]", Batch("decode", 2, 2, 30, 30)),
        ("step[TARGET_VERIFY bs=8]", Batch("verify", 8)),
        ("[Executor] _forward_step 65: 1 ctx reqs, 0 gen reqs", Batch("prefill", 1)),
        ("[Executor] _forward_step: 1 ctx reqs, 100 ctx tokens, 3 gen reqs", Batch("mixed", 4, 103)),
        ("step 3", None),
    ],
)
def test_a_steps_name_gives_its_batch(name, batch):
    assert batch_named(name) == batch


def serve(machine, name, gpu_us, *, waits=True):
    """The model is launched within the step's span, and its sampling after it."""
    machine.scope(name, lambda: [machine.op("aten::mm", 10, gpu_us / 20, kernel="gemm") for _ in range(20)])
    machine.op("aten::argmax", 10, 100)
    if waits:
        machine.item()


def report(tmp_path, machine, *options):
    return shown(write(tmp_path, {"server.json": machine.trace()}) / "server.json", *options)


def test_the_time_per_token_is_the_gpus_where_the_host_runs_ahead(tmp_path):
    machine = Machine()
    serve(machine, "execute_context_4(4000)_generation_0(0)", 50_000, waits=False)
    for _ in range(5):
        serve(machine, DECODE, 9900, waits=False)
    found = report(tmp_path, machine)
    assert found["serving"] == pytest.approx({"first_token_us": 50_113, "per_token_us": 10_000, "tokens_per_s": 400})
    assert [(step["kind"], step["state"], step["tokens"]) for step in found["steps"]][:2] == [
        ("prefill", "steady", 4000),
        ("decode", "steady", 4),
    ]
    assert found["facts"]["batch_size"]["value"] == 4
    assert "no-steps" not in [note["code"] for note in found["notes"]]


def test_waiting_for_a_request_is_no_steps_time(tmp_path):
    machine = Machine()
    for _ in range(2):
        serve(machine, "step[EXTEND bs=1 toks=500]", 5000)
        serve(machine, "step[DECODE bs=1]", 1900)
        machine.python(3_000_000)
    assert [round(step["step_us"], -2) for step in report(tmp_path, machine)["steps"]] == [5100, 2000] * 2


def test_each_kind_has_its_own_budget_and_findings(tmp_path):
    machine = Machine()
    serve(machine, "step[EXTEND bs=4 toks=4000]", 90_000)
    for _ in range(4):
        serve(machine, "step[DECODE bs=4]", 1900)
        machine.python(2000)
    serve(machine, "step[IDLE bs=0]", 20)
    prefill, decode = report(tmp_path, machine), report(tmp_path, machine, "--kind", "decode")
    assert [round(kind["budget"]["compute"]) for kind in prefill["kinds"]] == [90_100, 2000]
    assert sum(prefill["budget"].values()) == pytest.approx(prefill["totals"]["mean_step_us"])
    assert "outside-layers" not in [one["rule"] for one in prefill["findings"]]
    python = next(one for one in decode["findings"] if one["rule"] == "outside-layers")
    assert python["predicted_us"] == pytest.approx(2000, rel=0.03)
    options = ("--kind", "decode", "--scale", "python=0", "--json")
    assert json.loads(cli("whatif", tmp_path / "server.json", *options).stdout)["predicted_us"] == pytest.approx(
        2000, rel=0.03
    )


def test_a_step_that_is_named_twice_is_one_and_its_wait_for_an_earlier_one_is_left_out(tmp_path):
    machine = Machine()
    machine.free_at[7] = 400_000
    machine.scope(DECODE, lambda: serve(machine, "step[DECODE bs=4]", 9900))
    found = report(tmp_path, machine)
    assert [step["step_us"] for step in found["steps"]] == pytest.approx([10_000], abs=5)
    assert {"lone-step", "hot-kernel"} <= {one["rule"] for one in found["findings"]}


def test_neither_rule_fires_for_several_steps_of_many_kernels(tmp_path):
    machine = Machine()
    machine.free_at[7] = 400_000
    for _ in range(2):
        machine.scope(DECODE, lambda: [machine.op("aten::mm", 10, 50, kernel=f"gemm{n % 6}") for n in range(60)])
    assert not {"lone-step", "hot-kernel"} & {one["rule"] for one in report(tmp_path, machine)["findings"]}


@pytest.mark.parametrize(
    ("tokens", "kinds"),
    [
        ([1049, 1, 1, 1, 0], ["prefill", "decode", "decode", "decode", None]),
        ([2048, 2048, 300, 8, 8, 90, 9, 7], ["prefill"] * 3 + ["decode"] * 2 + ["mixed"] + ["decode"] * 2),
    ],
)
def test_without_annotations_frames_give_steps_and_the_caches_kernel_their_tokens(load, tokens, kinds):
    machine = Machine()

    def model(count):
        machine.op("aten::empty", 5)
        if count:
            machine.launch("reshape_and_cache_flash_kernel", 5, grid=[count, 1, 1])
            machine.op("aten::mm", 10, 100)

    for count in tokens:
        machine.frame(FRAME, lambda count=count: model(count))
    run = load(machine.trace())
    assert [(step.kind, step.tokens or 0) for step in run.step_rows] == list(zip(kinds, tokens, strict=True))
    assert "stages-inferred" in codes(run)


def test_speculation_gives_no_time_per_token(tmp_path):
    machine = Machine()
    serve(machine, "execute_context_4(400)_generation_0(0)", 2000)
    serve(machine, "execute_context_0(0)_generation_4(16)", 2000)
    serving = report(tmp_path, machine)["serving"]
    assert (serving["per_token_us"], serving["tokens_per_s"]) == (None, None)


def test_tensorrt_llms_ranges_in_a_plain_chrome_trace(load):
    events = []
    for number, counts in enumerate(["2 ctx reqs, 0 gen reqs", "0 ctx reqs, 2 gen reqs", "0 ctx reqs, 2 gen reqs"]):
        events += [span(f"[Executor] _forward_step {number}: {counts}", 100 * number, 90, "nvtx")]
        events += [span("layer", 100 * number + 1, 80, "nvtx")]
    assert [step.kind for step in load(json.dumps(events)).step_rows] == ["prefill", "decode", "decode"]


def test_an_export_keeps_the_batches(tmp_path):
    machine = Machine()
    serve(machine, "step[EXTEND bs=4 toks=4000]", 9000)
    serve(machine, "step[DECODE bs=4]", 1900)
    original = report(tmp_path, machine)
    cli("export", tmp_path / "server.json", "-o", tmp_path / "export.json")
    exported = shown(tmp_path / "export.json")
    assert (exported["steps"], exported["serving"]) == (original["steps"], original["serving"])


def decode_loop(lengths):
    def body(machine, number):
        length = lengths[number]
        machine.op("aten::embedding", 5, 5, [[1000, 64], [2, length]])
        for _ in range(4):
            machine.op("aten::addmm", 5, 2 * length, [[64], [2 * length, 64], [64, 64]])
            machine.op("aten::scaled_dot_product_attention", 5, 5, [[2, 1, length, 64]] * 3)
        machine.op("aten::argmax", 5, 5)
        machine.item()

    return simulate(len(lengths), body, marked=False)


@pytest.mark.parametrize(
    ("lengths", "kinds", "lacks_cache"),
    [
        ([500, 501, 502, 503, 504], ["prefill"] * 5, True),
        ([500, 1, 1, 1, 1], ["prefill"] + ["decode"] * 4, False),
        ([1] * 5, ["decode"] * 5, False),
        ([500, 420, 510, 511, 300], ["step"] * 5, False),
    ],
)
def test_a_plain_loop_shows_whether_it_has_a_cache(tmp_path, lengths, kinds, lacks_cache):
    found = report(tmp_path, decode_loop(lengths))
    assert [step["kind"] for step in found["steps"]] == kinds
    assert ("no-kv-cache" in [one["rule"] for one in found["findings"]]) == lacks_cache


def test_the_demos_generate():
    cached, uncached = (shown(ROOT / f"traces/recorded/generate/{name}.json.gz") for name in ("kv_cache", "no_cache"))
    assert [step["tokens"] for step in cached["steps"]] == [64] + [1] * 7
    assert [step["tokens"] for step in uncached["steps"]] == list(range(64, 72))
    assert next(one["rule"] for one in uncached["findings"] if one["kind"] == "fix") == "no-kv-cache"
