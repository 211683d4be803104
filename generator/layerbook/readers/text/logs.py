"""Lines as programs log them."""

from __future__ import annotations

import re

_PREFIX = re.compile(
    r"(?:\[[\d/:. -]+\] ?)?\[ ?(?:I|V|W|INFO) ?\] ?(?:\[TRT\] )?"  # trtexec, OpenVINO
    r"|(?:INFO|VERBOSE): "
    r"|(?:[\d-]+ [\d:.]+ +\d+ +\d+ )?[IV][ /]\w+ *(?:\( *\d+\))? *: "  # logcat
)


def without_prefix(line: str) -> str:
    """A line without the time and level that a logger put before it."""
    match = _PREFIX.match(line.lstrip())
    return line.lstrip()[match.end() :] if match else line
