"""A second thread for work on one large trace. numpy lets go of Python's lock while it works on long columns.

Unlike a fork, a thread can leave large results behind. But Python's own work, such as a plan's, gains nothing from one.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import TypeVar

from layerbook.model.forks import spare_cores

Result = TypeVar("Result")

_ROWS_WORTH_A_THREAD = 200_000  # with shorter columns, two threads mostly wait for each other
_TURN_S = 30e-6  # at Python's lock. With the usual 5 ms, a thread may wait that long after each of numpy's calls


@contextmanager
def on_thread(work: Callable[[], Result], *, rows: int) -> Iterator[Callable[[], Result]]:
    """Starts work on columns of so many rows, if a core is spare. Calling what the block is given gets the result.

    Neither the work nor the block may change what the other reads. As with a fork, whatever the thread fails to deliver
    is done when it is asked for, and so raises there. The thread ends with the block.
    """
    delivered: list[Result] = []

    def deliver() -> None:
        with suppress(Exception):
            delivered.append(work())

    thread = Thread(target=deliver)

    def wait() -> None:
        if thread.native_id:
            thread.join()
            # The system lists a thread for a moment longer, and meanwhile no core would count as spare.
            while Path(f"/proc/self/task/{thread.native_id}").exists():
                os.sched_yield()

    def result() -> Result:
        wait()
        return delivered.pop() if delivered else work()

    usual_turn_s = sys.getswitchinterval()
    if rows >= _ROWS_WORTH_A_THREAD and spare_cores():
        sys.setswitchinterval(_TURN_S)
        with suppress(RuntimeError):  # the system allows no further thread
            thread.start()
    try:
        yield result
    finally:
        wait()
        sys.setswitchinterval(usual_turn_s)
