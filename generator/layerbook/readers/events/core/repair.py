"""Mends the invalid JSON that profilers write, one event at a time."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any

from layerbook.model.limits import NESTING
from layerbook.readers.text.jsontext import nesting_depth, without_lone_surrogates

_DECODER = json.JSONDecoder(strict=False, parse_float=Decimal)  # floats would lose the nanoseconds of large times
# A string value runs to the quote that is followed by the next key, or by the end of its object.
_VALUE = re.compile(
    r'("[\w .%/()-]{1,60}"\s*:\s*")(?:(.{0,20000}?)("\s*(?=,\s*"[\w .%/()-]{1,60}"\s*:|\}\s*(?:[,}\]]|$)))'
    r"|.{0,20000})",  # a value with no end is passed over whole, not tried again from each quote within it
    re.S,
)
_VALID = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_LONGEST_MENDED = 200_000


def checked_text(piece: bytes) -> str:
    text = piece.decode(errors="replace")
    if text.count("[") + text.count("{") > NESTING.value:
        NESTING.check(nesting_depth(text))
    return without_lone_surrogates(text)


def object_at(text: str, position: int) -> tuple[dict[str, Any], int] | None:
    """The object that starts there, and where it ends."""
    try:
        found, end = _DECODER.raw_decode(text, position)
    except (ValueError, ArithmeticError, RecursionError):
        return None
    return (found, end) if isinstance(found, dict) else None


def mend(text: str) -> str:
    """Escape strings that were written raw; replace a bare N/A; drop a comma before a closing bracket."""

    def escaped(match: re.Match[str]) -> str:
        if match[2] is None:
            return match[0]
        value = match[2] if _VALID.fullmatch(match[2]) else json.dumps(match[2], ensure_ascii=False)[1:-1]
        return match[1] + value + match[3]

    head, tail = text[:_LONGEST_MENDED], text[_LONGEST_MENDED:]
    head = re.sub(r"(?<=:)\s*+(?:N/A|-?nan|-?inf)(?=\s*[,}])", "null", _VALUE.sub(escaped, head))
    return re.sub(r",(?=\s*+[\]}])", "", head) + tail
