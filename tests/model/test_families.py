import pytest

from layerbook.model.families import family_of_name, family_of_type

TYPES = {
    "convolution": "Convolution Conv2D _FusedConv2D aten::conv2d ConvTranspose aten::conv_transpose2d CONV_2D",
    "matmul": "MatMul Gemm FullyConnected aten::linear aten::addmm aten::bmm MmBackward0 FULLY_CONNECTED",
    "attention": "aten::scaled_dot_product_attention MultiHeadAttention",
    "normalisation": "BatchNorm FusedBatchNormV3 LRN aten::layer_norm SkipLayerNormalization",
    "activation": "Relu Relu6 Activation add_relu aten::gelu Softmax aten::hardtanh_",
    "elementwise": "Add BiasAdd Mul aten::add_ elemwise_add AddV2 aten::dropout",
    "pooling": "Pooling MaxPool GlobalAveragePool aten::max_pool2d",
    "data movement": "Transpose ConcatV2 aten::view aten::to Convert Pad ReorderOutput aten::upsample_bilinear2d",
    "communication": "nccl:all_reduce c10d::allreduce_",
    "other": "ReduceMean Loop aten::empty Padding_oracle",
}


@pytest.mark.parametrize(("family", "operator"), [(f, op) for f, ops in TYPES.items() for op in ops.split()])
def test_family_comes_from_the_type(family, operator):
    assert family_of_type(operator) == family


@pytest.mark.parametrize(
    ("name", "family"),
    [("conv1/Relu", "activation"), ("Conv_0 + Relu_1", "convolution"), ("dot.3", "matmul"), ("block7", "other")],
)
def test_a_name_is_judged_by_its_last_part(name, family):
    assert family_of_name(name) == family
