"""Text from a trace must not steer whatever displays it."""

from __future__ import annotations

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    """On one line, without terminal escapes or marks that reverse the direction of writing."""
    return _CONTROL.sub(" ", text)
