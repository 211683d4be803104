"""Replaces attention that is written out, and so stores its scores, by one fused kernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.costs import Attention, time_of
from layerbook.analysis.costs.repricing import can_run
from layerbook.analysis.fixes.fix import Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.operations import BMM, PRODUCT
from layerbook.analysis.fixes.pieces import Pieces, Tensor
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit
from layerbook.model.arrays import Ints
from layerbook.model.traits import Framework
from layerbook.model.units import counted, human

_PRODUCT = r"(?:bmm|product) (?:helper )*"
# Scaling, masking, dropout and casts, and the making of a mask.
_AROUND = r"(?:(?:mul|div|add|sub|mask|dropout|copy|tanh|pointwise|other|helper) ){0,12}"
# A fused kernel can do no arithmetic on the softmax's result.
_AFTER = r"(?:(?:mask|dropout|copy|pointwise|other|helper) ){0,12}"
_SOFTMAX = r"(?:softmax |(?:max (?:sub|add) )?exp sum div )"
_FORWARD = f"{_PRODUCT}{_AROUND}{_SOFTMAX}{_AFTER}{_PRODUCT}"
# Each product has two gradients.
_BACKWARD = f"(?:{_PRODUCT}(?:copy )*){{1,2}}{_AROUND}softmax_grad {_AROUND}(?:{_PRODUCT}(?:copy )*)?{_PRODUCT}"
_CODE = {
    Framework.PYTORCH: """# q, k, v: [batch, heads, length, size]
out = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=None)
# With Hugging Face: from_pretrained(name, attn_implementation="sdpa")
# With nn.MultiheadAttention: call it with need_weights=False""",
    Framework.JAX: """# q, k, v: [batch, length, heads, size]
out = jax.nn.dot_product_attention(q, k, v, is_causal=False, implementation="cudnn")""",
    Framework.ONNX_RUNTIME: """from onnxruntime.transformers.optimizer import optimize_model
optimize_model(path, model_type="bert").save_model_to_file("fused.onnx")  # name your model's own type""",
}

_MASK = "mask and scale, or is_causal=True for a causal mask"
_CAPPED = """from torch.nn.attention.flex_attention import flex_attention
attend = torch.compile(flex_attention)  # q, k, v: [batch, heads, length, size]
out = attend(q, k, v, score_mod=lambda score, *indices: cap * torch.tanh(score / cap))"""


class _Block(NamedTuple):
    """One attention, forward or backward."""

    pieces: range
    scores: Tensor | None  # None without shapes
    head_size: int | None
    is_backward: bool


