"""Lets forks share a long series of pieces with their parent, each of which any of them can find by itself.

A helper takes a piece only while it is well ahead of its parent, and skips pieces to get there. So each does as much as
its core allows.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from layerbook.model.forks import Fork, spare_cores

_MOST_HELPERS = 3  # each must unpack the whole file, so more gain little
_LEAD = 8  # in pieces: enough for a result to be ready by the time the parent comes to it
_CLAIMS = 2048  # the furthest that a helper may be ahead
_PIECE = struct.Struct("q")  # stands before a result

IsOwn = Callable[[int], bool]  # of a piece, by its number


class Result(NamedTuple):
    helper: int
    piece: int
    content: memoryview


class Helpers:
    """`work` runs in each helper, and yields a result for each piece that is its own, in order.

    They start once their parent has come to `first_piece`, unless they are started before.
    """

    def __init__(self, work: Callable[[IsOwn], Iterator[bytes]], first_piece: int) -> None:
        self._work, self._first_piece = work, first_piece
        self._may_start = True  # only once
        self._helpers: list[Fork] = []
        # In memory that forks share: the piece that the parent is at, and the latest pieces that helpers have taken.
        shared = memoryview(mmap.mmap(-1, 8 * (1 + _CLAIMS))).cast("q")
        self._position, self._claims = shared[:1], shared[1:]
        self._position[0] = -_LEAD  # so that helpers which start before their parent take even the first piece
        self._claims[0] = -1  # memory starts as zeros, and that piece is not taken yet

    def results_up_to(self, piece: int) -> Iterator[Result]:
        """Ask for each piece in order. Unless the last result is for this piece, the caller must do it.

        A result for an earlier piece comes where a helper took that just as its parent did.
        """
        self._position[0] = piece
        if self._may_start and piece == self._first_piece:
            self.start()
        if not self._helpers or self._claims[piece % _CLAIMS] != piece:
            return
        helper = piece % len(self._helpers)
        while parcel := self._helpers[helper].receive():
            (done,) = _PIECE.unpack_from(parcel)
            yield Result(helper, done, memoryview(parcel)[_PIECE.size :])
            if done == piece:
                return
        self.close()

    def close(self) -> None:
        self._may_start = False
        while self._helpers:
            self._helpers.pop().close()

    def start(self) -> None:
        self._may_start = False
        count = min(_MOST_HELPERS, spare_cores())
        try:
            for turn in range(count):
                self._helpers.append(Fork(partial(self._help, turn, count)))
        except OSError:
            self.close()

    def _help(self, turn: int, count: int) -> Iterator[bytes]:
        taken = 0

        def takes(piece: int) -> bool:
            nonlocal taken
            if piece % count != turn or not _LEAD <= piece - self._position[0] < _CLAIMS:
                return False
            self._claims[piece % _CLAIMS] = taken = piece
            return True

        for content in self._work(takes):
            yield _PIECE.pack(taken) + content
