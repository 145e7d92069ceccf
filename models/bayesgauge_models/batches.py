"""Splitting work so that its temporary arrays stay small."""

# 2 MB of float64 stays in cache, and is enough work to keep threads off the interpreter lock.
CELLS_IN_A_BATCH = 2**18


def batch_size(cells_each: float) -> int:
    """Return how many items to take at once, if each needs ``cells_each`` numbers."""
    return max(1, int(CELLS_IN_A_BATCH / cells_each))


def batches(count: int, cells_each: float, least: int = 1) -> list[slice]:
    """Return consecutive slices that cover ``count`` such items, ``least`` or more at once."""
    size = max(least, batch_size(cells_each))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
