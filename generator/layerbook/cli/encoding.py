"""Output that stays readable in an encoding without our signs, as that of a pipe on Windows."""

from __future__ import annotations

import codecs
import sys

_HANDLER = "layerbook.spell-out"
_SPELLINGS = {"−": "-", "–": "-", "µ": "u", "×": "x", "·": "|", "…": "...", "→": "->", "“": '"', "”": '"', "’": "'"}


def spell_out_what_streams_lack() -> None:
    codecs.register_error(_HANDLER, _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors=_HANDLER)


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    """Any other character becomes an escape, so that two names stay apart."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(sign) or ascii(sign)[1:-1] for sign in lacking), error.end
