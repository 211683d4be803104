"""The code that fixes advise is valid Python, and PyTorch's runs as it stands, as far as a CPU can run it."""

import ast

import pytest

from layerbook.analysis.fixes import (
    channels_last,
    cuda_graphs,
    fused_attention,
    fusion,
    half_precision,
    inference_mode,
    kv_cache,
    loader_workers,
    pinned_memory,
    remove_sync,
    stop_recompiling,
    tf32,
)
from layerbook.analysis.timing.blockers import Blocking
from layerbook.model.traits import Framework

TABLES = {
    **{
        module.__name__.rpartition(".")[2]: module._CODE
        for module in (channels_last, fused_attention, fusion, inference_mode, kv_cache, pinned_memory, tf32)
    },
    "recompiling": stop_recompiling._CODE,
    "capped": {Framework.PYTORCH: fused_attention._CAPPED.replace("torch.compile(flex_attention)", "flex_attention")},
    "graphs": cuda_graphs._OTHERS | {Framework.PYTORCH: cuda_graphs._COMPILED},
    "loader": {Framework.PYTORCH: loader_workers._LOADER.format(2), Framework.TENSORFLOW: loader_workers._TENSORFLOW},
    "cast": half_precision._code("bf16", trains=False),
    "autocast": half_precision._code("bf16", trains=True),
    "scaler": half_precision._code("fp16", trains=True),
    **{sort.name.lower(): {Framework.PYTORCH: code} for sort, code in remove_sync._CODE.items()},
}
NEED_A_GPU = (Blocking.COPIES_TO_HOST.name.lower(), Blocking.SYNCHRONISES.name.lower())


@pytest.mark.parametrize("name", TABLES)
def test_all_code_parses(name):
    assert all(isinstance(ast.parse(code), ast.Module) for code in TABLES[name].values())


@pytest.fixture
def program():
    """The names that the snippets take for granted."""
    torch = pytest.importorskip("torch")
    model, inputs = torch.nn.Conv2d(2, 2, 1), torch.randn(4, 2, 3, 3)
    precision = torch.get_float32_matmul_precision()
    yield {
        "torch": torch,
        "model": model,
        "inputs": inputs,
        "targets": inputs,
        "loss_fn": torch.nn.MSELoss(),
        "optimizer": torch.optim.SGD(model.parameters(), lr=0.1),
        "dataset": torch.utils.data.TensorDataset(inputs, inputs),
        "batch_size": 2,
        "device": "cpu",
        "length": 3,
        "cap": 2.0,
        "step": 100,
        "loss": torch.tensor(1.0),
        "running_loss": torch.tensor(0.0),
        "mask": inputs > 0,
        "values": inputs,
        **dict(zip("qkv", torch.randn(3, 2, 2, 8, 4), strict=True)),
    }
    torch.set_float32_matmul_precision(precision)
    torch._logging.set_logs()


CHECKS = {
    "channels_last": "inputs.is_contiguous(memory_format=torch.channels_last) and model(inputs).shape == inputs.shape",
    "fused_attention": "torch.allclose(out, (q @ k.mT / 2).softmax(-1) @ v, atol=1e-5)",
    "capped": "torch.allclose(out, (2 * (q @ k.mT / 2 / 2).tanh()).softmax(-1) @ v, atol=1e-5)",
    "fusion": "isinstance(model._orig_mod, torch.nn.Conv2d)",
    "graphs": "isinstance(model._orig_mod, torch.nn.Conv2d)",
    "recompiling": "isinstance(model._orig_mod, torch.nn.Conv2d)",
    "inference_mode": "outputs.is_inference()",
    "pinned_memory": "loader.pin_memory and len(inputs) == 2",
    "tf32": "torch.backends.cuda.matmul.allow_tf32",
    "loader": "loader.num_workers == 2",
    "cast": "outputs.dtype == torch.bfloat16",
    "autocast": "model.weight.grad is not None",
    "scaler": "model.weight.grad is not None",
    "reads_a_value": "running_loss == 1",
    "copies_to_device": "positions.tolist() == [0, 1, 2]",
    "sizes_by_values": "kept.shape == values.shape and kept.min() == 0",
}


@pytest.mark.filterwarnings("ignore::UserWarning")  # that there is no GPU
@pytest.mark.parametrize("name", CHECKS)
def test_pytorchs_code_does_what_it_says(program, name):
    exec(TABLES[name][Framework.PYTORCH], program)
    assert eval(CHECKS[name], program)


def test_only_what_needs_a_gpu_or_hugging_face_is_not_run():
    assert set(TABLES) - set(CHECKS) == {*NEED_A_GPU, "kv_cache"}
