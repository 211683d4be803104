"""Labels as numbers, so that numpy can group by them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

from layerbook.model.run import Ints

Label = TypeVar("Label", bound=Hashable)


def numbered(labels: Iterable[Label]) -> tuple[list[Label], Ints]:
    """The distinct labels in the order of their first use, and each label's place among them."""
    places: dict[Label, int] = {}
    codes = np.array([places.setdefault(label, len(places)) for label in labels], dtype=np.int64)
    return list(places), codes
