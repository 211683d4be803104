"""How the tables of a trace are declared. Storage, checks, cleaning, DataFrames and the reference all follow from that.

A column is a dataclass field that one of the functions below makes. A reader leaves out the columns that its format
lacks, and they are filled with their value for "not recorded". So is a column that an older export does not have.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from msgspec import Struct

from layerbook.model.arrays import NONE, Ints, Mask
from layerbook.model.codes import Coded

UNKNOWN = -1  # in a column of amounts

Estimator = Callable[[dict[str, Any]], Ints]  # from the columns that were declared before one


class About(NamedTuple):
    """Documents a field of a record, in its `Annotated` type."""

    meaning: str
    unit: str = ""


class Storage(Enum):
    MOMENT = auto()  # nanoseconds on the recording's clock
    AMOUNT = auto()  # UNKNOWN where it was not recorded
    CHANGE = auto()  # an amount that may be negative
    IDENTIFIER = auto()  # a number that means nothing outside its trace, or NONE
    ROW = auto()  # of a table of the same trace, or NONE
    FLAG = auto()
    CODED = auto()  # one of a few values, each held once


class Declared(Struct, frozen=True):
    """One column."""

    storage: Storage
    about: About
    absent: Any = None  # its value where it was not recorded
    refers_to: str = ""  # the table whose rows it holds
    value_type: Any = None  # of a coded column. If that is a record, each of its fields is a column to the user
    # What it usually equals. An export holds only the difference, so this is part of the format, and never changes.
    usually: Estimator | None = None

    @property
    def may_be_none(self) -> bool:
        return type(None) in get_args(self.value_type)

    def filled(self, size: int) -> Any:
        if self.storage == Storage.CODED:
            return Coded.filled(self.absent, size) if size else Coded.of([])
        return np.full(size, self.absent, bool if self.storage == Storage.FLAG else np.int64)


def _column(declared: Declared) -> Any:
    return field(default=None, metadata={Declared: declared})


def moment(meaning: str, *, usually: Estimator | None = None) -> Any:
    return _column(Declared(Storage.MOMENT, About(meaning, "ns"), 0, usually=usually))


def amount(meaning: str, unit: str = "", *, usually: Estimator | None = None) -> Any:
    return _column(Declared(Storage.AMOUNT, About(meaning, unit), UNKNOWN, usually=usually))


def change(meaning: str, unit: str) -> Any:
    return _column(Declared(Storage.CHANGE, About(meaning, unit), 0))


def identifier(meaning: str) -> Any:
    return _column(Declared(Storage.IDENTIFIER, About(meaning), NONE))


def row_of(table: str, meaning: str) -> Any:
    return _column(Declared(Storage.ROW, About(meaning, f"row of {table}"), NONE, refers_to=table))


def flag(meaning: str) -> Any:
    return _column(Declared(Storage.FLAG, About(meaning), False))


def coded(value_type: Any, meaning: str = "", unit: str = "", *, absent: Any = None) -> Any:
    """A record needs no meaning here, since its fields have theirs."""
    return _column(Declared(Storage.CODED, About(meaning, unit), absent, value_type=value_type))


@dataclass(eq=False)
class Table:
    """Equally long columns."""

    def __post_init__(self) -> None:
        given = (getattr(self, name) for name in self.declared())
        size = next((len(column) for column in given if column is not None), 0)
        for name, declared in self.declared().items():
            if getattr(self, name) is None:
                setattr(self, name, declared.filled(size))

    @classmethod
    @cache
    def declared(cls) -> dict[str, Declared]:
        return {one.name: one.metadata[Declared] for one in fields(cls)}

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.declared()))))

    def __add__(self, more: Self) -> Self:
        """These rows, and then those."""
        return self.joined([self, more])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""

        def column(name: str, storage: Storage) -> Any:
            pieces = [getattr(part, name) for part in parts]
            return Coded.joined(pieces) if storage == Storage.CODED else np.concatenate(pieces)

        return cls(**{name: column(name, declared.storage) for name, declared in cls.declared().items() if parts})

    def take(self, rows: Ints) -> Self:
        """Some rows, in the order given. Columns that hold row numbers keep them as they are."""
        return type(self)(**{name: getattr(self, name).take(rows) for name in self.declared()})

    def only(self, chosen: Mask) -> Self:
        """The same by a mask. Where that leaves nothing out, it is this very table."""
        return self if chosen.all() else self.take(np.flatnonzero(chosen))


@dataclass(eq=False)
class Timed(Table):
    """Each row is a stretch of time."""

    start: Ints = moment("When it began.")
    end: Ints = moment("When it ended.")
