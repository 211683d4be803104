"""Fixes of kernels: each on a program that needs it, one that has it, and a near miss."""

import pytest

import layerbook
from advised import (
    SCORES,
    SOFTMAX,
    attention_by_hand,
    fixes_in,
    gemm,
    in_backward,
    narrow_gemm,
    pointwise,
    rms_norm,
    saved,
    trace_on,
)
from helpers import write
from kernel_traces import A100, BF16, BF16_GEMM, H100, POINTWISE, SGEMM, V100, Op, one_step
from simulation import simulate


@pytest.fixture
def fixes(tmp_path):
    return lambda body, device=H100: fixes_in(saved(tmp_path, trace_on(body, device)))


def test_fp32_gemms_get_both_precisions_and_never_beat_the_peak(fixes):
    found = fixes(gemm)
    assert list(found) == ["half-precision", "tf32"]
    assert 139 < 2800 - found["half-precision"]["saved_device_us"] < 2 * 139
    assert 278 < 2800 - found["tf32"]["saved_device_us"] < 3 * 278
    assert found["half-precision"]["title"] == "Run in bf16"
    assert "model.to(torch.bfloat16)" in found["half-precision"]["change"]


def test_a_v100_gets_fp16_with_a_scaler_and_no_tf32(fixes):
    def trains(gpu):
        gemm(gpu, 10_000, kernel="volta_sgemm_128x64_nn")
        in_backward(gpu, lambda gpu: gemm(gpu, 10_000, kernel="volta_sgemm_128x64_nn"))

    found = fixes(trains, V100)
    assert list(found) == ["half-precision"]
    assert all(text in found["half-precision"]["change"] for text in ("autocast", "float16", "GradScaler"))


def test_tf32_in_place_leaves_only_16_bits(fixes):
    found = fixes(lambda gpu: gemm(gpu, 400, kernel="sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n"))
    assert list(found) == ["half-precision"]


def test_a_narrow_model_keeps_its_one_fp32_product(fixes):
    def body(gpu):
        gemm(gpu, 2800, narrow=True)
        gemm(gpu, 2100)

    assert "half-precision" not in fixes(body)
    assert not fixes(narrow_gemm)


@pytest.mark.parametrize(
    ("kernel", "title"),
    [("ampere_sgemm_128x64_tn", "Run in bf16"), ("volta_sgemm_128x64_nn", "Run in fp16"), ("maxwell_sgemm_nn", None)],
)
def test_on_an_unnamed_gpu_kernel_names_show_tensor_cores(fixes, kernel, title):
    fix = fixes(lambda gpu: gemm(gpu, kernel=kernel), "Some GPU").get("half-precision")
    assert (fix and fix["title"]) == title
    assert not fix or fix["high_us"] > 2 * fix["low_us"]


def test_attention_by_hand_is_priced_by_its_sizes(fixes):
    fix = fixes(attention_by_hand)["fused-attention"]
    # 17.2 GFLOP take 257 µs at the fp32 peak. It holds two tensors of scores at a time.
    assert 0 < fix["saved_device_us"] < 950 - 257
    assert fix["freed_bytes"] == 2 * 4 * 64 * 1024 * 1024
    assert len(fix["layers"]) == 4


def test_attention_without_shapes_keeps_its_products_and_has_a_wider_range(fixes):
    exact, guessed = (
        fixes(lambda gpu, shapes=shapes: attention_by_hand(gpu, shapes))["fused-attention"] for shapes in (True, False)
    )
    assert guessed["saved_device_us"] == pytest.approx(450)
    assert guessed["high_us"] - guessed["low_us"] > exact["high_us"] - exact["low_us"]


