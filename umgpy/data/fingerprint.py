"""A mark that is the same for the same outcome values, whatever the order of the rows and however they are split."""

import hashlib
from collections.abc import Iterable

import numpy as np

from umgpy.arrays import Array

_BLOCK = 1 << 17
_OFFSET = np.pi * 1e-7


def outcome_sums(values: Array, may_have_gaps: bool = True) -> Array:
    """The count, and Σ bits(1 / (y + offset))² modulo 2⁶⁴. They add across chunks.

    The division fills a round number's low bits. The square loses the sign bit, so the offset tells y from −y.
    """
    sums, room = np.zeros(2, dtype=np.uint64), np.empty(min(len(values), _BLOCK))
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        block = block[~np.isnan(block)] if may_have_gaps and np.isnan(block.max()) else block
        moved = np.add(block, _OFFSET, out=room[: len(block)])
        with np.errstate(divide="ignore"):
            bits = np.divide(1.0, moved, out=moved).view(np.uint64)
        sums += np.array([len(bits), np.square(bits, out=bits).sum()], dtype=np.uint64)
    return sums


def fingerprint_from(sums: Iterable[Array]) -> str:
    return hashlib.sha256(repr(sorted(each.tolist() for each in sums)).encode()).hexdigest()[:16]
