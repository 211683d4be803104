"""Text from a trace must not steer whatever displays it."""

from __future__ import annotations

import re
import unicodedata

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    """On one line, without terminal escapes or marks that reverse the direction of writing."""
    return _CONTROL.sub(" ", text)


def composed(text: str) -> str:
    """macOS may write `é` as two characters where other systems write one. A name must be the same on all."""
    return unicodedata.normalize("NFC", text)


def first_sentence(text: str) -> str:
    """A stop within a quoted name ends none."""
    found = re.match(r"(?:“[^”]*”|[^“])*?\.(?= [A-Z“]|$)", text)
    return found[0] if found else text
