"""The elimination itself, from the innermost plate outwards, and what can be read back from it.

A unit of the chain has its own block A of Zᵀ R⁻¹ Z, and a block H that joins it to everything still to come. With
u = Λ v and I + Λᵀ A Λ = L Lᵀ, its covariance given all that is K = Fᵀ F, F = L⁻¹ Λᵀ, and it passes on −Hᵀ K H.
T is never inverted, so a singular covariance is an ordinary point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from umgpy.arrays import Array
from umgpy.grouping import Grouping
from umgpy.likelihood.elimination.batched import (
    half_solve,
    log_determinants,
    summed_products,
    times,
    times_transposed,
    transposed_times,
)
from umgpy.likelihood.elimination.crossing import Links
from umgpy.likelihood.elimination.gram import Gram, Root, root_and_prior
from umgpy.likelihood.elimination.remainder import Remainder


class Level(NamedTuple):
    block: int
    own: Array
    """A"""
    half: Array
    """F"""
    diagonal: Array
    """Of L."""
    parent: Grouping | None
    outward: Array
    """H towards the ancestors."""
    links: Links | None
    across: Array
    """H towards the crossed effects: (width, links)."""


class _Inverse(NamedTuple):
    """What the selected inverse holds for one level of the chain."""

    outer: Array | None
    """H C Hᵀ, for the covariance C of all that was eliminated later."""
    joint: Array
    """The covariance of a unit's effects and its ancestors'."""
    links: Array
    """Their covariance with the crossed effects that the unit meets."""


class Solution(NamedTuple):
    effects: list[Array]
    """(A + T⁻¹)⁻¹ b: the conditional means of u."""
    scores: list[Array]
    """b − A û, which is Zᵀ V⁻¹ r, and T⁻¹ û wherever T has an inverse."""


_NONE = np.zeros((0, 0))


class Factor:
    """Raises LinAlgError if I + Λᵀ A Λ is not positive definite."""

    def __init__(self, gram: Gram, roots: Sequence[Root]) -> None:
        self.gram, self.roots = gram, roots
        self.layout = layout = gram.layout
        self.levels: list[Level] = []
        front, schur = gram.chain, gram.crossed
        across = _NONE if gram.links is None else gram.links
        for level, k in enumerate(layout.chain):
            width = layout.blocks[k].width
            own, outward = front[:width, :width], front[:width, width:]
            root, prior = root_and_prior(roots[k])
            matrix = transposed_times(root, times(own, root))
            np.einsum("iin->in", matrix)[:] += prior
            half, diagonal = half_solve(matrix, root.swapaxes(0, 1))
            parent = layout.parents[level] if level < len(layout.parents) else None
            links = layout.crossing.links[level] if layout.crossing else None
            self.levels.append(Level(k, own, half, diagonal, parent, outward, links, across[:width]))
            if links and schur is not None:
                half_across = _at_links(links, half, across[:width])
                passed = links.gram(half_across)
                schur = np.subtract(schur, passed, out=passed)
            if parent:
                half_outward = times(half, outward)
                front = parent.sum(front[width:, width:] - transposed_times(half_outward, half_outward))
                if links and layout.crossing:
                    passed = _at_links(links, half_outward.swapaxes(0, 1), half_across)
                    across = layout.crossing.links[level + 1].merge.sum(across[width:] - passed)
        self.remainder = None
        if layout.crossing and schur is not None:
            self.remainder = Remainder(layout.crossing, schur, [roots[k] for k in layout.crossed])

    @property
    def log_determinant(self) -> float:
        """log |I + Λᵀ A Λ| = log |V| − log |R|. Flat effects add log |Zᵀ V⁻¹ Z| of their own, as in REML."""
        chain = sum(float(log_determinants(level.diagonal).sum()) for level in self.levels)
        return chain + (self.remainder.log_determinant if self.remainder else 0.0)

    def log_determinants(self) -> Array:
        """The same for each outermost unit, where no plates cross."""
        return _to_top(self.levels, [log_determinants(level.diagonal) for level in self.levels])

    def reduce(self, vectors: Sequence[Array]) -> "Reduced":
        """Carry right-hand sides b = Zᵀ R⁻¹ r through the elimination."""
        crossing = self.layout.crossing
        packed = crossing.pack([vectors[k] for k in self.layout.crossed]) if crossing else _NONE
        rights, halves, passed = [], [], None
        for level in self.levels:
            width = len(level.own)
            right = vectors[level.block] if passed is None else vectors[level.block] - passed[:width]
            rights.append(right)
            halves.append(times(level.half, right))
            if level.parent or level.links:
                solved = transposed_times(level.half, halves[-1])
                if level.links:
                    packed -= level.links.transposed_times(level.across, solved)
                if level.parent:
                    outward = transposed_times(level.outward, solved)
                    passed = level.parent.sum(outward if passed is None else outward + passed[width:])
        return Reduced(self, rights, halves, packed, self.remainder.forward(packed) if self.remainder else _NONE)

    def _inverses(self, innermost: bool) -> list[_Inverse]:
        """From the outside in: the covariance with what came later is −K H C, and a unit's own is K + K H C Hᵀ K."""
        inverses = list(self._outer_inverses)
        if self.levels:
            inverses.insert(0, self._inverse(0, inverses[0] if inverses else None, whole=innermost))
        return inverses

    @cached_property
    def _outer_inverses(self) -> list[_Inverse]:
        inverses: list[_Inverse] = []
        for index in range(len(self.levels) - 1, 0, -1):
            inverses.insert(0, self._inverse(index, inverses[0] if inverses else None, whole=True))
        return inverses

    def _inverse(self, index: int, above: _Inverse | None, whole: bool) -> _Inverse:
        level = self.levels[index]
        links, crossing = level.links, self.layout.crossing
        if above is None and links is None:
            return _Inverse(None, transposed_times(level.half, level.half) if whole else _NONE, _NONE)
        outer: Array = np.zeros(())
        if above and level.parent:
            ancestors = level.parent.spread(above.joint)
            outward = times(level.outward, ancestors)
        if links and crossing and self.remainder:
            across = links.sampled(level.across, self.remainder.covariance)
            if above:
                shared = crossing.links[index + 1].merge.spread(above.links)
                across += _at_links(links, level.outward, shared)
                outward += links.units.sum(level.across[:, None] * shared)
            outer = links.units.sum(across[:, None] * level.across)
        if above:
            outer = outer + times_transposed(outward, level.outward)
        if not whole:
            return _Inverse(outer, _NONE, _NONE)
        kernel = transposed_times(level.half, level.half)
        joint = kernel + times(kernel, times(outer, kernel))
        linked = -_at_links(links, kernel, across) if links else _NONE
        if above:
            cross = -times(kernel, outward)
            rows = [np.concatenate([joint, cross], axis=1), np.concatenate([cross.swapaxes(0, 1), ancestors], axis=1)]
            joint, linked = np.concatenate(rows), np.concatenate([linked, shared]) if links else _NONE
        return _Inverse(outer, joint, linked)

    @cached_property
    def _whole_inverses(self) -> list[_Inverse]:
        return self._inverses(innermost=True)

    @cached_property
    def covariance(self) -> Gram:
        """Cov(u | data) wherever two effects share a row. Its `chain` is each innermost unit with its ancestors."""
        first = self._whole_inverses[0] if self.levels else _Inverse(None, np.zeros((0, 0, 0)), _NONE)
        if self.remainder is None:
            return Gram(self.layout, first.joint)
        return Gram(self.layout, first.joint, first.links, self.remainder.covariance)

    def covariances(self) -> list[Array]:
        """Cov(u | data) of each unit's own effects."""
        blocks = {
            level.block: inverse.joint[: len(level.own), : len(level.own)]
            for level, inverse in zip(self.levels, self._whole_inverses, strict=True)
        }
        if self.remainder:
            own = self.remainder.crossing.own_blocks
            blocks |= {k: own(self.remainder.covariance, place) for place, k in enumerate(self.layout.crossed)}
        return [blocks[k] for k in range(len(blocks))]

    @cached_property
    def precisions(self) -> list[Array]:
        """Each unit's diagonal block of Zᵀ V⁻¹ Z: E A − E H C Hᵀ Eᵀ, with E = I − A K."""
        inverses = self.__dict__.get("_whole_inverses") or self._inverses(innermost=False)
        blocks = {}
        for level, inverse in zip(self.levels, inverses, strict=True):
            half = times(level.half, level.own)
            blocks[level.block] = level.own - transposed_times(half, half)
            if inverse.outer is not None:
                left = np.eye(len(half))[:, :, None] - transposed_times(half, level.half)
                blocks[level.block] -= times(left, times_transposed(inverse.outer, left))
        if self.remainder:
            blocks |= {k: self.remainder.precision(place) for place, k in enumerate(self.layout.crossed)}
        return [blocks[k] for k in range(len(blocks))]

    def covariance_gradients(self, scores: Sequence[Array], weights: Array | None = None) -> list[Array]:
        """∂ℓ/∂T = ½ Σ_units (a aᵀ − Zᵀ V⁻¹ Z), each entry of T counting as a separate variable.

        The products of the scores a are summed over their columns. `weights` are those of the outermost units.
        """
        gradients = []
        for k, (score, precision) in enumerate(zip(scores, self.precisions, strict=True)):
            columns = score.swapaxes(0, 1)
            if weights is None:
                gradients.append((summed_products(columns, columns) - precision.sum(axis=2)) / 2)
            else:
                own = self.layout.tops[k].spread(weights)
                gradients.append((summed_products(columns * own, columns) - precision @ own) / 2)
        return gradients


