"""Matches the layers of two runs by aligning their sequences on name and type. Shapes only break ties."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence

import numpy as np

from layerbook.model.arrays import Ints
from layerbook.model.codes import numbered
from layerbook.model.run import Run

Pairs = list[tuple[int, int]]

# Numbers that a framework counts up, and so changes for all later layers when one is inserted:
# `Linear_7`, `aten::mm #2`, XLA's `dot.3`, TFLite's `[out]:4`, MXNet's `conv7_fwd`.
_COUNTER = re.compile(r" #\d+$|(?<=\w)_\d+(?!\w)|[.:]\d+$|(?<=[a-z])\d+(?=_fwd$)")
_TOKEN = re.compile(r"[^\W_]+")
_WINDOW = 3000
# What a match is worth. A shape outweighs the exact name, whose counter may have moved; nothing outweighs a match.
_MATCH, _SAME_SHAPE, _SAME_NAME = 16, 3, 1


def align(base: Run, new: Run) -> Pairs:
    """Pairs of positions, in the order of the new run."""
    names = [
        [full or name for full, name in zip(*map(run.values, ("full_name", "name")), strict=True)]
        for run in (base, new)
    ]
    types = [run.values("type") for run in (base, new)]
    renamed = _renamed_tokens(*names)

    def keys(side: int, *, counters: bool) -> list[Hashable]:
        texts = names[side] if counters else [_COUNTER.sub("", name) for name in names[side]]
        plain = [tuple(t for t in _TOKEN.findall(text) if t not in renamed) for text in texts] if renamed else texts
        return list(zip(plain, types[side], strict=True))

    exact = _codes(keys(0, counters=True), keys(1, counters=True))
    pairs: Pairs = []
    if base.ordered and new.ordered and not np.array_equal(np.sort(exact[0]), np.sort(exact[1])):
        stable = _codes(keys(0, counters=False), keys(1, counters=False))
        shapes = _codes(
            *(list(zip(*map(run.values, ("shape", "input_shape", "output_shape")), strict=True)) for run in (base, new))
        )
        pairs = _align_in_windows(
            np.stack([stable[0], shapes[0], exact[0]]), np.stack([stable[1], shapes[1], exact[1]])
        )
    # Parallel branches and sorted tables change the order, and a fusion may change a layer's type but keep its name.
    pairs += _match_left_over(exact, pairs)
    pairs += _match_left_over(_codes(*names), pairs)
    return sorted(pairs, key=lambda pair: pair[1])


def _renamed_tokens(base: list[str], new: list[str]) -> set[str]:
    """Words that stand in most names of one run and in none of the other: a prefix such as `resnetv13`."""
    counts = [Counter(token for name in names for token in set(_TOKEN.findall(name))) for names in (base, new)]
    return {
        token
        for own, other, names in ((counts[0], counts[1], base), (counts[1], counts[0], new))
        for token, count in own.items()
        if count > max(1, len(names) / 2) and token not in other
    }


def _codes(base: Sequence[Hashable], new: Sequence[Hashable]) -> list[Ints]:
    return np.split(numbered([*base, *new])[1], [len(base)])


def _align_in_windows(base: Ints, new: Ints) -> Pairs:
    """Long runs are aligned a window at a time, keeping each window's first half, to bound time and memory."""
    pairs: Pairs = []
    left = right = 0
    while left < base.shape[1] and right < new.shape[1]:
        found = _best_alignment(base[:, left : left + _WINDOW], new[:, right : right + _WINDOW])
        last = left + _WINDOW >= base.shape[1] and right + _WINDOW >= new.shape[1]
        kept = found if last else [pair for pair in found if min(pair) < _WINDOW // 2]
        pairs += [(left + i, right + j) for i, j in kept]
        if last:
            break
        left, right = (pairs[-1][0] + 1, pairs[-1][1] + 1) if kept else (left + _WINDOW // 2, right + _WINDOW // 2)
    return pairs


def _best_alignment(base: Ints, new: Ints) -> Pairs:
    """A longest common subsequence with weights. Each array has a row of keys, one of shapes and one of exact names."""
    best = np.zeros((base.shape[1] + 1, new.shape[1] + 1), np.int32)
    for i, (key, shape, name) in enumerate(base.T.tolist()):
        worth = (new[0] == key) * (_MATCH + _SAME_SHAPE * (new[1] == shape) + _SAME_NAME * (new[2] == name))
        best[i + 1, 1:] = np.maximum.accumulate(np.maximum(best[i, 1:], best[i, :-1] + worth))
    pairs = []
    i, j = base.shape[1], new.shape[1]
    while i and j:
        if best[i, j] == best[i - 1, j]:
            i -= 1
        elif best[i, j] == best[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    return pairs[::-1]


def _match_left_over(exact: list[Ints], pairs: Pairs) -> Pairs:
    taken_base, taken_new = {i for i, _ in pairs}, {j for _, j in pairs}
    waiting: dict[int, deque[int]] = defaultdict(deque)
    for i, key in enumerate(exact[0].tolist()):
        if i not in taken_base:
            waiting[key].append(i)
    return [
        (waiting[key].popleft(), j) for j, key in enumerate(exact[1].tolist()) if j not in taken_new and waiting[key]
    ]
