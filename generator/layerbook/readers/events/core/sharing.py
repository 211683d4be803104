"""Lets copies of this process take turns at a long series of pieces, each of which any of them can find by itself.

A fork starts in a millisecond with all that is imported already, where a new process takes longer than most traces.
Nothing depends on a helper: whatever it fails to deliver, the caller does itself.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from layerbook.model.limits import wanted_jobs

_MOST_PROCESSES = 4  # each must unpack the whole file, so more gain little
_PIPE_BYTES = 1 << 20  # so that a helper can be a few pieces ahead
_LENGTH_BYTES = 8

IsOwn = Callable[[int], bool]  # of a piece, by its number


class _Helper(NamedTuple):
    pid: int
    results: BinaryIO


class Helpers:
    """`work` runs in each helper, and yields a result for each piece that is its own, in order."""

    def __init__(self, work: Callable[[IsOwn], Iterator[bytes]], first_piece: int) -> None:
        self._work, self._first_piece = work, first_piece
        self._helpers: list[_Helper] = []

    def result_of(self, piece: int) -> tuple[int, bytes] | None:
        """The helper's number and its result; None for a piece that the caller must do. Ask for each in order."""
        if piece == self._first_piece:
            self._start()
        turn = piece % (len(self._helpers) + 1)
        if not turn:
            return None
        results = self._helpers[turn - 1].results
        length = int.from_bytes(results.read(_LENGTH_BYTES))
        if length and len(content := results.read(length)) == length:
            return turn, content
        self.dismiss()
        return None

    def dismiss(self) -> None:
        self._first_piece = -1
        while self._helpers:
            pid, results = self._helpers.pop()
            results.close()
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def _start(self) -> None:
        count = _usable_processes()
        try:
            for turn in range(1, count):
                self._helpers.append(self._fork(turn, count))
        except OSError:  # no memory, or no more processes
            self.dismiss()

    def _fork(self, turn: int, count: int) -> _Helper:
        import fcntl

        read_end, write_end = os.pipe()
        results = os.fdopen(read_end, "rb")
        with os.fdopen(write_end, "wb") as sink:
            with suppress(OSError):
                fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            if pid := os.fork():
                return _Helper(pid, results)
            try:
                # Once its parent is gone, a pipe must have no reader left, so that writing to it ends a helper.
                for other in (results, *(helper.results for helper in self._helpers)):
                    other.close()
                for content in self._work(lambda piece: piece >= self._first_piece and piece % count == turn):
                    sink.write(len(content).to_bytes(_LENGTH_BYTES) + content)
                    sink.flush()
            finally:
                os._exit(0)  # whatever went wrong, the parent meets it too, and reports it


def _usable_processes() -> int:
    """A fork is safe only on Linux, and without other threads. That rules out the workers that read many files."""
    try:
        is_alone = len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return 1
    return min(_MOST_PROCESSES, wanted_jobs() or len(os.sched_getaffinity(0))) if is_alone else 1
