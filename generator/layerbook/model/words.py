"""Names as words, so that a table can ask for `gemm` without finding it in `fbgemm`."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import Generic, TypeVar

Meaning = TypeVar("Meaning")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# Capitals that do not begin a word.
_ODD_CAPITALS = re.compile(r"ReLU|GeLU|SiLU|MoE|RoPE|NaN|MIOpen|MEMCPY|MEMSET")
_LONGEST_PHRASE = 4  # in words
_LONGEST_NAME = 400


def words_of(name: str) -> list[str]:
    """`QuantizeLinear`, `quantize_linear` and `QUANTIZE_LINEAR` all give `quantize` and `linear`."""
    plain = _ODD_CAPITALS.sub(lambda found: f"_{found[0].lower()}_", name[:_LONGEST_NAME])
    return [word.lower() for word in _WORD.findall(plain)]


def phrases_of(name: str) -> set[str]:
    """Each word, and each few neighbours joined: producers disagree on whether `layernorm` is one word or two."""
    words = words_of(name)
    return {phrase for first in range(len(words)) for phrase in accumulate(words[first : first + _LONGEST_PHRASE])}


class WordTable(Generic[Meaning]):
    """Rows of a meaning and its phrases, written without the breaks between their words. The first to match wins."""

    def __init__(self, *rows: tuple[Meaning, str]) -> None:
        self._rows = [(meaning, frozenset(phrases.split())) for meaning, phrases in rows]

    def meanings(self, name: str) -> list[Meaning]:
        found = phrases_of(name)
        return [meaning for meaning, phrases in self._rows if not phrases.isdisjoint(found)]

    def meaning(self, name: str) -> Meaning | None:
        return next(iter(self.meanings(name)), None)