@dataclass(frozen=True, eq=False)
class Reduced:
    """Right-hand sides as each step of the elimination met them, and the same times F."""

    factor: Factor
    rights: list[Array]
    halves: list[Array]
    crossed_right: Array
    crossed_half: Array

    def quadratic(self, weights: Array | None = None) -> Array:
        """bᵀ (A + T⁻¹)⁻¹ b: (columns, columns). `weights` are those of the outermost units."""
        total = self.crossed_half.T @ self.crossed_half if self.factor.remainder else np.zeros(())
        for level, half in zip(self.factor.levels, self.halves, strict=True):
            left = half if weights is None else half * self.factor.layout.tops[level.block].spread(weights)
            total = total + summed_products(left, half)
        return total

    def quadratics(self) -> Array:
        """The same for each outermost unit, where no plates cross: (columns, columns, units)."""
        return _to_top(self.factor.levels, [transposed_times(half, half) for half in self.halves])

    def combined(self, mixture: Array) -> "Reduced":
        """For the right-hand sides b × mixture, with no second pass."""
        rights, halves = ([mixture.T @ each for each in part] for part in (self.rights, self.halves))
        if self.factor.remainder is None:
            return Reduced(self.factor, rights, halves, _NONE, _NONE)
        return Reduced(self.factor, rights, halves, self.crossed_right @ mixture, self.crossed_half @ mixture)

    def solve(self) -> Solution:
        return self._substitute(None)

    def draw(self, rng: np.random.Generator) -> list[Array]:
        """One joint draw of all effects given the data, for each column."""
        return self._substitute(rng).effects

    def _substitute(self, rng: np.random.Generator | None) -> Solution:
        factor, layout = self.factor, self.factor.layout
        effects: dict[int, Array] = {}
        scores: dict[int, Array] = {}
        if factor.remainder:
            crossed = factor.remainder.backward(_jittered(self.crossed_half, rng))
            unpack = factor.remainder.crossing.unpack
            effects.update(zip(layout.crossed, unpack(crossed), strict=True))
            left_over = self.crossed_right - factor.remainder.times(crossed)
            scores.update(zip(layout.crossed, unpack(left_over), strict=True))
        ancestors = _NONE
        for index in reversed(range(len(factor.levels))):
            level, right, half = factor.levels[index], self.rights[index], self.halves[index]
            if level.parent:
                ancestors = level.parent.spread(ancestors)
                right = right - times(level.outward, ancestors)
            if level.links:
                right = right - level.links.times(level.across, crossed)
            if level.parent or level.links:
                half = times(level.half, right)
            effects[level.block] = own = transposed_times(level.half, _jittered(half, rng))
            scores[level.block] = right - times(level.own, own)
            ancestors = np.concatenate([own, ancestors]) if level.parent and index else own
        order = range(len(effects))
        return Solution([effects[k] for k in order], [scores[k] for k in order])


def _jittered(values: Array, rng: np.random.Generator | None) -> Array:
    return values if rng is None else values + rng.standard_normal(values.shape)


def _at_links(links: Links, matrices: Array, values: Array) -> Array:
    """Each link's column of `values` times its unit's matrix."""
    return times(links.units.spread(matrices), values[:, None])[:, 0]


def _to_top(levels: Sequence[Level], terms: Sequence[Array]) -> Array:
    total = terms[0]
    for level, term in zip(levels, terms[1:], strict=False):
        assert level.parent is not None
        total = level.parent.sum(total) + term
    return total
