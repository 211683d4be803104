"""Copies of this process that take on a part of its work on one trace.

A fork starts with all that is imported and read already, where a new process would first import numpy. Nothing may
depend on one: whatever it fails to deliver, its parent does itself, and so meets and reports any fault.
"""

from __future__ import annotations

import os
import pickle
import signal
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar, cast

from layerbook.model.heap import release_free_blocks
from layerbook.model.limits import wanted_jobs

Result = TypeVar("Result")

_LENGTH = struct.Struct("q")


def spare_cores() -> int:
    """For forks. They are safe only on Linux, and without other threads, which rules out the workers of a build."""
    try:
        is_alone = len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return 0
    can_fork = is_alone and hasattr(os, "memfd_create")
    return (wanted_jobs() or len(os.sched_getaffinity(0))) - 1 if can_fork else 0


class Fork:
    """Runs `work`, and sends each parcel that it yields. Raises `OSError` without the memory or the right to start.

    Parcels go into a file in memory, so that it never waits for its parent. A pipe says how long each is.
    """

    def __init__(self, work: Callable[[], Iterable[bytes]]) -> None:
        with ExitStack() as files:
            self._parcels = files.enter_context(os.fdopen(os.memfd_create("layerbook"), "wb"))
            read_end, write_end = os.pipe()
            self._lengths = files.enter_context(os.fdopen(read_end, "rb"))
            with os.fdopen(write_end, "wb", buffering=0) as lengths:
                self._pid = os.fork()
                if not self._pid:
                    try:
                        self._lengths.close()  # so that writing to the pipe ends this process once its parent is gone
                        for parcel in work():
                            self._parcels.write(parcel)
                            self._parcels.flush()
                            lengths.write(_LENGTH.pack(len(parcel)))
                    finally:
                        os._exit(0)
            self._files, self._received_bytes = files.pop_all(), 0

    def receive(self) -> bytes | None:
        """Waits for the next parcel. None once the fork has ended or died."""
        if not (told := self._lengths.read(_LENGTH.size)):
            return None
        (length,) = _LENGTH.unpack(told)
        parcel = os.pread(self._parcels.fileno(), length, self._received_bytes)
        self._received_bytes += length
        return parcel

    def close(self) -> None:
        self._files.close()
        with suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


@contextmanager
def aside(work: Callable[[], Result], *, is_long: bool) -> Iterator[Callable[[], Result]]:
    """Starts long work on a spare core, if there is one. The block calls what it is given to get the result."""
    fork = None
    if is_long and spare_cores():
        release_free_blocks()
        with suppress(OSError):
            fork = Fork(lambda: [pickle.dumps(work())])

    def result() -> Result:
        parcel = fork.receive() if fork else None
        return cast(Result, pickle.loads(parcel)) if parcel else work()

    try:
        yield result
    finally:
        if fork:
            fork.close()
