"""Fuses chains of memory-bound kernels, so that each reads and writes its tensor once."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from layerbook.analysis.findings import waste
from layerbook.analysis.fixes.fix import Case, Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.operations import REDUCTIONS, STREAMING
from layerbook.analysis.fixes.pieces import Pieces
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit
from layerbook.model.arrays import Floats, Ints, Mask, begins_group, distinct_rows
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


class _Chain(NamedTuple):
    name: str
    pieces: list[int]


def _chains(pieces: Pieces) -> list[_Chain]:
    is_free = pieces.operation.where(STREAMING.__contains__) & pieces.phase.where(lambda phase: phase != "optimiser")
    can_fuse, chains = is_free.tolist(), []
    free = can_fuse.copy()
    for name, pattern in _NAMED.items():
        for found in pieces.matches(pattern):
            own = [place for place in found if can_fuse[place]]
            if len(own) > 1 and all(free[place] for place in own):
                chains.append(_Chain(name, own))
                free[found.start : found.stop] = [False] * len(found)
    return chains + [_Chain(_OTHER, own) for own in _runs(pieces, np.array(free, bool))]


def _runs(pieces: Pieces, is_free: Mask) -> list[list[int]]:
    """Neighbours on tensors of one size. A trace does not say which tensor is which, so a larger one begins a chain."""
    elements = pieces.tensors.numbers(lambda tensors: max((one.elements for one in tensors), default=0)).tolist()
    goes_on = np.append(False, is_free[:-1] & (np.diff(pieces.step) == 0)).tolist()
    runs: list[list[int]] = []
    for place in np.flatnonzero(is_free).tolist():
        if goes_on[place] and elements[place] <= elements[runs[-1][0]]:
            runs[-1].append(place)
        else:
            runs.append([place])
    return [run for run in runs if len(run) > 1]


def _traffic_ratio(pieces: Pieces, chain: _Chain) -> float | None:
    """Of the fused kernel's bytes to those of its chain. None without shapes."""
    moved, operands = 0, 0
    largest = max((one.elements for place in chain.pieces for one in pieces.tensors[place]), default=0)
    whole = [one for place in chain.pieces for one in pieces.tensors[place] if one.elements == largest]
    for place in chain.pieces:
        tensors, operation = pieces.tensors[place], pieces.operation[place]
        # A copy lists its result among its inputs, and a reduction's result is small.
        has_result = operation not in (*REDUCTIONS, "copy")
        moved += sum(one.size_bytes for one in tensors) + has_result * max(
            (one.size_bytes for one in tensors), default=0
        )
        operands += operation != "copy" and max(0, sum(one.elements == largest for one in tensors) - 1)
    # In the named patterns but these two, a second operand is the chain's own input again.
    further = operands if chain.name in (_OTHER, "SwiGLU", "norm and activation") else 0
    return (2 + further) * min(one.size_bytes for one in whole) / moved if whole and moved else None


def _traffic_ratios(pieces: Pieces, chains: list[_Chain]) -> Floats:
    """Worked out once for like chains. NaN without shapes."""
    sort = distinct_rows(pieces.inputs.codes, pieces.operation.codes)[1].tolist()
    keys = [(chain.name, *map(sort.__getitem__, chain.pieces)) for chain in chains]
    ratios = {key: _traffic_ratio(pieces, chain) for key, chain in dict(zip(keys, chains, strict=True)).items()}
    return np.array([ratios[key] for key in keys], np.float64)


def _factors(subject: Subject, chains: list[_Chain], members: Ints, firsts: Ints) -> Floats:
    """Of each fused kernel's time to its chain's. `firsts` says where each chain begins among the `members`."""
    pieces, times_us = subject.pieces, subject.pieces.time_us[members]
    whole_us, slowest_us, fastest_us = (fold.reduceat(times_us, firsts) for fold in (np.add, np.maximum, np.minimum))
    passes_us = np.add.reduceat(times_us * pieces.operation.where(_SEVERAL_PASSES.__contains__)[members], firsts)
    ratio = _traffic_ratios(pieces, chains)
    # Without shapes it takes as long as its slowest piece; so it does on a CPU, whose caches spare much of the traffic.
    fused_us = np.where(np.isnan(ratio) | (not subject.on_gpu), slowest_us, ratio * whole_us)
    is_unknown = np.isnan(ratio) & np.array([chain.name == _OTHER for chain in chains])
    least_us = np.maximum.reduce([fastest_us, passes_us, is_unknown * _LEAST_TRAFFIC * whole_us])
    factors: Floats = np.minimum(1, np.maximum(fused_us, least_us) / np.where(whole_us > 0, whole_us, 1))
    return factors


def propose(subject: Subject) -> Proposal:
    """Memory-bound kernels follow each other on one tensor, as in RMSNorm, RoPE or SwiGLU, and nothing fuses them."""
    find_cause(not subject.is_compiled, "it is compiled already")
    require(not subject.is_served, "a server chooses its own kernels")
    code, pieces = code_for(subject, _CODE), subject.pieces
    chains = sorted(_chains(pieces), key=lambda chain: chain.pieces[0])
    if subject.framework == Framework.ONNX_RUNTIME:
        chains = [chain for chain in chains if chain.name in _RUNTIME_FUSES]
    find_cause(chains, "it has no chain of memory-bound work")
    members: Ints = np.array([place for chain in chains for place in chain.pieces])
    group = np.repeat(np.arange(len(chains)), [len(chain.pieces) for chain in chains])
    firsts = np.flatnonzero(begins_group(group))
    factor = _factors(subject, chains, members, firsts)

    def edits(setting: Setting) -> list[Edit]:
        # A compiler may fuse a chain into its neighbours too, or keep tensors for the backward pass and split it.
        in_case = setting.case.pick(factor, best=0.6 * factor, worst=factor**0.5)
        return [subject.replacing(members, group, in_case, is_worst=setting.case == Case.WORST)]

    by_name: Counter[str] = Counter()
    for chain, time_us in zip(chains, np.add.reduceat(pieces.time_us[members], firsts).tolist(), strict=True):
        by_name[chain.name] += round(1000 * time_us)
    named = [f"{name} {human(time_ns / 1000, 'us')}" for name, time_ns in by_name.most_common(5)]
    which = f": {listed(named)}" if list(by_name) != [_OTHER] else ""
    count = counted(subject.per_step(len(members)), f"memory-bound {subject.noun}")
    return Proposal(
        title=f"Fuse memory-bound {subject.noun}s",
        evidence=f"{count} in {counted(subject.per_step(len(chains)), 'chain')} take {subject.cost(members)}{which}.",
        change=code,
        caution="The first steps are slow while it compiles, new shapes compile again, and results round differently.",
        pieces=members,
        edits=edits,
        most_saved_us=float((1 - factor[group]) @ pieces.time_us[members]),
    )


FIX = Fix("fusion", "Fuse memory-bound kernels", propose, covers=(waste.fusable, waste.tiny_kernels), is_local=True)
