"""Labels as numbers, so that numpy can group by them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Generic, TypeVar

import numpy as np

from layerbook.model.arrays import Floats, Ints, Mask, distinct_rows, places_among, repeated, through

Label = TypeVar("Label", bound=Hashable)
Other = TypeVar("Other", bound=Hashable)


def numbered(labels: Iterable[Label]) -> tuple[list[Label], Ints]:
    """The distinct labels in the order of their first use, and each label's place among them."""
    places: dict[Label, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, labels), np.int64)
    return list(places), codes


@dataclass(frozen=True, eq=False)
class Coded(Generic[Label]):
    """A column in which few values repeat often. Each is held once, and whatever depends on it is worked out once."""

    values: list[Label]
    codes: Ints  # each row's place in `values`

    @classmethod
    def of(cls, rows: Iterable[Label]) -> Coded[Label]:
        return cls(*numbered(rows))

    @classmethod
    def filled(cls, value: Label, size: int) -> Coded[Label]:
        return cls([value], repeated(0, size))

    @classmethod
    def joined(cls, parts: Sequence[Coded[Label]]) -> Coded[Label]:
        """The rows of each part in turn. There must be one at least."""
        values, codes = numbered(value for part in parts for value in part.values)
        if len(values) == 1:
            return cls.filled(values[0], sum(map(len, parts)))
        firsts = accumulate((len(part.values) for part in parts), initial=0)
        return cls(
            values, np.concatenate([codes[first:][part.codes] for part, first in zip(parts, firsts, strict=False)])
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> Label:
        return self.values[int(self.codes[row])]

    def __add__(self, more: Coded[Label]) -> Coded[Label]:
        return self.joined([self, more])

    def tolist(self) -> list[Label]:
        return [self.values[code] for code in self.codes.tolist()]

    def take(self, rows: Ints) -> Coded[Label]:
        """Some rows, and only the values that they use."""
        return self._with_used_values(self.codes[rows])

    def tidied(self) -> Coded[Label]:
        """The same rows, with each value that they use once."""
        return self._with_used_values(self.codes).map(lambda value: value)

    def _with_used_values(self, codes: Ints) -> Coded[Label]:
        is_used = np.zeros(len(self.values), bool)
        is_used[codes] = True
        if is_used.sum() == 1:
            return self.filled(self.values[int(codes[0])], len(codes))
        if is_used.all():
            return Coded(self.values, codes)
        return Coded([self.values[code] for code in np.flatnonzero(is_used).tolist()], places_among(is_used)[codes])

    def through(self, rows: Ints, otherwise: Other) -> Coded[Label | Other]:
        """The same, where some of the rows are NONE."""
        values: list[Label | Other] = [*self.values, otherwise]
        codes = through(self.codes, rows, len(self.values))
        return Coded(values, codes).tidied()

    def by_first_use(self) -> Coded[Label]:
        """The same rows, numbered as `of` would number them."""
        firsts, codes = distinct_rows(self.codes)
        return Coded([self.values[code] for code in self.codes[firsts].tolist()], codes)

    def unless(self, chosen: Mask, other: Coded[Label]) -> Coded[Label]:
        """This column, but the other's values in the chosen rows."""
        codes = np.where(chosen, other.codes + np.int64(len(self.values)), self.codes)
        return Coded([*self.values, *other.values], codes).tidied()

    def map(self, change: Callable[[Label], Other]) -> Coded[Other]:
        values, codes = numbered(map(change, self.values))
        if len(values) == 1:
            return Coded.filled(values[0], len(self))
        # Where no two values became one, the rows keep their codes, and share them with this column.
        return Coded(values, self.codes if len(values) == len(self.values) else codes[self.codes])

    def where(self, test: Callable[[Label], object]) -> Mask:
        passes = [bool(test(value)) for value in self.values]
        return np.array(passes)[self.codes] if any(passes) else np.zeros(len(self), bool)

    def numbers(self, read: Callable[[Label], float | None]) -> Floats:
        """With NaN for None."""
        return np.array([read(value) for value in self.values], dtype=np.float64)[self.codes]
