"""Verdicts and causes that could contradict their own figures, or pass a large change in silence."""

import os
import random
import subprocess
import sys

import pytest

import layerbook
from helpers import DATA, layers_csv, write
from layerbook.analysis.compare import compare
from layerbook.analysis.compare.breakdown import by_part, waterfall
from layerbook.report.comparison.words import main_cause, sensitivity, verdict_sentence
from simulation import simulate


def attention(*, by_hand):
    """Twelve small layers that stay, and attention that takes nearly all the time where it is written by hand."""

    def step(gpu, _):
        for block in range(4):
            gpu.op("aten::layer_norm", 5, 20, [[8, 512, 64]])
            gpu.op("aten::linear", 5, 50, [[8, 512, 64], [192 + block, 64]])
            if by_hand:
                gpu.op("aten::bmm", 5, 2000, [[8, 512, 64], [8, 64, 512]])
                gpu.op("aten::softmax", 5, 4000, [[8, 512, 512]])
            else:
                gpu.op("aten::scaled_dot_product_attention", 5, 500, [[8, 1, 512, 64]] * 3)
            gpu.op("aten::gelu", 5, 20, [[8, 512, 64]])
        gpu.item()

    return simulate(6, step).trace()


def test_a_rewrite_is_judged_by_the_layers_that_stayed(load):
    slow, fast = load(attention(by_hand=True), "slow"), load(attention(by_hand=False), "fast")
    there, back = compare(slow, fast), compare(fast, slow)
    assert (there.verdict, back.verdict) == ("improved", "regressed")
    assert back.excess_us == pytest.approx(4 * 5500, rel=0.01)


@pytest.mark.parametrize(
    ("factor", "devices", "verdict"),
    [
        (13, ("Xeon 8480", "Xeon 8480"), "regressed"),
        (1 / 13, ("Xeon 8480", "Xeon 8480"), "improved"),
        (3, ("Xeon 8480", "Xeon 8480"), "shifted"),
        (13, ("Xeon 8480", "Raspberry Pi 5"), "shifted"),
    ],
)
def test_no_machine_explains_a_wholesale_change_on_one_device(load, factor, devices, verdict):
    base, new = (
        load(layers_csv(by), f"{by}.csv", f"device: {device}") for by, device in zip((1, factor), devices, strict=True)
    )
    result = compare(base, new)
    assert (result.verdict, "which no machine explains" in verdict_sentence(result)) == (verdict, verdict != "shifted")


def test_a_regression_in_a_total_that_stood_still_says_so(load):
    """The machine takes 0.66 of its time, and conv3 takes 3,400 µs more: 6.6 ms either way."""
    result = compare(load(layers_csv(), "a.csv"), load(layers_csv(0.66, conv3=4400), "b.csv"))
    assert verdict_sentence(result).startswith("Regressed, although the sum of layers stays at 6.6 ms: “conv3”")
    assert main_cause(result).endswith("which the machine's speed hides")


def generation(*, cached):
    def step(gpu, number):
        length = 1 if cached and number else 64 + number
        gpu.op("aten::embedding", 5, 5, [[1000, 64], [1, length]])
        for _ in range(4):
            gpu.op("aten::linear", 8, 20 * length, [[1, length, 64], [192, 64]])
            keys = [1, 4, 64 + number, 16]
            gpu.op("aten::scaled_dot_product_attention", 9, 15 * length, [[1, 4, length, 16], keys, keys])
        gpu.item()

    return simulate(10, step).trace()


def test_a_kv_cache_is_called_one(load):
    without, with_cache = load(generation(cached=False), "a"), load(generation(cached=True), "b")
    there, back = verdict_sentence(compare(without, with_cache)), verdict_sentence(compare(with_cache, without))
    assert (there.startswith("Improved"), "a KV cache now spares" in there, "precision" in there) == (True, True, False)
    assert (back.startswith("Regressed"), "the KV cache is gone" in back) == (True, True)


