"""Runs work in several processes, so that one that dies costs only its own item."""

from __future__ import annotations

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

from layerbook.model.limits import RARE_COLLECTIONS, wanted_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_JOBS = 8  # each holds a whole trace in memory
# Costs are in bytes of input. A worker takes about as long to start as this much takes to read.
_WORTH_A_WORKER = 1_500_000
_BATCH_COST = 400_000


def job_count() -> int:
    import loky

    return wanted_jobs() or min(_MOST_JOBS, int(loky.cpu_count()))


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], costs: Sequence[int]
) -> Iterator[tuple[int, Result | None]]:
    """Each item's place and result, as they finish. The result is None where the item killed its worker."""
    batches = _batches(costs)
    jobs = min(len(batches), sum(costs) // _WORTH_A_WORKER)
    if jobs < 2 or (jobs := min(jobs, job_count())) < 2:
        yield from enumerate(map(work, items))
        return
    waiting = dict.fromkeys(place for batch in batches for place in batch)
    while waiting:
        for place, result in _until_a_death(work, items, batches, jobs):
            del waiting[place]
            yield place, result
        if waiting and jobs == 1:
            culprit = next(iter(waiting))
            del waiting[culprit]
            yield culprit, None
        # One at a time, an item has all the memory to itself, and a death names its culprit.
        jobs, batches = 1, [[place] for place in waiting]


def _batches(costs: Sequence[int]) -> list[list[int]]:
    """The costliest items first, and cheap ones together."""
    batches: list[list[int]] = []
    room = 0
    for place in sorted(range(len(costs)), key=lambda place: -costs[place]):
        if room <= 0:
            batches.append([])
            room = _BATCH_COST
        batches[-1].append(place)
        room -= costs[place]
    return batches


class _Pool:
    """Workers that start when they are first needed."""

    def __init__(self) -> None:
        self._executor: Any = None
        self._jobs = 0

    def of_size(self, jobs: int) -> Any:
        import loky

        if jobs != self._jobs:
            self.close()
            self._executor, self._jobs = (
                loky.ProcessPoolExecutor(jobs, initializer=_follow, initargs=(os.getpid(),)),
                jobs,
            )
        return self._executor

    def offer(self, work: Callable[[], object]) -> Future[object] | None:
        """None where no worker has started."""
        return self._executor.submit(work) if self._executor else None

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor, self._jobs = None, 0


_kept_pool: ContextVar[_Pool | None] = ContextVar("kept_pool", default=None)


@contextmanager
def workers_kept() -> Iterator[None]:
    """Meanwhile one batch of work leaves its workers to the next, which spares that their imports and templates."""
    token = _kept_pool.set(pool := _Pool())
    try:
        yield
    finally:
        _kept_pool.reset(token)
        pool.close()


def work_ahead(fill_cache: Callable[[], object]) -> Callable[[], object]:
    """Sets a kept worker to work, if there is one, and gives what waits for it. What it fails at is only not cached."""
    pool = _kept_pool.get()
    future = pool.offer(fill_cache) if pool else None
    return partial(wait, [future] if future else [])


def _until_a_death(
    work: Callable[[Item], Result], items: Sequence[Item], batches: list[list[int]], jobs: int
) -> Iterator[tuple[int, Result]]:
    import loky

    pool, may_be_kept = _kept_pool.get() or _Pool(), False
    try:
        with _interrupts_held():
            executor = pool.of_size(jobs)
            futures = {executor.submit(_each, work, [items[place] for place in batch]): batch for batch in batches}
        for future in as_completed(futures) if jobs > 1 else futures:
            yield from zip(futures[future], future.result(), strict=True)
        may_be_kept = pool is _kept_pool.get()
    except loky.BrokenProcessPool:
        return
    finally:
        if not may_be_kept:
            pool.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers that start meanwhile inherit this, or else each would answer an early Ctrl-C with a traceback."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # the first worker would start it, and that lifts the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _each(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    _set_imports_aside()
    return list(map(work, items))


@cache
def _set_imports_aside() -> None:
    """They came with a worker's first batch. Without psutil, loky would search them all for garbage every second."""
    gc.freeze()


def _follow(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends by itself if that is killed."""

    def watch(first: int) -> None:
        while os.getppid() == first:
            time.sleep(0.5)
        os._exit(1)

    gc.set_threshold(RARE_COLLECTIONS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # On Windows a launcher may stand between the two.
    threading.Thread(target=watch, args=(parent if os.name == "posix" else os.getppid(),), daemon=True).start()
