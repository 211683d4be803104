"""The plan, on the page, in the terminal and in Markdown; and a comparison that names the fix that was made."""

import json

import pytest

import layerbook
from advised import attention_by_hand, fixes_in, gemm, narrow_gemm, rms_norm, saved, trace_on
from helpers import ROOT, cli, shown, write
from kernel_traces import A100, SGEMM
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.catalogue import BY_KERNELS_ALONE
from layerbook.analysis.fixes.fix import Proposal
from layerbook.analysis.fixes.scenarios import Predictor
from layerbook.targets.loading import load_target

DEMO = ROOT / "traces/composed/gpt2_large_h100.json.gz"


def whatif(file, *options):
    return json.loads(cli("whatif", file, *options, "--json").stdout)


def test_what_is_prepared_beside_the_graph_does_not_ask_for_it():
    evidence = Evidence(load_target(DEMO, print))
    predictor = Predictor(evidence)
    predictor.prepare()
    assert all(isinstance(predictor.proposal(fix), Proposal) for fix in BY_KERNELS_ALONE)
    assert "graph" not in vars(evidence.timing)


def test_each_stair_is_the_prediction_with_all_fixes_so_far():
    run, options = shown(DEMO), []
    steps_us = [run["totals"]["mean_step_us"]]
    for stage in run["plan"]:
        options += ["--fix", stage["fix"]]
        assert stage["predicted_us"] == pytest.approx(whatif(DEMO, *options)["predicted_us"])
        steps_us.append(stage["predicted_us"])
    assert steps_us == sorted(steps_us, reverse=True)
    # TF32 is listed, but buys nothing after bf16. 7.1 TFLOP take 7.2 ms at the peak.
    assert {stage["fix"] for stage in run["plan"]} == {"half-precision", "fusion", "fused-attention"}
    assert "tf32" in fixes_in(DEMO)
    assert steps_us[-1] > 7200


def test_a_fix_that_the_host_hides_comes_second(tmp_path):
    def body(gpu):
        for _ in range(50):
            gpu.op("aten::mm", 100, 60, [[1024, 1024], [1024, 1024]], SGEMM)

    run = shown(saved(tmp_path, trace_on(body)))
    assert [stage["fix"] for stage in run["plan"]] == ["cuda-graphs", "half-precision"]
    hidden = next(fix for fix in run["fixes"] if fix["fix"] == "half-precision")
    assert hidden["saved_us"] < 100 < 2000 < hidden["saved_device_us"]


def test_overlapping_fixes_do_not_save_the_same_time_twice(tmp_path):
    file = saved(tmp_path, trace_on(attention_by_hand))
    both, fused = (whatif(file, "--fix", "fused-attention", *more) for more in (["--fix", "fusion"], []))
    assert both["predicted_device_us"] == pytest.approx(fused["predicted_device_us"], rel=0.25)


def test_markdown_has_all_that_it_takes_to_make_the_change(tmp_path):
    def body(gpu):
        gpu.frame("nn.Module: Attention_0", lambda: gpu.frame("net.py(31): attend", lambda: attention_by_hand(gpu)))

    text = cli("show", saved(tmp_path, trace_on(body)), "--markdown").stdout
    assert text.index("### The plan takes") < text.index("### Where the mean step")
    assert "```python\n# q, k, v: [batch, heads, length, size]\nout = torch.nn.functional.scaled_dot" in text
    assert all(words in text for words in ("Where: Attention; attend", "net.py:31", "Caution: Pass your own mask"))


def test_what_a_fix_says_is_not_said_again_but_stays_in_the_json():
    printed = cli("show", DEMO).stdout
    assert "Fuse memory-bound kernels (--fix fusion)" in printed
    assert "fusable" in [finding["rule"] for finding in shown(DEMO)["findings"]]
    assert "fusable" not in printed and "hot-group" not in printed


def test_the_pages_lead_with_the_plan_and_keep_their_anchors(demo_site):
    page = next(demo_site.glob("runs/composed*/index.html")).read_text()
    assert page.index("The plan takes the step from 214 ms") < page.index("model = model.to(") < page.index("lb-tiles")
    assert all(f'id="{anchor}"' in page for anchor in ("what-would-help", "what-to-look-at-first", "finding-fusable"))
    overview = (demo_site / "index.html").read_text().partition('name="models"')[2]
    assert "Run in bf16" in overview.split("<tr>")[2]


@pytest.mark.parametrize(
    ("fix", "cause"),
    [
        ("tf32", "the fix tf32 does not apply: none of its GEMMs"),
        ("flash", "no fix is called `flash`; there are: tf32"),
    ],
)
def test_a_fix_that_cannot_be_made_says_why(tmp_path, fix, cause):
    result = cli("whatif", saved(tmp_path, trace_on(narrow_gemm)), "--fix", fix)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def made(folder, base, new):
    files = [saved(folder, trace, name) for name, trace in (("base.json", base), ("new.json", new))]
    return json.loads(cli("compare", *files, "--json").stdout)["fixes_made"]


def test_a_comparison_names_the_one_fix_that_was_made(tmp_path):
    def model(product):
        return trace_on(lambda gpu: (product(gpu), rms_norm(gpu)))

    found = made(tmp_path, model(gemm), model(narrow_gemm))
    assert found["fixes"] == ["half-precision"]
    assert (found["base_us"], found["measured_us"]) == (pytest.approx(3154, abs=10), pytest.approx(554, abs=10))
    assert found["low_us"] < found["predicted_us"] < found["high_us"] < found["base_us"] / 2
    assert "Fix made: “Run in 16 bits”" in cli("compare", tmp_path / "base.json", tmp_path / "new.json").stdout


def test_no_fix_is_credited_for_another_device_or_the_same_program(tmp_path):
    assert made(tmp_path, trace_on(gemm), trace_on(narrow_gemm, A100)) is None
    assert made(tmp_path, trace_on(gemm), trace_on(gemm)) is None


def test_the_recorded_pair_measures_what_was_predicted():
    folder = ROOT / "traces/recorded/attention"
    found = json.loads(cli("compare", folder / "by_hand.json.gz", folder / "fused.json.gz", "--json").stdout)
    found = found["fixes_made"]
    assert found["fixes"] == ["fused-attention"]
    assert found["low_us"] < found["measured_us"] < found["high_us"]


def test_a_cast_costs_the_host_the_same_however_much_the_loader_grows(tmp_path):
    def body(gpu):
        loader = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
        gpu.scope(loader, lambda: [gpu.op("aten::mul", 100, 5, [[8, 64], [8, 64]]) for _ in range(24)])
        for _ in range(10):
            gpu.op("aten::mm", 30, 20, [[8, 2048], [2048, 2048]], kernel="ampere_sgemm_128x64_nn")

    write(tmp_path, {"net.json": trace_on(body), ".meta.yml": "batch_size: 8"})
    run = layerbook.load(tmp_path / "net.json")

    def added_us(**batch):
        return run.whatif(precision="fp8", **batch).predicted_us - run.whatif(device="H200", **batch).predicted_us

    assert added_us() > 500
    assert added_us(batch=32) == pytest.approx(added_us(), rel=0.1)  # the last kernels differ a little