def interrupted(seed, *, pause_us, unlucky=None):
    """A CPU that loses most calls to other programs for a while. It loses the `unlucky` layer in every step."""
    luck = random.Random(seed)

    def step(cpu, number):
        for place in range(12):
            is_spared = place != unlucky and (number + place) % 4 == 0
            lost_us = 0 if is_spared else pause_us * luck.uniform(0.9, 1.1)
            name = ("aten::mm", "aten::gelu", "aten::layer_norm")[place % 3]
            cpu.op(name, 1000 + lost_us, dims=[[64, 64], [64, 64 + place]])

    return simulate(12, step).trace()


def test_an_overloaded_machine_gives_no_verdict_and_says_what_would(load):
    result = compare(load(interrupted(0, pause_us=4000), "a"), load(interrupted(1, pause_us=4000, unlucky=3), "b"))
    assert (result.verdict, result.too_noisy) == ("shifted", True)
    assert "the noise allows no verdict. 5 recordings a side would." in verdict_sentence(result)
    assert "overloaded" in sensitivity(result)


def test_repeats_give_a_verdict_on_an_overloaded_machine(load):
    base = [load(interrupted(seed, pause_us=4000), f"a{seed}") for seed in range(5)]
    new = [load(interrupted(seed, pause_us=4000, unlucky=3), f"b{seed}") for seed in range(5, 10)]
    assert compare(base, new).verdict == "regressed"


def test_the_shift_of_the_fastest_steps_is_not_given_as_the_cause_of_a_mean_that_fell(load):
    def cpu_run(usual_us, disturbed_us):
        def step(cpu, number):
            for place in range(12):
                name = ("aten::mm", "aten::gelu", "aten::layer_norm")[place % 3]
                cpu.op(name, usual_us if (number + place) % 2 else disturbed_us, dims=[[64, 64], [64, 64 + place]])

        return load(simulate(12, step).trace(), f"{usual_us}")

    result = compare(cpu_run(1000, 1810), cpu_run(1270, 1273))
    assert (result.common_shift, result.total_ratio) == pytest.approx((1.27, 0.905), abs=0.01)
    assert "1.27x" not in f"{verdict_sentence(result)} {main_cause(result)}"


@pytest.mark.parametrize("options", [[], ["--json"], ["--markdown"]])
def test_a_closed_pipe_is_no_regression(tmp_path, options):
    write(tmp_path, {"a.csv": layers_csv(), "b.csv": layers_csv()})
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "layerbook", "compare", "a.csv", "b.csv", "--check", *options]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (2, b"")


def test_a_cause_that_is_far_smaller_than_the_change_says_why(load):
    def cpu_run(with_softmax):
        def step(cpu, number):
            for place in range(9):
                cpu.op(("aten::mm", "aten::gelu", "aten::layer_norm")[place % 3], 1000, dims=[[64, 64 + place]])
            if with_softmax:
                cpu.op("aten::softmax", 1000 if number % 2 else 5000)

        return load(simulate(12, step).trace(), f"{with_softmax}")

    said = verdict_sentence(compare(cpu_run(False), cpu_run(True)))
    assert ("is added (+1 ms)" in said, said.endswith("the slower steps changed by more.")) == (True, True)


def test_a_comparison_does_not_call_a_runtimes_own_code_python():
    run = layerbook.load(DATA / "1.32.0_cnn.json")
    labels = [one.label for one in (*by_part(compare(run, run)), *waterfall(compare(run, run)))]
    assert ("Host code" in labels, "Python" in labels) == (True, False)


def test_far_more_work_costs_no_more_than_was_measured(load):
    def with_rows(rows, time_us):
        def step(gpu, _):
            for width in (256, 512, 1024):
                gpu.op("aten::linear", 8, time_us, [[rows, width], [width, width]])

        return simulate(2, step).trace()

    result = compare(load(with_rows(1, 50), "a"), load(with_rows(1000, 600), "b"))
    assert (result.verdict, result.causes[0].change_us) == ("regressed", pytest.approx(3 * 550, rel=0.02))
