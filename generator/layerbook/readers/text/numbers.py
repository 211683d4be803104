"""Numbers as any locale writes them. The style is decided for a column or a file, never for one cell."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Literal

Decimal = Literal[".", ","]

_MISSING = frozenset(["", "-", "--", "—", "–", "?", "n/a", "na", "#n/a", "nan", "-nan", "null", "none", "<na>"])
_SPACING = re.compile(r"(?<=[0-9])[ \u00a0\u202f\u2009'’_](?=[0-9]{3}(?![0-9]))")
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?(?i:inf(?:inity)?))\s*([^\d\s.,]*)\.?"
)
_STYLES: dict[Decimal, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?"),
    ",": re.compile(r"[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?(?:[eE][+-]?[0-9]+)?"),
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def split_quantity(cell: str) -> tuple[str, str] | None:
    """`1 234,5 ms` as its digits and its unit, or None where the cell is no number."""
    cell = cell.strip()
    if cell.isascii() and cell.replace(".", "", 1).isdigit():
        return cell, ""
    cell = _SPACING.sub("", cell.removeprefix("=").strip('"').removeprefix("'").replace("−", "-"))
    match = _QUANTITY.fullmatch(cell)
    return (match[1], match[2]) if match else None


def is_ambiguous(digits: str) -> bool:
    """Whether the one separator may be a decimal mark or a thousands mark, as in `1,234`."""
    return bool(_AMBIGUOUS.fullmatch(digits))


def decimal_marks(numbers: Iterable[str]) -> set[Decimal]:
    """The decimal marks that these numbers prove to be in use."""
    found: set[Decimal] = set()
    for digits in numbers:
        if "." in digits or "," in digits:
            fitting = [mark for mark, style in _STYLES.items() if style.fullmatch(digits)]
            if len(fitting) == 1:
                found.add(fitting[0])
    return found


def parse_number(digits: str, decimal: Decimal) -> float | None:
    """The value of `digits` in the given style, or None where it does not fit that style."""
    if digits.lstrip("+-")[:1] in ("i", "I"):
        return -math.inf if digits.startswith("-") else math.inf
    if not _STYLES[decimal].fullmatch(digits):
        return None
    try:
        return float(digits.replace(",", "") if decimal == "." else digits.replace(".", "").replace(",", "."))
    except ValueError:
        return None
