"""What `layerbook export` wrote. It reads back as the run that it was made from."""

from __future__ import annotations

import re

from layerbook.model import stored
from layerbook.model.run import Run
from layerbook.readers.source import Source


def recognise(source: Source) -> bool:
    # The mark comes first, unless a formatter has sorted the keys.
    mark = f'"{stored.MARK}"'
    head = source.head.lstrip()
    return bool(re.match(rf"\{{\s*{mark}", head) or (re.match(r'\{\s*"basis"', head) and mark in source.text))


def read(source: Source) -> Run:
    return stored.decode(source.raw_text)
