"""Lets forks share a long series of pieces with their parent.

Each helper finds all the pieces by itself, and they take turns to deliver them. It hands a piece's text over, for the
parent to work on, unless enough of its texts are waiting already. Then it delivers the piece's result. So no process
idles, and the parent need not unpack the file.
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
_LEAD = 4  # texts that may wait: enough to keep the parent busy while their helper works on a piece
_SLOT_BYTES = 1 << 22  # writing a longer text raises, which ends its helper, and the parent goes on alone
_TEXT_SIZE = struct.Struct("q")  # all that a helper sends begins with it, and where it is 0 a result follows

IsOwn = Callable[[int], bool]  # of a piece, by its number
Work = Callable[[IsOwn], Iterator[bytes | Text]]  # yields a result for each piece that is its own, or else its text


class Delivery(NamedTuple):
    helper: int
    is_text: bool
    content: memoryview  # a text lasts only until the next delivery


class _Texts:
    """Those that one helper hands over, in memory that forks share. They take turns in its slots."""

    def __init__(self) -> None:
        self._slots = [mmap.mmap(-1, _SLOT_BYTES) for _ in range(_LEAD)]
        self._put_count = 0  # as only the helper knows it
        self._done_count = memoryview(mmap.mmap(-1, 8)).cast("q")
        self._done_count[0] = -_LEAD  # so that a helper which starts before its parent takes even the first piece

    def begin_taking(self) -> None:
        self._done_count[0] = 0

    @property
    def has_room(self) -> bool:
        return self._put_count - self._done_count[0] < _LEAD

    def put(self, text: Text) -> int:
        """Gives its size."""
        slot = self._slots[self._put_count % _LEAD]
        self._put_count += 1
        slot.seek(0)
        return sum(map(slot.write, text))

    def oldest(self, size: int) -> memoryview:
        return memoryview(self._slots[self._done_count[0] % _LEAD])[:size]

    def drop_oldest(self) -> None:
        self._done_count[0] += 1


class Helpers:
    """There are none until they are started, nor without a spare core."""

    def __init__(self) -> None:
        self._helpers: list[tuple[Fork, _Texts]] = []

    def start(self, work: Work) -> None:
        count = min(_MOST_HELPERS, spare_cores())
        try:
            for turn in range(count):
                texts = _Texts()
                self._helpers.append((Fork(partial(_help, work, texts, turn, count)), texts))
        except OSError:
            self.close()

    def deliveries(self) -> Iterator[Delivery]:
        """Of each piece in order, until a helper has stopped or died."""
        for _, texts in self._helpers:
            texts.begin_taking()
        for helper, (fork, texts) in cycle(enumerate(self._helpers)):
            if not (sent := fork.receive()):
                return
            (size,) = _TEXT_SIZE.unpack_from(sent)
            if size:
                yield Delivery(helper, True, texts.oldest(size))
                texts.drop_oldest()
            else:
                yield Delivery(helper, False, memoryview(sent)[_TEXT_SIZE.size :])

    def close(self) -> None:
        while self._helpers:
            fork, _ = self._helpers.pop()
            fork.close()


def _help(work: Work, texts: _Texts, turn: int, count: int) -> Iterator[bytes]:
    def is_own(piece: int) -> bool:
        return piece % count == turn and not texts.has_room

    for found in islice(work(is_own), turn, None, count):
        yield _TEXT_SIZE.pack(0) + found if isinstance(found, bytes) else _TEXT_SIZE.pack(texts.put(found))
