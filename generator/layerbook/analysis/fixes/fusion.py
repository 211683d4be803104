"""Fuses chains of memory-bound kernels, so that each reads and writes its tensor once."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from layerbook.analysis.findings import waste
from layerbook.analysis.fixes.fix import Case, Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.operations import REDUCTIONS, STREAMING
from layerbook.analysis.fixes.pieces import Pieces
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit
from layerbook.model.arrays import NONE, Floats, Ints, Mask, begins_group, distinct_rows, running_max_by_group
from layerbook.model.codes import Coded
from layerbook.model.traits import Framework
from layerbook.model.units import counted, human, listed

_OTHER = "other chains"
_GEMM = r"(?:(?:helper )*(?:gemm|product|bmm) (?:helper )*)"
# An earlier one takes its pieces first. A GEMM within a pattern is no part of its chain.
_NAMED = {
    "LayerNorm": r"mean sub (?:pow|mul) mean add (?:sqrt div |rsqrt mul )(?:mul )?(?:add )?",
    "RMSNorm": r"(?:copy )?(?:pow|mul) (?:mean|sum) (?:div |mul )?add (?:rsqrt mul |sqrt (?:reciprocal mul |div ))"
    r"(?:copy )?(?:mul )?",
    "RoPE": r"(?:mul )?neg cat mul (?:mul )?add |mul mul (?:add|sub) mul mul (?:add|sub) (?:cat |copy copy )",
    "GELU": r"(?:mul )?(?:pow|mul mul) mul add mul tanh add mul |(?:mul )?(?:div|mul) erf add mul (?:mul )?",
    "SwiGLU": rf"(?:silu|sigmoid mul) {_GEMM}?mul ",
    "cross-entropy": r"(?:copy )?log_softmax (?:pointwise )?nll ",
    "scaled softmax": r"(?:(?:mul|div|add|mask|copy|pointwise) )+(?:softmax |max (?:sub|add) exp sum div )"
    r"(?:copy |dropout )*",
    "bias and activation": r"add (?:gelu|silu) ",
    "norm and activation": r"norm (?:add )?(?:relu|silu|gelu) ",
}
# These are fused kernels already, and go over their tensor more than once. A chain takes as long as they do.
_SEVERAL_PASSES = ("norm", "softmax", "softmax_grad", "log_softmax")
_LEAST_TRAFFIC = 1 / 3  # of a chain whose every piece has a new operand: it is still read, once and not thrice
_CODE = {
    Framework.PYTORCH: "# To compile faster, do it to the repeated block alone.\nmodel = torch.compile(model)",
    Framework.TENSORFLOW: "step = tf.function(step, jit_compile=True)",
    Framework.MXNET: 'os.environ["MXNET_USE_FUSION"] = "1"\nnet.hybridize(static_alloc=True, static_shape=True)',
    Framework.ONNX_RUNTIME: "options = ort.SessionOptions()\n"
    "options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL\n"
    "session = ort.InferenceSession(path, options)",
}
_RUNTIME_FUSES = ("LayerNorm", "GELU")  # ONNX Runtime fuses the patterns that it knows, and no others


class _Chains(NamedTuple):
    """Each of two pieces or more, in the order of their first pieces."""

    name: Coded[str]
    members: Ints  # the pieces, chain after chain
    size: Ints

    @property
    def firsts(self) -> Ints:
        """Where each begins among the members."""
        return np.cumsum(self.size) - self.size

    def only(self, chosen: Mask) -> _Chains:
        name = self.name.take(np.flatnonzero(chosen))
        return _Chains(name, self.members[np.repeat(chosen, self.size)], self.size[chosen])


def _chains(pieces: Pieces) -> _Chains:
    can_fuse = pieces.operation.where(STREAMING.__contains__) & pieces.phase.where(lambda phase: phase != "optimiser")
    is_free, names = can_fuse.copy(), [*_NAMED, _OTHER]
    # For each piece in a chain: that chain's first piece, and its place among the names.
    head, name = np.full(len(pieces), NONE), np.full(len(pieces), names.index(_OTHER))
    for place, pattern in enumerate(_NAMED.values()):
        for found in pieces.matches(pattern):
            own = found.start + can_fuse[found.start : found.stop].nonzero()[0]
            if len(own) > 1 and is_free[own].all():
                head[own], name[own], is_free[own] = own[0], place, False
    head[is_free] = _heads_of_runs(pieces, is_free)
    members = np.flatnonzero(head != NONE)
    members = members[np.argsort(head[members], kind="stable")]
    firsts = np.flatnonzero(begins_group(head[members]))
    size = np.diff(firsts, append=len(members))
    return _Chains(Coded(names, name[members[firsts]]), members, size).only(size > 1)


def _heads_of_runs(pieces: Pieces, is_free: Mask) -> Ints:
    """Neighbours on tensors of one size. A trace does not say which tensor is which, so a larger one begins a chain.

    For each free piece, the first of its run: five in a row on `[2, 1, 2, 4, 4]` elements give `[0, 0, 0, 3, 3]`.
    """
    free = np.flatnonzero(is_free)
    elements = pieces.tensors.numbers(lambda tensors: max((one.elements for one in tensors), default=0))[free]
    others_before = free - np.arange(len(free))  # which neighbours have in common
    begins = begins_group(others_before, pieces.step[free])
    begins[1:] |= np.diff(running_max_by_group(elements, np.cumsum(begins))) > 0
    heads: Ints = free[begins][np.cumsum(begins) - 1]
    return heads


def _traffic_ratio(pieces: Pieces, name: str, chain: list[int]) -> float | None:
    """Of the fused kernel's bytes to those of its chain. None without shapes."""
    moved, operands = 0, 0
    largest = max((one.elements for place in chain for one in pieces.tensors[place]), default=0)
    whole = [one for place in chain for one in pieces.tensors[place] if one.elements == largest]
    for place in chain:
        tensors, operation = pieces.tensors[place], pieces.operation[place]
        # A copy lists its result among its inputs, and a reduction's result is small.
        has_result = operation not in (*REDUCTIONS, "copy")
        moved += sum(one.size_bytes for one in tensors) + has_result * max(
            (one.size_bytes for one in tensors), default=0
        )
        operands += operation != "copy" and max(0, sum(one.elements == largest for one in tensors) - 1)
    # In the named patterns but these two, a second operand is the chain's own input again.
    further = operands if name in (_OTHER, "SwiGLU", "norm and activation") else 0
    return (2 + further) * min(one.size_bytes for one in whole) / moved if whole and moved else None


