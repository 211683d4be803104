"""Sorts the operators of all frameworks into a few families, so that their models line up."""

from __future__ import annotations

import re
from functools import lru_cache

FAMILIES = (
    "convolution",
    "matmul",
    "attention",
    "normalisation",
    "activation",
    "elementwise",
    "pooling",
    "data movement",
    "communication",
    "other",
)
HEAVY = ("convolution", "matmul", "attention")  # they do nearly all of a model's arithmetic

# Each family has fragments, which match anywhere in the type with its punctuation removed, and words, which must
# stand alone (`add` is not in `padding`). The first family to match wins, so a fused `ConvRelu` is a convolution.
_RULES = (
    ("communication", "c10d allreduce allgather reducescatter alltoall collectivepermute paramcomms "
     "horovod crossdevicereduce", "send recv nccl rccl msccl gloo"),
    ("attention", "attention flashfwd flashbwd fmha sdpa", "attn mha"),
    ("data movement", "transpose(?!d?conv)(?<!convtranspose)(?<![123]dtranspose) nchwtonhwc nhwctonchw reformat "
     "reorder im2col col2im memcpy memset", ""),
    ("convolution", "conv(?!er) winograd fprop implicitgemm scudnn", "igemm dgrad wgrad"),
    ("matmul", "matmul gemm gemv fullyconnected innerproduct addmm addbmm addmv einsum matrixmultiply cijk nvjet "
     "scaledmm", "mm bmm mv linear(?!1d) dense dot fc"),
    ("normalisation", "batchnorm layernorm groupnorm instancenorm rmsnorm normali[sz] localresponse", "lrn bn mvn"),
    ("pooling", "pool", ""),
    ("activation", "activation relu gelu sigmoid softmax softplus softsign swish swiglu hardtanh logistic",
     "tanh silu elu selu celu mish glu threshold"),
    ("data movement", "concat reshape flatten squeeze permute contiguous gather scatter embedding upsample resize "
     "interpolate shuffle depthtospace spacetodepth strided quantize catarray",
     "copy clone cat stack split chunk slice select narrow view expand repeat tile pad cast convert to t identity "
     "index pack unpack unbind roll flip crop broadcast detach alias shape bitcast assign"),
    ("elementwise", "elementwise elemwise eltwise pointwise biasadd dropout addcmul addcdiv foreach realdiv "
     "squareddifference multitensorapply",
     "add sub rsub subtract mul multiply div divide neg negative pow power sqrt rsqrt square exp log erf abs sin cos "
     "clip clamp scale bias where maximum minimum reciprocal lerp fill zero eq ne gt lt ge le equal greater less "
     "floor ceil round sign pwn poi"),
)  # fmt: skip
_COMPILED = [
    (family, re.compile("|".join(fragments.split())), re.compile(rf"\b(?:{'|'.join(words.split()) or '(?!)'})\b"))
    for family, fragments, words in _RULES
]
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_REDUCTION = re.compile(r"reduce(?:sum|mean|max|min|prod)")


@lru_cache(maxsize=65_536)
def family_of_type(operator: str) -> str:
    """The family of an operator: `Conv2D`, `aten::conv2d` and `Convolution` are all convolutions."""
    operator = operator[:400]
    joined = re.sub(r"[^a-z0-9]", "", operator.lower())
    words = " ".join(_WORD.findall(operator)).lower()
    for family, fragment, word in _COMPILED:
        if fragment.search(joined) or word.search(words):
            return "other" if family == "elementwise" and _REDUCTION.search(joined) else family
    return "other"


@lru_cache(maxsize=65_536)
def family_of_name(name: str) -> str:
    """A guess for rows with no type. Scopes mislead (`conv1/Relu`), so only the last part of a path counts."""
    parts = [re.split(r"[/.]", part.strip())[-1] for part in re.split(r" \+ | \|\| ", name)]
    found = [family_of_type(part) for part in parts if not part.isdigit()]
    if not found:  # a numbered name, such as XLA's `dot.3`
        found = [family_of_type(name.rpartition("/")[2])]
    return min(found, key=FAMILIES.index)
