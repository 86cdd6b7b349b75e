"""The array type, and what long arrays need to be quick."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_PIECE = 8192


def long_dot(a: Array, b: Array) -> Array:
    """Along the last axis, in pieces too short for BLAS to share among its threads, which would cost it more."""
    if (count := a.shape[-1] // _PIECE) < 1:
        return np.vecdot(a, b)
    end = count * _PIECE
    first, second = (each[..., :end].reshape(*each.shape[:-1], count, _PIECE) for each in (a, b))
    total = np.vecdot(first, second).sum(axis=-1)
    return total + np.vecdot(a[..., end:], b[..., end:]) if end < a.shape[-1] else total


def block_length(usual: int, count: int) -> int:
    """Fewer and longer blocks are quicker, so they grow as far as their memory stays small beside all the items'."""
    return min(max(usual, count // 8), 4 * usual)


def keep_freed_memory(n_values: int = 4_000_000) -> None:
    """For loops that make and drop arrays of up to this many numbers.

    Once glibc has freed a block of some size, up to 32 MB, it reuses smaller ones. Until then it asks the kernel for
    zeroed pages every time, which can take longer than the arithmetic does.
    """
    np.empty(min(n_values, 4_000_000))
