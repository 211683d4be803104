"""Lets forks share a long series of pieces with their parent.

Each helper finds all the pieces by itself, and they take turns to deliver them. One that is well ahead of its parent
delivers a piece's result. Else it hands the piece's text over, for the parent to work on. So each process does as much
as its core allows, and the parent need not unpack the file.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from layerbook.model.forks import Fork, spare_cores
from layerbook.readers.events.core.scanner import Text

_MOST_HELPERS = 3  # each must unpack the whole file, so more gain little
# In pieces: enough for a result to be ready by the time the parent comes to it. So many texts may wait, each in a slot.
_LEAD = 8
_SLOT_BYTES = 1 << 22  # writing a longer text raises, which ends its helper, and the parent goes on alone
_TEXT_SIZE = struct.Struct("q")  # all that a helper sends begins with it, and where it is 0 a result follows

IsOwn = Callable[[int], bool]  # of a piece, by its number
Work = Callable[[IsOwn], Iterator[bytes | Text]]  # yields a result for each piece that is its own, or else its text


class Delivery(NamedTuple):
    helper: int
    is_text: bool
    content: memoryview  # a text lasts only until the next delivery


class Helpers:
    """There are none until they are started, nor without a spare core."""

    def __init__(self) -> None:
        self._helpers: list[Fork] = []

    def start(self, work: Work) -> None:
        count = min(_MOST_HELPERS, spare_cores())
        try:
            # In memory that forks share: the piece that the parent is at, and the slots in which texts take turns.
            self._position = memoryview(mmap.mmap(-1, 8)).cast("q")
            self._position[0] = -_LEAD  # so that helpers which start before their parent take even the first piece
            self._slots = [mmap.mmap(-1, _SLOT_BYTES) for _ in range(_LEAD)]
            for turn in range(count):
                self._helpers.append(Fork(partial(self._help, work, turn, count)))
        except OSError:
            self.close()

    def deliveries(self) -> Iterator[Delivery]:
        """Of each piece in order, until a helper has stopped or died."""
        for piece, helper in enumerate(cycle(range(len(self._helpers)))):
            self._position[0] = piece
            if not (sent := self._helpers[helper].receive()):
                return
            (size,) = _TEXT_SIZE.unpack_from(sent)
            content = memoryview(self._slots[piece % _LEAD])[:size] if size else memoryview(sent)[_TEXT_SIZE.size :]
            yield Delivery(helper, bool(size), content)

    def close(self) -> None:
        while self._helpers:
            self._helpers.pop().close()

    def _help(self, work: Work, turn: int, count: int) -> Iterator[bytes]:
        def is_own(piece: int) -> bool:
            return piece % count == turn and piece - self._position[0] >= _LEAD

        for piece, found in islice(enumerate(work(is_own)), turn, None, count):
            if isinstance(found, bytes):
                yield _TEXT_SIZE.pack(0) + found
            else:
                # The parent is less than `_LEAD` pieces behind, and so is done with the slot's last text.
                slot = self._slots[piece % _LEAD]
                slot.seek(0)
                yield _TEXT_SIZE.pack(sum(map(slot.write, found)))
