"""Spares a large trace the cost of asking the system for the same memory again and again.

All of it is for glibc. With another allocator it does nothing.
"""

from contextlib import suppress
from functools import cache

_M_ARENA_MAX = -8  # from <malloc.h>


@cache  # once is enough, and a second block would come from the heap, where it must be cleared
def keep_freed_blocks(size: int) -> None:
    """Has blocks up to a size come from the heap, where a freed one is used again without page faults.

    glibc maps each large block anew, and returns it when it is freed. But it counts as large only what exceeds the
    largest such block that it has freed so far.
    """
    bytes(size)


def use_one_heap() -> None:
    """Else each thread gets its own, and no other can use what it frees. This lasts, so only a command may ask it."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def release_free_blocks() -> None:
    """For before a fork. Both processes would copy such a block as they use it, which costs more than a new one."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    with suppress(AttributeError, ImportError, OSError, TypeError):  # another C library, no libffi, or Windows
        import ctypes  # not before a command has started its forks

        getattr(ctypes.CDLL(None), function)(*arguments)
