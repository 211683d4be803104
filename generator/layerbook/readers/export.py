"""What `layerbook export` wrote. It reads back as the run that it was made from."""

from __future__ import annotations

import re

from layerbook.model import stored
from layerbook.model.run import Run
from layerbook.readers.source import Source

_MARK = re.compile(rf'"{stored.MARK}"\s*:')


def recognise(source: Source) -> bool:
    # The mark comes first, unless a formatter has moved it.
    return source.head.lstrip().startswith("{") and bool(_MARK.search(source.head) or _MARK.search(source.text))


def read(source: Source) -> Run:
    return stored.decode(source.raw_text)
