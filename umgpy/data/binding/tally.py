"""The extremes and the moments of a column. Both add across chunks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from umgpy.arrays import Array, long_dot
from umgpy.grammar.elements import Spread

LARGEST = 1e150
"""Of the values that can be squared and summed."""
_SPAN = 1 << 13
_BLOCK = 32 * _SPAN
"""Few enough values to stay in the processor's cache from one figure to the next."""


@dataclass(frozen=True, eq=False)
class Extremes:
    """One NaN among the values makes both NaN."""

    count: int
    low: float
    high: float
    ends: tuple[int, ...] = ()
    """The rows of the lowest and the highest value, unless extremes were added."""

    @classmethod
    def of(cls, data: Array) -> "Extremes":
        if not len(data):
            return cls(0, np.inf, -np.inf)
        # argmin first copies an array that is read-only, as Arrow's are, so it is given one short span.
        spans = [(x, np.arange(0, len(x), _SPAN)) for x in _blocks(data)]
        lows, highs = np.hstack([(np.minimum.reduceat(*each), np.maximum.reduceat(*each)) for each in spans])
        k, m = int(lows.argmin()), int(highs.argmax())
        ends = k * _SPAN + int(data[k * _SPAN :][:_SPAN].argmin()), m * _SPAN + int(data[m * _SPAN :][:_SPAN].argmax())
        return cls(len(data), float(lows[k]), float(highs[m]), ends)

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(self.count + other.count, min(self.low, other.low), max(self.high, other.high))

    @property
    def can_be_squared(self) -> bool:
        return max(-self.low, self.high) <= LARGEST

    def spread(self, moments: "Moments") -> Spread:
        return Spread(mean=float(moments.mean), sd=moments.sd, low=self.low, high=self.high)


@dataclass(frozen=True, eq=False)
class Moments:
    """Of one variable, or of several with a vector and a matrix."""

    count: int
    mean: Any
    scatter: Any
    """The squares and products around the mean."""

    @classmethod
    def of(cls, data: Array, origin: float = 0.0) -> "Moments":
        """Of one variable with no gaps."""
        blocks = (x - origin for x in _blocks(data)) if origin else _blocks(data)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.array([(np.einsum("i->", x), long_dot(x, x)) for x in blocks]).reshape(-1, 2)
        total, squares = sums.sum(axis=0).tolist()
        found = cls.around(origin, len(data), total, squares)
        # The scatter has cancelled if the mean is far from zero, and then takes a second pass.
        return cls.of(data, found.mean) if not origin and found.mean and found.scatter < 1e-3 * squares else found

    @classmethod
    def around(cls, origin: float, count: int, total: float, squares: float) -> "Moments":
        """From Σ(x − origin) and Σ(x − origin)²."""
        gap = total / max(count, 1)
        return cls(count, origin + gap, max(squares - total * gap, 0.0))

    @classmethod
    def of_several(cls, rows: Array) -> "Moments":
        """From (variables, rows). Measured from the first row, a constant has no scatter at all."""
        shifted = rows - rows[:, :1]
        mean = shifted.mean(axis=1)
        shifted -= mean[:, None]
        return cls(rows.shape[1], mean + rows[:, 0], shifted @ shifted.T)

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        between = np.multiply.outer(gap, gap) * (self.count * share)
        return Moments(count, self.mean + gap * share, self.scatter + other.scatter + between)

    @property
    def sd(self) -> float:
        return math.sqrt(self.scatter / max(self.count - 1, 1))


def _blocks(data: Array) -> list[Array]:
    return [data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK)]
