"""From rows to cross-products, a cache-sized block of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from umgpy.arrays import Array, block_length
from umgpy.data.bound import Bound
from umgpy.grouping import Grouping
from umgpy.likelihood.elimination import Design, Gram, Layout
from umgpy.likelihood.elimination.batched import summed_products
from umgpy.likelihood.elimination.design import Multiplier
from umgpy.likelihood.linear.basis import Basis
from umgpy.likelihood.linear.equation import CONSTANT, Combination, Equation
from umgpy.likelihood.linear.reduction import Bases, CrossProducts, Rows, column, part, stacked

_LEAST_ROWS = 8192
_CHUNK = 1 << 17
"""Numbers in a block, few enough to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads any rows of the data in working columns."""

    equation: Equation
    bound: Bound
    layout: Layout
    bases: Bases

    def rows(self, rows: slice | Array | None = None) -> Rows:
        own = self.bound if rows is None else part(self.bound, rows)
        columns = self.bases.columns.working(stacked(self.equation.columns, own))
        read: dict[object, Multiplier] = {key: columns[k] for key, k in _places(self.equation, self.bases).items() if k}
        multipliers = [
            _multipliers(block.columns, basis, own, read)
            for block, basis in zip(self.equation.blocks, self.bases.blocks, strict=True)
        ]
        codes = None if rows is None else [block.codes[rows] for block in self.layout.blocks]
        return Rows(Design(self.layout, multipliers, codes), columns)

    def chunks(self, rows: Array | None = None) -> Iterator[slice | Array | None]:
        """Each is long enough to outweigh the cross-products that it yields."""
        count, width = self.bound.n_rows if rows is None else len(rows), len(self.equation.columns)
        step = max(_CHUNK // width, _LEAST_ROWS, *(2 * block.count for block in self.layout.blocks))
        if crossing := self.layout.crossing:
            step = max(step, 32 * _CHUNK // width, crossing.total * crossing.size // width)
        if count <= step:
            yield rows
            return
        for start in range(0, count, step):
            yield slice(start, start + step) if rows is None else rows[start : start + step]

    def products(self, weights: Array | None, rows: Array | None = None) -> CrossProducts:
        if (
            weights is None
            and not self.layout.crossing
            and (own := twins(self.equation, self.bases, self.layout.chain))
        ):
            return self._sharing_sums(own, rows)
        return reduce(add, (self.rows(each).products(taken(weights, each)) for each in self.chunks(rows)))

    def _sharing_sums(self, twins: list[int], rows: Array | None) -> CrossProducts:
        """Zᵀ Z is then a part of Zᵀ C, and the rows of Cᵀ C for Z's columns are its sums."""
        block, width, own = self.layout.blocks[self.layout.chain[0]], len(self.equation.columns), sorted(set(twins))
        units = block.units if rows is None else Grouping(block.codes[rows], block.count)
        right, total = np.zeros((len(own), width, units.count)), np.zeros((width, width))
        others = next(k for k in range(width) if k not in own)
        for start, columns in self._blocks(units, rows):
            total[others:, others:] += summed_products(columns[None, others:], columns[None, others:])
            units.add_products(right[:, 1:], [None, *(columns[k] for k in own[1:])], columns[1:], start, overwrite=True)
        right[0, 0], right[1:, 0] = units.sizes, right[0, own[1:]]
        total[:others] = right[:others].sum(axis=2)
        total[others:, :others] = total[:others, others:].T
        right = right if twins == own else right[np.searchsorted(own, twins)]
        vectors = self.layout.collect(right)
        gram = Gram(self.layout, shared_gram(right, twins))
        return CrossProducts(gram, [vectors[k] for k in range(len(vectors))], total, int(total[0, 0]), 0.0)

    def _blocks(self, units: Grouping, rows: Array | None) -> Iterator[tuple[int, Array]]:
        """Where each starts among the rows, and C but for its constant. Each is written over the one before."""
        combinations, shift, count = self.equation.columns, self.bases.columns.shift, units.n_members
        # Scattered sums are quickest if each of them has all the totals to itself for a long stretch.
        stretch = 0 if units.runs else min(4 * units.count, count // len(shift) ** 2)
        step = max(block_length(_CHUNK // (len(shift) - 1), count), _LEAST_ROWS, stretch)
        read = {each.vertex for combination in combinations for feature in combination for each in feature}
        bound = replace(self.bound, units={name: each for name, each in self.bound.units.items() if name in read})
        room = np.empty((len(shift), min(step, count)))
        for start in range(0, count, step):
            data = part(bound, slice(start, start + step) if rows is None else rows[start : start + step])
            columns = room[:, : data.n_rows]
            for k in range(1, len(shift)):
                np.subtract(column(combinations[k], data), shift[k], out=columns[k])
            yield start, columns


def twins(equation: Equation, bases: Bases, chain: Iterable[int]) -> list[int] | None:
    """The column of C that each effect of these blocks multiplies, if each has one and the constant is among them."""
    blocks, known = [(equation.blocks[k].columns, bases.blocks[k]) for k in chain], _places(equation, bases)
    places = [known.get(key, -1) for block in blocks for key in _keys(*block)]
    return places if all(basis.mixture is None for _, basis in blocks) and min(places, default=-1) == 0 else None


def _places(equation: Equation, bases: Bases) -> dict[object, int]:
    """Where C holds a column that Z may share."""
    is_plain = bases.columns.has_constant and bases.columns.mixture is None
    return {key: k for k, key in enumerate(_keys(equation.columns, bases.columns))} if is_plain else {}


def shared_gram(right: Array, twins: list[int]) -> Array:
    """Zᵀ Z from Zᵀ C, with no copy if Z's columns are C's first."""
    return right[:, : len(twins)] if twins == list(range(len(twins))) else right[:, twins]


def taken(values: Array | None, rows: slice | Array | None) -> Array | None:
    return values if values is None or rows is None else values[rows]


def _keys(combinations: Sequence[Combination], basis: Basis) -> list[tuple[object, float]]:
    return [(tuple(each.items()), shift) for each, shift in zip(combinations, basis.shift.tolist(), strict=True)]


def _multipliers(
    combinations: Sequence[Combination], basis: Basis, bound: Bound, read: dict[object, Multiplier]
) -> list[Multiplier]:
    """Equal columns of different blocks are one array, which spares their sums being taken twice."""
    if basis.mixture is not None:
        working: list[Multiplier] = list(basis.working(stacked(combinations, bound)))
        return [None, *working[1:]] if basis.has_constant else working
    keys = _keys(combinations, basis)
    for combination, key in zip(combinations, keys, strict=True):
        if key not in read:
            raw = None if combination == CONSTANT and not key[1] else column(combination, bound)
            read[key] = raw - key[1] if raw is not None and key[1] else raw
    return [read[key] for key in keys]