def test_attentions_backward_pass_is_fused_too(fixes):
    def backward(gpu):
        values = [64, 1024, 64]
        gpu.op("aten::bmm", 10, 250, [SCORES, values], SGEMM)
        gpu.op("aten::bmm", 10, 250, [values, [64, 64, 1024]], SGEMM)
        gpu.op("aten::_softmax_backward_data", 10, 400, [SCORES, SCORES], "softmax_warp_backward")
        gpu.op("aten::bmm", 10, 250, [[64, 64, 1024], SCORES], SGEMM)
        gpu.op("aten::bmm", 10, 250, [SCORES, values], SGEMM)

    def body(gpu):
        attention_by_hand(gpu)
        in_backward(gpu, backward)

    assert len(fixes(body)["fused-attention"]["layers"]) == 4 + 5


def test_fused_attention_and_a_routers_softmax_are_left_alone(fixes):
    def fused(gpu):
        gpu.op("aten::scaled_dot_product_attention", 10, 400, [[4, 16, 1024, 64]] * 3, "flash_fwd_kernel", dtype=BF16)

    assert not fixes(fused)
    assert "fused-attention" not in fixes(lambda gpu: attention_by_hand(gpu, scores=[64, 1024, 8]))


def test_a_chain_is_named_and_reads_and_writes_once(fixes):
    def body(gpu):
        rms_norm(gpu)
        narrow_gemm(gpu)

    fix = fixes(body)["fusion"]
    assert "RMSNorm 354 µs" in fix["evidence"]
    assert fix["saved_device_us"] == pytest.approx(354 * 5 / 7, rel=0.01)


def test_a_gemm_within_swiglu_keeps_its_time(fixes):
    def body(gpu):
        pointwise(gpu, "silu", 200, [8192, 4096])
        narrow_gemm(gpu)
        pointwise(gpu, "mul", 300, [8192, 4096], [8192, 4096])

    fix = fixes(body)["fusion"]
    assert "SwiGLU" in fix["evidence"]
    assert fix["saved_device_us"] == pytest.approx(500 * (1 - 3 / 5))


def test_a_larger_tensor_begins_a_chain_and_a_smaller_one_does_not(fixes):
    def body(gpu):
        for rows in (2048, 1024, 2048, 4096, 4096, 8192):
            pointwise(gpu, "exp", 100, [rows, 4096])
        narrow_gemm(gpu)

    assert fixes(body)["fusion"]["evidence"].startswith("5 memory-bound kernels in 2 chains take 500 µs")


def test_a_compiled_model_and_lone_kernels_need_no_fusion(fixes):
    def compiled(gpu):
        gpu.scope("Torch-Compiled Region", lambda: gpu.op("triton_red_fused_0", 10, 100, None, "triton_red_fused_0"))
        rms_norm(gpu)

    def lone(gpu):
        pointwise(gpu, "add", 300, [8192, 4096], [8192, 4096])
        narrow_gemm(gpu)

    assert "fusion" not in fixes(compiled)
    assert "fusion" not in fixes(lone)


def optimising(*operators, parameters=10):
    def update(gpu):
        for name in operators * parameters:
            gpu.op(f"aten::{name}", 4, 19, [[1024, 1024]], POINTWISE)

    def body(gpu):
        narrow_gemm(gpu)
        gpu.scope("Optimizer.step#AdamW.step", lambda: update(gpu))

    return body


def test_an_optimiser_with_kernels_for_each_parameter_is_fused(fixes):
    adam = ("lerp_", "mul_", "addcmul_", "sqrt", "div", "add_", "addcdiv_")
    fix = fixes(optimising(*adam))["fused-optimiser"]
    assert "AdamW(" in fix["change"]
    assert fix["saved_device_us"] == pytest.approx(70 * (19 - 7))
    assert "fused-optimiser" not in fixes(optimising("_foreach_add_", "_foreach_sqrt", parameters=20))
    assert "fused-optimiser" not in fixes(optimising(*adam, parameters=2))


def convolving(*kernels):
    def body(gpu):
        gpu.scope("aten::conv2d", lambda: [gpu.launch(kernel, time) for kernel, time in kernels], "cpu_op")

    return body


