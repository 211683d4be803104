"""Numbers as a person would write them. `templates/assets/js/format.js` does the same in the browser."""

from __future__ import annotations

import math
from typing import Literal

Unit = Literal[
    "text", "flag", "id", "count", "number", "us", "change_us", "bytes", "flops", "gflops", "intensity", "pct",
    "change_pct", "ratio", "gb_per_s",
]  # fmt: skip

UNKNOWN = "–"

# Each ladder holds the size of its first rung, in the column's unit, and the names of rungs 1,000 apart.
_LADDERS: dict[str, tuple[float, tuple[str, ...]]] = {
    "us": (1, ("µs", "ms", "s")),
    "bytes": (1, ("B", "kB", "MB", "GB", "TB")),
    "flops": (1, ("FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP")),
    "gflops": (1e-3, ("MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s")),
    "gb_per_s": (1e-3, ("MB/s", "GB/s", "TB/s")),
}


def _rounded(value: float, decimals: int) -> str:
    # Halves round up, as in the browser; Python's own formatting would round them to even.
    scale = 10**decimals
    text = f"{math.floor(abs(value) * scale + 0.5) / scale:,.{decimals}f}"
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return f"−{text}" if value < 0 and text != "0" else text


def significant(value: float) -> str:
    """Three significant digits, but never fewer than the whole part has."""
    if value == 0:
        return "0"
    return _rounded(value, min(6, max(0, 2 - math.floor(math.log10(abs(value))))))


def human(value: object, unit: Unit) -> str:
    """Write one value in its unit: 13.3 s, 118 MB, 41.7%."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return UNKNOWN
    if unit == "flag":
        return "yes" if value else "no"
    if unit in ("text", "id") or not isinstance(value, int | float):
        return str(value)
    if unit == "change_us":
        return ("+" if value > 0 else "") + human(value, "us")
    if unit == "change_pct":
        return f"{'+' if value >= 0.05 else ''}{_rounded(value, 1)}%"
    if unit in _LADDERS:
        size, names = _LADDERS[unit]
        scaled, rung = value / size, 0
        while abs(scaled) >= 999.5 and rung < len(names) - 1:
            scaled, rung = scaled / 1000, rung + 1
        return f"{significant(scaled)} {names[rung]}"
    if unit == "pct":
        return "<0.1%" if 0 < value < 0.05 else f"{_rounded(value, 1)}%"
    if unit == "ratio":
        return f"{_rounded(value, 2)}x"
    return significant(value) + (" FLOP/B" if unit == "intensity" else "")


def counted(amount: float, noun: str, plural: str = "") -> str:
    """`1 layer`, `1,204 layers`."""
    return f"{significant(amount)} {noun if amount == 1 else plural or noun + 's'}"


def listed(words: list[str], most: int = 6) -> str:
    """`a, b and c`, with a count in place of a long tail."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(name: str) -> str:
    """A name for a sentence. Long names differ at both ends, so the middle goes."""
    return f"“{name if len(name) <= 70 else name[:25] + '…' + name[-44:]}”"
