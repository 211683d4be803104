"""Spares a large trace the cost of asking the system for the same memory again and again."""


def keep_freed_blocks(size: int) -> None:
    """Has glibc take blocks up to a size from its heap, where a freed one is used again without page faults.

    It maps each large block anew, and returns it when it is freed. But it counts as large only what exceeds the largest
    such block that it has freed so far. With another allocator this does nothing.
    """
    bytes(size)
