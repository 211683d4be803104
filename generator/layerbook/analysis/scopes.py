"""The modules that layers ran in, from a recorded module or from names such as `a/b/c`, `a.b.c` and `a_b`."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from itertools import takewhile

from layerbook.model.run import Run

Path = tuple[str, ...]

_DEEPEST = 16
_NUMBERED_TYPE = re.compile(r"(?:PWN\()*[A-Za-z][A-Za-z0-9]*[_.]\d+(?:[,)].*)?")
_FUSED = re.compile(r" \+ | \|\| |;|\]:")


def scope_paths(run: Run) -> tuple[list[Path], str]:
    """Each layer's path, its own name last, and the separator that the names use."""
    names, modules = run.values("name"), run.values("module")
    if any(modules):
        paths = [tuple(filter(None, (module or "").split("/")))[:_DEEPEST] for module in modules]
        own = [name.removeprefix(f"{path[-1]}/") if path else name for name, path in zip(names, paths, strict=True)]
        return [(*path, name) for path, name in zip(paths, own, strict=True)], "/"
    if run.rows != "layer" or run.traits.named_after_operators:  # `aten::batch_norm` is no `norm` in a module
        return [(name,) for name in names], "/"
    return _paths_in(tuple(names))


@lru_cache(maxsize=64)  # findings and the page both ask, and the runs of one model share their names
def _paths_in(full_names: tuple[str, ...]) -> tuple[list[Path], str]:
    names = list(full_names)
    # A fused layer stands where its first part does. TFLite puts the names of its outputs in brackets.
    if _FUSED.search(joined := "\n".join(names)) or "[" in joined:
        names = [_FUSED.split(name.removeprefix("["), maxsplit=1)[0] or name for name in names]
    # `Conv_0` is a type and a counter, and no layer 0 of a module.
    structured = [name for name in names if not _NUMBERED_TYPE.fullmatch(name)]
    separator = next((mark for mark in "/._" if sum(mark in name for name in structured) > 0.4 * len(names)), "/")
    return [tuple(filter(None, name.split(separator, _DEEPEST))) or (name,) for name in names], separator


def top_modules(run: Run) -> list[str]:
    """For each layer, its module at the first depth where no one module holds most of the layers."""
    paths, separator = scope_paths(run)
    scopes = [path[:-1] for path in paths]
    levels = zip(*filter(None, scopes), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    labels = [""] * len(scopes)
    for depth in range(shared + 1, shared + 5):
        labels = [
            separator.join(scope[max(0, min(shared, len(scope) - 1)) : depth]) or "(top level)" for scope in scopes
        ]
        if Counter(labels).most_common(1)[0][1] <= len(labels) / 2:
            break
    return labels
