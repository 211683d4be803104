"""A trace's events as columns. Repeated names and arguments are held once, and only listed arguments at all."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from layerbook.model.layers import LARGEST
from layerbook.model.run import Ints, Mask, Note
from layerbook.readers.text.jsontext import without_lone_surrogates

_Value = TypeVar("_Value")


class Kind(NamedTuple):
    """What many events have in common."""

    phase: str
    category: str
    name: str
    process: str  # the name that the trace gives it, or else its id
    thread: str
    track: int


@dataclass
class Events:
    kinds: list[Kind]
    kind: Ints
    start: Ints  # nanoseconds
    end: Ints
    correlation: Ints  # -1 where absent, as are the next two
    sequence: Ints
    serial: Ints
    detail: Ints
    details: list[bytes]
    outside: str
    processes: list[str]
    cut_short: bool
    notes: list[Note]
    _decoded: dict[int, dict[str, Any]] = field(default_factory=dict)

    def where(self, test: Callable[[Kind], object]) -> Mask:
        return np.array([bool(test(kind)) for kind in self.kinds], dtype=bool)[self.kind]

    def spans(self, test: Callable[[Kind], object]) -> Ints:
        """The spans of the kinds that pass a test, by start."""
        rows = np.flatnonzero(self.where(lambda kind: kind.phase == "X" and test(kind)))
        return rows[np.argsort(self.start[rows], kind="stable")]

    def tracks(self, rows: Ints) -> Ints:
        return np.array([kind.track for kind in self.kinds], dtype=np.int64)[self.kind[rows]]

    def of(self, row: int) -> Kind:
        return self.kinds[int(self.kind[row])]

    def names(self, rows: Ints) -> list[str]:
        names: list[str] = np.array([kind.name for kind in self.kinds], dtype=object)[self.kind[rows]].tolist()
        return names

    def each(self, rows: Ints, read: Callable[[int], _Value]) -> list[_Value]:
        """What `read` finds in the arguments of each row. Rows with the same arguments are read once."""
        _, firsts, codes = np.unique(self.detail[rows], return_index=True, return_inverse=True)
        values = [read(row) for row in rows[firsts].tolist()]
        return [values[code] for code in codes.tolist()]

    def args(self, row: int) -> dict[str, Any]:
        code = int(self.detail[row])
        if code not in self._decoded:
            self._decoded[code] = _decode_detail(self.details[code])
        return self._decoded[code]

    def text(self, row: int, key: str) -> str:
        value = self.args(row).get(key)
        return str(value) if isinstance(value, str | int) else ""

    def number(self, row: int, key: str) -> float:
        """A numeric argument, which some producers hold in a string; NaN where it is absent."""
        try:
            value = float(self.args(row).get(key, "nan"))
        except (TypeError, ValueError, OverflowError):
            return float("nan")
        return value if abs(value) < LARGEST else float("nan")

    def top_level(self, key: str) -> Any:
        """A value that stands beside `traceEvents`."""
        found = re.search(rf'"{key}"\s*:\s*', self.outside)
        try:
            return json.JSONDecoder(strict=False).raw_decode(self.outside, found.end())[0] if found else None
        except (ValueError, RecursionError):
            return None


def _decode_detail(detail: bytes) -> dict[str, Any]:
    try:
        decoded: dict[str, Any] = json.loads(without_lone_surrogates(detail.decode(errors="replace")), strict=False)
    except (ValueError, RecursionError):
        return {}
    return decoded
