"""The linear likelihood from cross-products that were taken a chunk at a time.

A chunk cannot know the units of all rows, nor whether plates nest. So it takes the usual cross-products as if every
effect belonged to the cell, the combination of ids, and the cells are summed to their units at the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from umgpy.arrays import Array
from umgpy.data.binding.tally import Moments
from umgpy.data.bound import Bound, Units, needs_rows
from umgpy.data.streaming.passes import Stream
from umgpy.data.streaming.survey import Sums, Survey
from umgpy.errors import listing
from umgpy.grammar.system import Column, System
from umgpy.grouping import Grouping
from umgpy.likelihood.compiled import Compiled, Piece
from umgpy.likelihood.compiler import arrange, without_aliased
from umgpy.likelihood.elimination import Block, Design, Gram, Layout
from umgpy.likelihood.linear.equation import Equation, equation_of
from umgpy.likelihood.linear.likelihood import NormalLikelihood
from umgpy.likelihood.linear.reader import Reader, shared_gram, twins
from umgpy.likelihood.linear.reduction import Bases, CrossProducts, precision_weights
from umgpy.likelihood.linear.residuals import FewVariances, OneVariance
from umgpy.likelihood.linear.sample import Sample, checked_reduction
from umgpy.likelihood.linear.variance import VarianceFunction
from umgpy.likelihood.streamed import Unstreamable, numbered, unit_columns

MOST_VARIANCES = 200


def compile_stream(stream: Stream) -> Compiled:
    skeleton, survey = stream.settle(Products.of)
    return without_aliased(skeleton, lambda bound: _compiled(stream, bound, survey))


@dataclass(frozen=True, eq=False)
class Products:
    """Reduces a chunk, apart for each residual variance."""

    system: System
    equation: Equation
    bases: Bases
    labels: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, skeleton: Bound) -> "Products":
        system, _, groups = arrange(skeleton.model)
        equation = equation_of(system)
        if groups:
            raise Unstreamable(f"it is fitted apart in each unit of {groups!r}")
        if equation is None:
            raise Unstreamable(f"the mean of {system.outcomes[0].vertex!r} is not linear in its coefficients")
        if equation.folded:
            raise Unstreamable(f"{listing(equation.folded.names)} has a value for every row")
        return cls(system, equation, Bases.of(equation, skeleton), unit_columns(skeleton.model, system))

    @property
    def coding(self) -> Any:
        equation = self.equation
        blocks = [block.columns for block in equation.blocks]
        return equation.columns, blocks, equation.variance, equation.weight, self.labels

    @cached_property
    def twins(self) -> list[int] | None:
        """Where Zᵀ Z stands in Zᵀ C, if it does, so that it need not be kept."""
        return None if self.equation.weight else twins(self.equation, self.bases, range(len(self.equation.blocks)))

    def __call__(self, bound: Bound, cells: Units) -> Sums:
        equation, sums = self.equation, Sums({}, {})
        bound = numbered(bound, self.labels)
        weights = precision_weights(equation, bound)
        common, apart = (weights, None) if equation.weight_is_common else (None, weights)
        function = VarianceFunction.of(self.system, equation, bound, apart)
        table = function.table
        kinds: Any = [None] if table.shape[1] == 1 else function.kinds(MOST_VARIANCES)
        if kinds is None:
            raise _too_many_variances(equation)
        reader = Reader(equation, bound, _on_cells(equation, cells), self.bases)
        for rows in kinds:
            kind, found = tuple(table[:, 0 if rows is None else rows[0]].tolist()), reader.products(common, rows)
            if not self.twins:
                sums.by_cell["gram", kind] = found.gram.chain if equation.blocks else np.empty((0, 0, cells.count))
            sums.by_cell.update({("right", kind, k): each for k, each in enumerate(found.right)})
            sums.overall["total", kind] = found.total
            sums.overall["count", kind] = np.array([found.count, found.log_determinant])
        if weights is None:
            totals = [each for key, each in sums.overall.items() if key[0] == "total"]
            sums.overall.update(self._moments(np.sum(totals, axis=0)))
        return sums

    def _moments(self, total: Array) -> Iterator[tuple[tuple[str, str], Moments]]:
        """Cᵀ C holds the sum and the squares of each vertex that is a column of C as it stands."""
        basis = self.bases.columns
        for k, combination in enumerate(self.equation.columns if basis.has_constant and basis.mixture is None else ()):
            match list(combination.items()):
                case [((Column(vertex=vertex, form="value"),), 1)]:
                    yield ("moments", vertex), Moments.around(basis.shift[k], round(total[0, 0]), *total[[0, k], k])


def _on_cells(equation: Equation, cells: Units) -> Layout:
    """Every block on the cells, which chains them in their own order."""
    alike = Grouping(np.arange(cells.count), cells.count)
    layout = Layout([Block(alike, len(each.names)) for each in equation.blocks])
    layout.blocks = tuple(replace(block, units=cells.grouping) for block in layout.blocks)
    return layout


def _too_many_variances(equation: Equation) -> Unstreamable:
    return Unstreamable(
        f"the variance of {equation.outcome.vertex!r} takes more than {MOST_VARIANCES} values, so every step of the "
        "search would have to weigh the rows again"
    )


def _compiled(stream: Stream, skeleton: Bound, first: Survey) -> Compiled:
    (system, parameters, _), reducer, used = arrange(skeleton.model), Products.of(skeleton), stream.plan.reducer
    assert isinstance(used, Products)
    equation, units = reducer.equation, skeleton.units
    cells = {name: Grouping(each.codes[: first.n_cells], each.count) for name, each in units.items()}
    layout = Layout([Block(cells[each.plate], len(each.names), each.plate) for each in equation.blocks])
    kinds = sorted(key[1] for key in first.sums.overall if key[0] == "total")
    if len(kinds) > MOST_VARIANCES:
        raise _too_many_variances(equation)

    def read(bases: Bases) -> list[CrossProducts]:
        own = used if bases is used.bases else replace(reducer, bases=bases)
        survey = first if own is used else stream.again(own)
        return [_by_unit(layout, survey.sums, kind, own.twins) for kind in kinds]

    start = used.bases if used.coding == reducer.coding else reducer.bases
    bases, parts, whole, flat = checked_reduction(system, equation, start, read)
    function, table = VarianceFunction.of(system, equation, skeleton, None), np.array(kinds).T
    linear, exponent = np.split(table, [len(function.linear)])
    function = replace(function, linear=linear, exponent=exponent if len(exponent) else None)
    residuals = OneVariance(function, whole) if len(kinds) == 1 else FewVariances(function, tuple(parts))
    top = None if layout.crossing or not layout.chain else layout.blocks[layout.chain[-1]].name
    bound = stream.unheld(skeleton)
    likelihood = NormalLikelihood(system, bound, equation, Sample(bases, whole, flat, residuals, top, _rows, _rows))
    return Compiled(bound, system, parameters, (Piece(likelihood, parameters.positions(None, 0)),))


def _rows() -> NoReturn:
    raise needs_rows()


def _by_unit(layout: Layout, sums: Sums, kind: tuple[float, ...], twins: list[int] | None) -> CrossProducts:
    by_cell = [sums.by_cell["right", kind, k] for k in range(len(layout.blocks))]
    right = [block.units.sum(own) for block, own in zip(layout.blocks, by_cell, strict=True)]
    if twins and len(right) == 1:
        gram = Gram(layout, shared_gram(right[0], twins))
    else:
        gram = _gram(layout, shared_gram(np.concatenate(by_cell), twins) if twins else sums.by_cell["gram", kind])
    count, log_determinant = sums.overall["count", kind].tolist()
    return CrossProducts(gram, right, sums.overall["total", kind], count, log_determinant)


def _gram(layout: Layout, cells: Array) -> Gram:
    """Zᵀ W Z from each cell's own (effects, effects, cells)."""
    places = np.split(np.arange(len(cells)), np.cumsum([block.width for block in layout.blocks]))
    chain, crossed = ([int(a) for k in each for a in places[k]] for each in (layout.chain, layout.crossed))
    if not chain:
        return Gram(layout, np.empty((0, 0, 0)))
    design = Design(layout, [[None] * block.width for block in layout.blocks])
    nested = design.innermost.sum(cells[np.ix_(chain, chain)])
    if not (crossing := layout.crossing):
        return Gram(layout, nested)
    links = sum(at.sum(cells[chain, b]) for at, b in zip(design.links, crossed, strict=True))
    dense = np.zeros(crossing.total * crossing.size)
    for first, a in zip(design.effects, crossed, strict=True):
        for second, b in zip(design.effects, crossed, strict=True):
            np.add.at(dense, crossing.entry(first, second), cells[a, b])
    return Gram(layout, nested, np.asarray(links), dense.reshape(crossing.n_parts, crossing.size, crossing.size))
