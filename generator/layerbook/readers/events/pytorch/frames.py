"""Which line of the user's code each thread was in. Of a frame's path, only the file's name is kept."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from layerbook.model.arrays import NONE, Ints, through
from layerbook.model.codes import Coded
from layerbook.model.records import SourceLine
from layerbook.model.tables import UNKNOWN
from layerbook.model.trace import Calls, Frames
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.kineto import CALL_STACK
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.ranges.nesting import Forest, nest
from layerbook.readers.ranges.table import Ranges

_FRAME = re.compile(r"(?P<path>.*\.py)\((?P<line>\d{1,9})\): (?P<function>[\w<>.]{1,100})")
# The profiler strips the folders of `sys.path`, so a path starts at its package unless that is installed elsewhere.
_FRAMEWORK = re.compile(
    r"(?:^|-packages/)(?:triton|numpy|functorch|sympy|typing_extensions)\b|(?:^|/)torch/"
    r"|torchinductor_|torch_compile_cache|/lib/python[\d.]+/(?!site-packages|dist-packages)"
)
# The modules of the standard library that run between a model's own lines. Users' scripts may bear the others' names.
_STANDARD = re.compile(
    r"(?:_\w+|abc|asyncio|collections|concurrent|contextlib|copy|dataclasses|enum|functools|importlib|inspect|json|"
    r"logging|multiprocessing|os|pickle|queue|re|runpy|selectors|socket|threading|traceback|typing|warnings|weakref)"
    r"(?:\.py$|/)"
)
_CALL_STACK_WITH_LINES = re.compile(rf'"{CALL_STACK}":"[^"]'.encode())  # without `with_stack`, each is empty
SHORTEST_NS = 10_000  # briefer frames, the most by far, count for the frame that called them


def frames_of(events: Events, laid_over: Ranges) -> Frames:
    """`laid_over` has the frames that come from a separate step, where the profiled ones have none."""
    if len(laid_over):
        tree = nest(laid_over.only(laid_over.name.where(source_line)))
        return _stretches(tree, tree.name.map(source_line))
    rows = events.spans(lambda kind: vocabulary.is_frame(kind) and source_line(kind.name))
    if len(rows):
        tree = events.nest(rows[events.end[rows] - events.start[rows] >= SHORTEST_NS])
        return _stretches(tree, events.coded(tree.rows, lambda kind: source_line(kind.name)))
    if not has_call_stacks(events):
        return Frames()

    def innermost_line(row: int) -> SourceLine | None:
        return next(filter(None, map(source_line, events.text(row, CALL_STACK).split(";"))), None)

    rows = events.spans(lambda kind: vocabulary.is_operator(kind) or vocabulary.is_annotation(kind))
    tree = events.nest(rows[events.coded_by_args(rows, innermost_line).where(bool)])
    return _stretches(tree, events.coded_by_args(tree.rows, innermost_line))


def has_call_stacks(events: Events) -> bool:
    """Until 2022 the profiler recorded no frames, but gave each operator its stack, the innermost line first."""
    return any(map(_CALL_STACK_WITH_LINES.search, events.details))


def _stretches(tree: Forest, sources: Coded[SourceLine | None]) -> Frames:
    if not len(tree):
        return Frames()
    # Cut each thread wherever a frame begins or ends, and ask who holds the first nanosecond after each cut.
    thread, cut = np.append(tree.track, tree.track), np.append(tree.start, tree.end)
    order = np.lexsort((cut, thread))
    thread, cut = thread[order], cut[order]
    source = through(sources.codes, tree.around(thread, cut + 1))
    # A stretch lasts until the source changes. Each thread ends on a cut that nobody holds.
    changes = np.flatnonzero(np.diff(source, prepend=NONE))
    held = source[changes[:-1]] != NONE
    first, following = changes[:-1][held], changes[1:][held]
    lines = Coded([line for line in sources.values if line], source[first])
    return Frames(cut[first], cut[following], lines, thread[first])


def python_calls_by_call(events: Events, calls: Calls) -> Ints:
    """Each counts for the call that began last before it, on any thread. Those before the first count for that."""
    began = events.start[events.where(vocabulary.is_frame)]
    if not len(began) or not len(calls):
        return np.full(len(calls), UNKNOWN)
    by_start = np.argsort(calls.start, kind="stable")
    return np.bincount(by_start[np.searchsorted(calls.start[by_start][1:], began, "right")], minlength=len(calls))


@lru_cache(maxsize=16_384)
def source_line(frame: str) -> SourceLine | None:
    """From `pkg/train.py(88): log`. None for the framework's frames, and for those that name no file."""
    found = _FRAME.fullmatch(frame[-1000:])
    if not found:
        return None
    path = found["path"].replace("\\", "/")
    if _FRAMEWORK.search(path) or _STANDARD.match(path):
        return None
    return SourceLine(path.rpartition("/")[2], int(found["line"]), found["function"])
