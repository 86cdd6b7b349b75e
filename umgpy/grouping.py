"""Members that fall into groups, such as rows into clusters, and the sums that every reduction is made of."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from umgpy.arrays import Array

_SMALL = 4096
FIRST_LOOKS = (64, 4096)
"""What is sought among many members is as a rule among the first few."""
_LONG_RUN = 8
_CACHED = 1 << 16
_CALL = 8000
"""A call to BLAS takes about as long as this many products in a long array."""


class Runs(NamedTuple):
    """Where the members of a group stand together, adding up each run is several times faster than scattering."""

    starts: Array
    groups: "Grouping"

    def within(self, first: int, count: int) -> tuple[int, Array]:
        """The run that a span of members begins in, and where in the span each of its runs starts."""
        if not first and count > self.starts[-1]:
            return 0, self.starts
        before, last = self.starts.searchsorted((first + 1, first + count)).tolist()
        starts = self.starts[before - 1 : last] - first
        starts[0] = 0
        return before - 1, starts


def run_starts(values: Array) -> Array | None:
    """Where each run of equal values starts, or None if the runs are too short to be of use."""
    if len(values) > _CACHED and all(run_starts(part) is None for part in (values[:_CACHED], values[-_CACHED:])):
        return None
    changes = np.empty(len(values), dtype=bool)
    changes[:1] = True
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    starts = np.flatnonzero(changes)
    return starts if 0 < len(starts) * _LONG_RUN <= len(values) else None


def _products(factors: Sequence[Array | None], values: Array, overwrite: bool) -> Iterator[Array]:
    """The last may be made in place, which is quicker. A row that is the factor itself then goes last."""
    for k, factor in enumerate(factors, 1):
        if factor is not None and overwrite and k == len(factors):
            for row in sorted(values, key=lambda row: np.may_share_memory(row, factor)):
                row *= factor
            yield values
        else:
            yield values if factor is None else values * factor


class Grouping:
    """Members, along the last axis, that each belong to one of `count` groups."""

    def __init__(self, codes: Array, count: int) -> None:
        self.codes, self.count, self.n_members = codes, count, len(codes)

    def of(self, members: Array) -> Array:
        """The groups of some members."""
        return self.codes[members]

    @cached_property
    def runs(self) -> Runs | None:
        starts = run_starts(self.codes)
        return None if starts is None else Runs(starts, Grouping(self.codes[starts], self.count))

    @cached_property
    def sizes(self) -> Array:
        if self.runs is None:
            return np.bincount(self.codes, minlength=self.count).astype(float)
        return self.runs.groups.sum(np.diff(self.runs.starts, append=self.n_members))

    @cached_property
    def firsts(self) -> Array:
        """The first member of each group. Every group must have one."""
        if self.runs is not None:
            return self.runs.starts[self.runs.groups.firsts]
        firsts = np.empty(self.count, dtype=np.min_scalar_type(-1 - self.n_members))  # narrow is quicker
        firsts[self.codes[::-1]] = np.arange(self.n_members - 1, -1, -1, dtype=firsts.dtype)
        return firsts.astype(np.intp)

    def common(self, values: Array) -> Array | None:
        """From (members, …), each group's one value; None if some group has two."""
        if len(values) <= FIRST_LOOKS[-1]:
            return self._common(self.codes, values)
        if any(self._common(self.of(np.arange(count)), values[:count]) is None for count in FIRST_LOOKS):
            return None
        if self.runs is None:
            return self._common(self.codes, values)
        changes = values[1:] != values[:-1]
        changes[self.runs.starts[1:] - 1] = False
        return None if changes.any() else self.runs.groups.common(values[self.runs.starts])

    def _common(self, codes: Array, values: Array) -> Array | None:
        found = np.zeros((self.count, *values.shape[1:]), dtype=values.dtype)
        found[codes] = values
        return found if (found.take(codes, axis=0) == values).all() else None

    def spread(self, values: Array) -> Array:
        """(…, groups) → (…, members)"""
        return values.take(self.codes, axis=-1)

    def sum(self, values: Array) -> Array:
        """(…, members) → (…, groups)"""
        if self.n_members * self.count <= _SMALL:
            return values @ self._indicators
        total = np.zeros((*values.shape[:-1], self.count))
        self.add(total, values)
        return total

    def add(self, total: Array, values: Array, first: int = 0) -> None:
        """Add the values of the members from `first` on to their groups' totals."""
        span = slice(first, first + values.shape[-1])
        if self.n_members * self.count <= _SMALL:
            total += values @ self._indicators[span]
        elif self.runs is not None:
            run, starts = self.runs.within(first, values.shape[-1])
            self.runs.groups.add(total, np.add.reduceat(values, starts, axis=-1), run)
        elif self._is_rising and len(codes := self.codes[span]) and codes[-1] - codes[0] < len(codes):
            total[..., codes[0] : codes[-1] + 1] += values
        else:
            for index in np.ndindex(values.shape[:-1]):
                if _CACHED < self.count < 4 * values.shape[-1]:
                    total[index].max()  # fetches the totals in order, which is far quicker than at random
                np.add.at(total[index], self.codes[span], values[index].astype(float, copy=False))

    def add_products(
        self, total: Array, factors: Sequence[Array | None], values: Array, first: int = 0, overwrite: bool = False
    ) -> None:
        """`add` each factor times the (columns, members) values to its (columns, groups) total. None stands for 1."""
        runs, count = self.runs, values.shape[1]
        if not runs or self.n_members * self.count <= _SMALL:
            for own, products in zip(total, _products(factors, values, overwrite), strict=True):
                self.add(own, products, first)
            return
        run, starts = runs.within(first, count)
        if len(factors) == 1 or len(factors) * len(values) * self.n_members <= _CALL * len(runs.starts):
            sums = np.array([np.add.reduceat(each, starts, axis=1) for each in _products(factors, values, overwrite)])
        else:
            stacked = np.array([np.ones(count) if factor is None else factor for factor in factors])
            spans = itertools.starmap(slice, itertools.pairwise([*starts.tolist(), None]))
            sums = np.array([stacked[:, span] @ values[:, span].T for span in spans]).transpose(1, 2, 0)
        runs.groups.add(total, sums, run)

    @cached_property
    def _indicators(self) -> Array:
        return (self.codes[:, None] == np.arange(self.count)).astype(float)

    @cached_property
    def _is_rising(self) -> bool:
        """If so, no group has two members."""
        return self.n_members <= self.count and bool((self.codes[1:] > self.codes[:-1]).all())


class InRuns(Grouping):
    """Known by its runs. Each member's code is written out only if something asks for it."""

    runs: Runs

    def __init__(self, runs: Runs, n_members: int) -> None:
        self.runs, self.count, self.n_members = runs, runs.groups.count, n_members

    @cached_property
    def codes(self) -> Array:  # type: ignore[override]
        return self.runs.groups.codes.repeat(np.diff(self.runs.starts, append=self.n_members))

    def of(self, members: Array) -> Array:
        return self.runs.groups.of(self.runs.starts.searchsorted(members, "right") - 1)