def _traffic_ratios(pieces: Pieces, chains: _Chains) -> Floats:
    """Worked out once for like chains. NaN without shapes."""
    members, firsts = chains.members, chains.firsts
    sorts = distinct_rows(pieces.inputs.codes[members], pieces.operation.codes[members])[1].tolist()
    made_of = Coded.of(tuple(sorts[first:after]) for first, after in pairwise([*firsts.tolist(), len(members)]))
    examples, codes = distinct_rows(chains.name.codes, made_of.codes)
    return Coded(examples.tolist(), codes).numbers(
        lambda one: _traffic_ratio(pieces, chains.name[one], members[firsts[one] :][: chains.size[one]].tolist())
    )


def _factors(subject: Subject, chains: _Chains) -> Floats:
    """Of each fused kernel's time to its chain's."""
    pieces, members, firsts = subject.pieces, chains.members, chains.firsts
    times_us = pieces.time_us[members]
    whole_us, slowest_us, fastest_us = (fold.reduceat(times_us, firsts) for fold in (np.add, np.maximum, np.minimum))
    passes_us = np.add.reduceat(times_us * pieces.operation.where(_SEVERAL_PASSES.__contains__)[members], firsts)
    ratio = _traffic_ratios(pieces, chains)
    # Without shapes it takes as long as its slowest piece; so it does on a CPU, whose caches spare much of the traffic.
    fused_us = np.where(np.isnan(ratio) | (not subject.on_gpu), slowest_us, ratio * whole_us)
    is_unknown = np.isnan(ratio) & chains.name.where(_OTHER.__eq__)
    least_us = np.maximum.reduce([fastest_us, passes_us, is_unknown * _LEAST_TRAFFIC * whole_us])
    factors: Floats = np.minimum(1, np.maximum(fused_us, least_us) / np.where(whole_us > 0, whole_us, 1))
    return factors


def propose(subject: Subject) -> Proposal:
    """Memory-bound kernels follow each other on one tensor, as in RMSNorm, RoPE or SwiGLU, and nothing fuses them."""
    find_cause(not subject.is_compiled, "it is compiled already")
    require(not subject.is_served, "a server chooses its own kernels")
    code, pieces = code_for(subject, _CODE), subject.pieces
    chains = _chains(pieces)
    if subject.framework == Framework.ONNX_RUNTIME:
        chains = chains.only(chains.name.where(_RUNTIME_FUSES.__contains__))
    members, chain_count = chains.members, len(chains.size)
    find_cause(chain_count, "it has no chain of memory-bound work")
    group, factor = np.repeat(np.arange(chain_count), chains.size), _factors(subject, chains)

    def edits(setting: Setting) -> list[Edit]:
        # A compiler may fuse a chain into its neighbours too, or keep tensors for the backward pass and split it.
        in_case = setting.case.pick(factor, best=0.6 * factor, worst=factor**0.5)
        return [subject.replacing(members, group, in_case, is_worst=setting.case == Case.WORST)]

    name = chains.name.by_first_use()
    times_ns = np.bincount(name.codes, np.rint(1000 * np.add.reduceat(pieces.time_us[members], chains.firsts)))
    by_name = Counter(dict(zip(name.values, times_ns.tolist(), strict=True)))
    named = [f"{one} {human(time_ns / 1000, 'us')}" for one, time_ns in by_name.most_common(5)]
    which = f": {listed(named)}" if name.values != [_OTHER] else ""
    count = counted(subject.per_step(len(members)), f"memory-bound {subject.noun}")
    return Proposal(
        title=f"Fuse memory-bound {subject.noun}s",
        evidence=f"{count} in {counted(subject.per_step(chain_count), 'chain')} take {subject.cost(members)}{which}.",
        change=code,
        caution="The first steps are slow while it compiles, new shapes compile again, and results round differently.",
        pieces=members,
        edits=edits,
        most_saved_us=float((1 - factor[group]) @ pieces.time_us[members]),
    )


FIX = Fix("fusion", "Fuse memory-bound kernels", propose, covers=(waste.fusable, waste.tiny_kernels), is_local=True)
