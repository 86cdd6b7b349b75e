"""The sums over units that the likelihood's derivatives are made of, in the notation of `point`.

They add across independent parts of the data. Very many clusters are therefore taken a part at a time, which keeps the
work in the processor's cache and the memory small.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from umgpy.arrays import Array, block_length
from umgpy.likelihood.elimination import Factor, Flat, Gram, Root
from umgpy.likelihood.elimination.batched import summed_kronecker, summed_products, times_transposed
from umgpy.likelihood.elimination.traces import trace_products

_PART = 1 << 16
"""Numbers in one part's Zᵀ W C."""
_LEAST_UNITS = 256


def parts_of(gram: Gram, right: Sequence[Array]) -> list[tuple[Gram, Sequence[Array]]]:
    """Zᵀ W Z and Zᵀ W C for some of the outermost units at a time, where that is possible and of use."""
    layout = gram.layout
    if not layout.chain:
        return [(gram, right)]
    count, each_unit = gram.chain.shape[2], layout.width * max(layout.width, right[0].shape[1])
    size = max(block_length(_PART // each_unit, count // 2), _LEAST_UNITS)
    if count <= 2 * size or not (parts := layout.parts(size)):
        return [(gram, right)]
    return [
        (Gram(part, gram.chain[..., spans[layout.chain[0]]]), [each[..., spans[k]] for k, each in enumerate(right)])
        for part, spans in parts
    ]


def added(terms: Iterable[Sequence[Array]]) -> list[Array]:
    """Each of several sums, from its parts."""
    return [np.asarray(sum(each)) for each in zip(*terms, strict=True)]


class Eliminated:
    """The effects eliminated from some columns. Raises LinAlgError where the roots imply no distribution."""

    def __init__(self, gram: Gram, right: Sequence[Array], roots: Sequence[Root], *, restricted: bool) -> None:
        self.factor = self.marginal = Factor(gram, roots)
        """For fitting the effects, and for log |V|. They differ under ML, where absorbed effects are no part of V."""
        if not restricted and roots and isinstance(roots[-1], Flat):
            self.marginal = Factor(gram, [*roots[:-1], np.zeros((len(roots[-1].free),) * 2)])
        self.reduced, self.restricted = self.factor.reduce(right), restricted


class Terms:
    """For the columns C Γ. The first is the residual, and the others are the mean's, whitened."""

    def __init__(
        self, eliminated: Eliminated, mixture: Array, directions: Sequence[Array], weights: Array | None = None
    ) -> None:
        self.factor, self.marginal, self.restricted = eliminated.factor, eliminated.marginal, eliminated.restricted
        self.directions, self.weights, self.n_columns = directions, weights, mixture.shape[1]
        self.effects, self.scores = eliminated.reduced.combined(mixture).solve()

    @cached_property
    def along(self) -> Array:
        """∂ℓ along each direction of T."""
        used = slice(None if self.restricted else 1)
        slopes = self.marginal.covariance_gradients([each[:, used] for each in self.scores], self.weights)
        pairs = zip(self.directions, slopes, strict=False)
        return sum((direction @ slope.ravel() for direction, slope in pairs), np.zeros(1))

    @cached_property
    def among(self) -> Array:
        """wᵀ V₀⁻¹ w for the working vectors of T's directions."""
        return self._among(range(1))

    @cached_property
    def towards(self) -> Array:
        """wᵀ V₀⁻¹ C Γ"""
        total = np.zeros((1, self.n_columns))
        for direction, score, weights in zip(self.directions, self.scores, self._unit_weights, strict=False):
            own = score[:, 0] if weights is None else score[:, 0] * weights
            total = total + direction @ (own @ score.swapaxes(1, 2)).reshape(len(score) ** 2, -1)
        return total

    @cached_property
    def expected(self) -> Sequence[Array]:
        """X̃ᵀ V₀⁻¹ ∂V V₀⁻¹ X̃, tr(V₀⁻¹ ∂V), and tr(V₀⁻¹ ∂V V₀⁻¹ ∂V) less, under REML, twice its part along X̃."""
        count, size = self._n_directions, self.n_columns - 1
        falls, traces, products = np.zeros((count, size, size)), np.zeros(count), np.zeros((count, count))
        for direction, score, precision in zip(self.directions, self.scores, self.marginal.precisions, strict=False):
            flat = score[:, 1:].reshape(len(score) * size, score.shape[2])
            moments = (flat @ flat.T).reshape(len(score), size, len(score), size).swapaxes(1, 2)
            falls += np.tensordot(direction, moments.reshape(len(score) ** 2, size, size), 1)
            traces += direction @ precision.sum(axis=2).ravel()
        if self.directions:
            directions = np.hstack(self.directions)
            products = directions @ trace_products(self.marginal, len(self.directions)) @ directions.T
        return falls, traces, products - 2 * self._among(range(1, size + 1)) if self.restricted else products

    def moves(self, column: int) -> list[Array]:
        """g = ∂T a for one column's scores. Its working vector is Z g. (width, directions, units)"""
        count, moves = self._n_directions, []
        for k, score in enumerate(self.scores):
            if k < len(self.directions):
                by_row = self.directions[k].reshape(count, len(score), len(score)).swapaxes(0, 1)
                moves.append(by_row @ score[:, column])
            else:
                moves.append(np.zeros((len(score), count, score.shape[2])))
        return moves

    def paired(self, first: Sequence[Array], second: Sequence[Array]) -> Array:
        """Σ aᵀ b over the units of every block."""
        pairs = zip(first, second, self._unit_weights, strict=True)
        return sum((summed_products(a if w is None else a * w, b) for a, b, w in pairs), np.zeros(()))

    @property
    def _n_directions(self) -> int:
        return len(self.directions[0]) if self.directions else 1

    @cached_property
    def _unit_weights(self) -> list[Array | None]:
        layout, weights = self.factor.layout, self.weights
        return [None if weights is None else layout.tops[k].spread(weights) for k in range(len(layout.blocks))]

    def _among(self, columns: range) -> Array:
        """gᵀ Zᵀ V₀⁻¹ Z g, summed over some columns' scores."""
        total = np.zeros((1, 1))
        if not self.directions or not columns:
            return total
        if len(self.scores) == 1:
            # With one block Zᵀ V₀⁻¹ Z is block diagonal.
            (direction,), (weights,) = self.directions, self._unit_weights
            own = self.scores[0][:, columns.start : columns.stop]
            squares = times_transposed(own if weights is None else own * weights, own)
            return direction @ summed_kronecker(self.factor.precisions[0], squares) @ direction.T
        for moves in map(self.moves, columns):
            pushed = self.factor.gram.times(moves)
            total = total + self.paired(moves, pushed) - self.factor.reduce(pushed).quadratic(self.weights)
        return total


class SummedTerms:
    """The same sums over several parts, none of which is kept."""

    def __init__(self, parts: Callable[[], Iterator[Terms]]) -> None:
        self.parts = parts
        self.along, self.among, self.towards = added((each.along, each.among, each.towards) for each in parts())

    @cached_property
    def expected(self) -> Sequence[Array]:
        return added(each.expected for each in self.parts())