def test_changes_of_layout_around_convolutions_go(fixes):
    convolution = ("sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwc", 500)
    there, back = ("cudnn::nchwToNhwcKernel<__half>", 60), ("cudnn::nhwcToNchwKernel<__half>", 40)
    assert fixes(convolving(there, convolution, back))["channels-last"]["saved_device_us"] == pytest.approx(100)
    assert "channels-last" in fixes(convolving(("batched_transpose_32x32_half", 60), convolution))  # ROCm's
    assert not fixes(convolving(convolution))
    assert not fixes(convolving(("cudnn::nchwToNhwcKernel<__half>", 2), convolution))


def test_an_odd_vocabulary_is_padded_but_an_odd_count_of_tokens_is_not(fixes):
    def product(m, n):
        kernel = "cutlass_80_tensorop_s16816gemm_bf16_128x128_32x4_tn_align1"
        return lambda gpu: gpu.op("aten::mm", 10, 5000, [[m, 1024], [1024, n]], kernel, dtype=BF16)

    fix = fixes(product(4096, 50_257), A100)["align-shapes"]
    assert fix["title"] == "Pad the size 50,257 to 50,304"
    assert 0 < fix["saved_device_us"] < 5000 - 2 * 4096 * 1024 * 50_304 / 312e6
    assert not fixes(product(4096, 50_304), A100)
    assert not fixes(product(50_257, 4096), A100)


def test_a_table_gets_a_bound_and_no_plan(tmp_path):
    rows = "name,type,time (us),flops\nfc,MatMul,2800,137438953472\nact,Relu,200,\n"
    facts = "device: H100 SXM\nframework: TensorFlow\n"
    table = write(tmp_path, {"net.csv": rows, "net.csv.meta.yml": f"{facts}precision: fp32"}) / "net.csv"
    fix = fixes_in(table)["half-precision"]
    assert (fix["low_us"], fix["high_us"]) == (0, pytest.approx(2800 - 139 + 200 / 2, abs=1))
    assert "mixed_bfloat16" in fix["change"]
    assert not fixes_in(write(tmp_path, {"net.csv.meta.yml": facts}) / "net.csv")


def test_kernels_alone_show_attention(tmp_path):
    def body(gpu):
        for kernel, time in ((SGEMM, 250), (POINTWISE, 200), (SOFTMAX, 250), (SGEMM, 250)):
            gpu.launch(kernel, time)

    assert fixes_in(saved(tmp_path, trace_on(body)))["fused-attention"]["saved_device_us"] == pytest.approx(450)


@pytest.mark.parametrize(
    ("optimiser", "call"),
    [
        ("Adam", "Adam(model.parameters(), lr=lr, fused=True)"),
        ("RMSprop", "RMSprop(model.parameters(), lr=lr, foreach=True)"),
        ("Lion", None),
    ],
)
def test_the_optimiser_stays_of_its_own_class(fixes, optimiser, call):
    def body(gpu):
        narrow_gemm(gpu)
        with_launches = [
            lambda name=name: gpu.op(f"aten::{name}", 20, 3, [[64]], POINTWISE) for name in ("mul_", "sqrt") * 40
        ]
        gpu.scope(f"Optimizer.step#{optimiser}.step", lambda: [launch() for launch in with_launches])

    fix = fixes(body).get("fused-optimiser")
    assert call in fix["change"] if call else not fix


def test_an_odd_number_of_input_features_is_padded_on_that_side(fixes):
    kernel = "cutlass_80_tensorop_s16816gemm_bf16_128x128_32x4_tn_align1"
    fix = fixes(lambda gpu: gpu.op("aten::mm", 10, 900, [[98304, 647], [647, 30]], kernel, dtype=BF16), A100)
    change = fix["align-shapes"]["change"]
    assert ("Linear(704, out_features)" in change, "(0, 57)" in change, "for 30" in change) == (True, True, True)
    assert "vocabulary" not in change