def _block(pieces: Pieces, found: range, *, is_backward: bool) -> _Block | None:
    """None where its shapes show that it is something else: both products must meet the softmax's whole tensor."""
    middle = next(place for place in found if pieces.operation[place] in ("softmax", "softmax_grad", "exp"))
    products = [pieces.tensors[place] for place in found if pieces.operation[place] in (BMM, PRODUCT)]
    if not pieces.tensors[middle] or not all(len(tensors) >= 2 for tensors in products):
        return _Block(found, None, None, is_backward)
    scores, (left, right) = pieces.tensors[middle][0], products[-1][-2:]
    if len(scores.sizes) < 3 or scores.elements not in (left.elements, right.elements):
        return None
    summing = next((place for place in found if place > middle and pieces.operation[place] == "sum"), middle)
    if _axis(pieces, summing) not in (-1, len(scores.sizes) - 1):  # slot attention, for one, sums over the queries
        return None
    other = right if left.elements == scores.elements else left
    matrices = scores.elements // (scores.sizes[-2] * scores.sizes[-1])
    shared = scores.sizes[-1] if scores.sizes[-1] in other.sizes[-2:] else scores.sizes[-2]
    return _Block(found, scores, max(1, other.elements // (matrices * shared)), is_backward)


def _axis(pieces: Pieces, place: int) -> int:
    """Of a softmax or a sum. The last, where it was not recorded."""
    values = (one.value[0] if isinstance(one.value, tuple) and one.value else one.value for one in pieces.inputs[place])
    return next((value for value in values if type(value) is int), -1)


def _fused(block: _Block, precision: str, batch_ratio: float) -> Attention | None:
    """Its mask is not known, and so it is priced without the gain of a causal one."""
    if not block.scores or not block.head_size:
        return None
    *outer, queries, keys = block.scores.sizes
    heads = outer[-1] if len(outer) > 1 else 1
    batch = max(1, round(block.scores.elements / (heads * queries * keys) * batch_ratio))
    return Attention(batch, heads, queries, keys, block.head_size, precision, is_backward=block.is_backward)


def _factor(subject: Subject, block: _Block, setting: Setting) -> float:
    """Of the fused kernel's time to that of the pieces that it replaces."""
    pieces, forecast, case = subject.pieces, setting.forecast, setting.case
    places = np.array(block.pieces)
    is_product = np.array([pieces.operation[place] in (BMM, PRODUCT) for place in block.pieces])
    times_us = forecast.time_us[pieces.work[places]] if forecast else pieces.time_us[places]
    whole_us = times_us.sum() or 1
    if forecast and (precision := forecast.workload.precision[pieces.work[places[0]]]):
        # Fused attention on fp32 tensors has kernels of its own, whatever the GEMMs may use.
        work = _fused(block, "fp32" if precision == "tf32" else precision, forecast.batch_ratio)
        if work and can_run(work, forecast.device):
            estimate = time_of(work, forecast.device)
            return min(1, case.pick(estimate.us, best=estimate.low_us, worst=estimate.high_us) / whole_us)
    # Else the products stay. They gain by writing no scores, and lose by the softmax that they take in.
    return min(1, float(times_us[is_product].sum()) / whole_us * case.pick(1, best=0.4, worst=1.5))


def _freed_bytes(subject: Subject, forward: list[_Block]) -> float | None:
    """Training keeps each softmax's result for the backward pass. Inference holds two such tensors at a time."""
    step = subject.pieces.step[forward[0].pieces.start] if forward else None
    sizes = [one.scores.size_bytes for one in forward if one.scores and subject.pieces.step[one.pieces.start] == step]
    return (sum(sizes) if subject.trains else 2 * max(sizes)) if sizes else None


def propose(subject: Subject) -> Proposal:
    """A GEMM, a softmax over its result and a second GEMM run as separate kernels, forward or backward."""
    pieces = subject.pieces
    require(not subject.is_served, "a server chooses its own attention kernels")
    forward = list(filter(None, (_block(pieces, found, is_backward=False) for found in pieces.matches(_FORWARD))))
    find_cause(forward, "it has no attention that is written out as GEMM, softmax and GEMM")
    backward = filter(None, (_block(pieces, found, is_backward=True) for found in pieces.matches(_BACKWARD)))
    blocks = sorted([*forward, *backward], key=lambda block: block.pieces.start)
    members: Ints = np.concatenate([np.array(block.pieces) for block in blocks])
    group = np.repeat(np.arange(len(blocks)), [len(block.pieces) for block in blocks])

    def edits(setting: Setting) -> list[Edit]:
        return [subject.replacing(members, group, np.array([_factor(subject, one, setting) for one in blocks]))]

    largest = max((block.scores for block in forward if block.scores), key=lambda one: one.size_bytes, default=None)
    scores = f"; it writes scores of up to {human(largest.size_bytes, 'bytes')}" if largest else ""
    count = counted(subject.per_step(len(forward)), "place")
    in_products = pieces.operation.take(members).where(lambda word: word in (BMM, PRODUCT))
    caps_scores = "tanh" in pieces.operation.take(members).values  # as Gemma 2 does, which SDPA cannot
    return Proposal(
        evidence=f"Attention is written out as GEMM, softmax and GEMM in {count}, and takes "
        f"{subject.cost(members)}{scores}.",
        change=code_for(subject, {Framework.PYTORCH: _CAPPED} if caps_scores else _CODE),
        caution=f"Pass your own {'block_mask, scale and cap' if caps_scores else _MASK}. The attention weights are no "
        "longer returned, and the fastest kernels need 16 bits.",
        pieces=members,
        edits=edits,
        most_saved_us=subject.time_us(members[~in_products]),
        freed_bytes=_freed_bytes(subject, forward),
    )


FIX = Fix("fused-attention", "Use fused attention", propose, is_local=True)
