"""Operators as a profiler recorded them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from layerbook.model.arrays import Ints
from layerbook.model.codes import Coded
from layerbook.model.tables import coded, identifier
from layerbook.readers.ranges.table import Ranges


class Arguments(Struct, frozen=True, eq=False):
    """What an operator was given, by place. The items are as the file has them, and so may be anything."""

    sizes: Sequence[Any] = ()
    types: Sequence[Any] = ()
    strides: Sequence[Any] = ()
    values: Sequence[Any] = ()  # numbers and flags, as text


@dataclass(eq=False)
class Operators(Ranges):
    sequence: Ints = identifier("Ties a backward node to its forward operator.")
    arguments: Coded[Arguments | None] = coded(Arguments | None)