def attention_with(between=(), axis="-1", after=()):
    def body(gpu):
        gpu.op("aten::bmm", 10, 250, [[64, 1024, 64], [64, 64, 1024]], SGEMM)
        for name in between:
            pointwise(gpu, name, 200, SCORES)
        gpu.op("aten::softmax", 10, 900, [SCORES, []], SOFTMAX)
        gpu.events[-1]["args"] |= {"Concrete Inputs": ["", axis], "Input type": ["float", "Scalar"]}
        for name in after:
            pointwise(gpu, name, 200, SCORES)
        gpu.op("aten::bmm", 10, 250, [SCORES, [64, 1024, 64]], SGEMM)

    return body


def test_sdpa_is_advised_only_where_it_computes_the_same(fixes):
    assert "scaled_dot_product" in fixes(attention_with(axis="2"))["fused-attention"]["change"]
    assert "fused-attention" not in fixes(attention_with(axis="-2"))
    assert "fused-attention" in fixes(attention_with(after=["dropout"]))
    others = (attention_with(["relu"]), attention_with(after=["mul"]), attention_with(after=["tanh"]))
    assert not any("fused-attention" in fixes(other) for other in others)
    assert "flex_attention(" not in fixes(attention_with())["fused-attention"]["change"]
    assert "score_mod=" in fixes(attention_with(["div", "tanh", "mul"]))["fused-attention"]["change"]


def test_copies_are_no_part_of_the_kernels_time(fixes):
    def body(gpu):
        gpu.launch("Memcpy HtoD (Pinned -> Device)", 20_000, cat="gpu_memcpy", api="cudaMemcpyAsync")
        gemm(gpu)

    assert "100% of the kernels' time" in fixes(body)["tf32"]["evidence"]


def test_a_fix_goes_by_the_device_that_the_run_moves_to(tmp_path):
    file = saved(tmp_path, trace_on(lambda gpu: gemm(gpu, 10_000), V100))
    by_fix, by_precision = (
        layerbook.load(file).whatif(device="H100 SXM", **change)
        for change in ({"fixes": ["tf32"]}, {"precision": "tf32"})
    )
    assert by_fix.predicted_us == by_precision.predicted_us < 2000


def on_a_cpu(tmp_path, body):
    return saved(tmp_path, simulate(3, lambda cpu, _: body(cpu)).trace())


def test_on_a_cpu_fusion_gets_no_credit_for_long_python_within_a_chain(tmp_path):
    def body(cpu):
        cpu.op("aten::relu", 50, dims=[[512, 512]])
        cpu.python(20_000)
        cpu.op("aten::add", 50, dims=[[512, 512]])

    assert not fixes_in(on_a_cpu(tmp_path, body))


def test_on_a_cpu_fused_attention_leaves_no_chain_to_fuse(tmp_path):
    def body(cpu):
        cpu.op("aten::bmm", 1000, dims=[[64, 1024, 64], [64, 64, 1024]])
        for name in ("div", "add", "softmax"):
            cpu.op(f"aten::{name}", 2000, dims=[SCORES])
        cpu.op("aten::bmm", 1000, dims=[SCORES, [64, 1024, 64]])

    run = layerbook.load(on_a_cpu(tmp_path, body))
    alone, both = (
        run.whatif(fixes=names).predicted_us for names in (["fused-attention"], ["fused-attention", "fusion"])
    )
    assert alone == both == pytest.approx(2000, abs=3)


def test_naming_the_precision_that_a_run_has_changes_no_memory(tmp_path):
    scores, size = [64, 1024, 1024], 2 * 64 * 1024 * 1024
    ops = (
        Op("aten::bmm", [[64, 1024, 64], [64, 64, 1024]], [(BF16_GEMM, 250)], BF16, allocates=(size,)),
        Op("aten::softmax", [scores], [(SOFTMAX, 900)], BF16, allocates=(size,)),
        Op("aten::bmm", [scores, [64, 1024, 64]], [(BF16_GEMM, 250)], BF16),
    )
    run = layerbook.load(saved(tmp_path, one_step(*ops, in_use=10**9)))
    peaks = [run.whatif(fixes=["fused-attention"], precision=one).predicted_memory_bytes for one in (None, "bf16")]
    assert peaks == [10**9] * 2
