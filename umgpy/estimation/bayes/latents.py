"""Coordinates in which one plate's latent residuals are nearly standard normal, whatever the parameters.

With u = Λ v and v ~ N(0, I), the data of each unit act about like a normal observation with precision H and score r.
So P = I + Λᵀ H Λ = L Lᵀ and v = L⁻ᵀ (L⁻¹ Λᵀ r + e) leave e close to N(0, I) (Tan, 2021). That is the non-centred form
for a unit with few data and the centred form for one with many. It is only a change of variables, with its Jacobian,
so a poor H or r costs speed and never accuracy. Both are read from the units' effects around the mode.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from umgpy.arrays import Array
from umgpy.likelihood.base import Effects
from umgpy.likelihood.elimination.batched import half_solve, log_determinants, times, transposed_times
from umgpy.likelihood.generalised.structure import Block


class Residuals(NamedTuple):
    values: Array
    """(units, nodes)"""
    log_density: float
    """Of e, given the parameters and before the data."""
    pull: Callable[[Array], tuple[Array, Array, Array]]
    """From the data's gradient in the residuals to the whole gradient in e, in the cells and in the position."""


class Standardised:
    def __init__(self, block: Block, values: Array, effects: Effects) -> None:
        self.block, self.width, self.count = block, len(block.nodes), len(effects.mean)
        self.order = [effects.nodes.index(node.name) for node in block.nodes]
        # H and r are kept in units of the mode's own Λ, where they are well conditioned.
        self.undo = np.linalg.inv(self._root(values))
        covariance = self.undo @ effects.covariance[:, self.order][:, :, self.order] @ self.undo.T
        sizes, axes = np.linalg.eigh(covariance)
        gained = 1 / np.clip(sizes, 1e-12, 1)[:, None] - 1
        self.precision = np.ascontiguousarray(((axes * gained) @ axes.swapaxes(1, 2)).transpose(1, 2, 0))
        self.score = self._score(values, effects)
        self.score_slopes = np.zeros((0, self.size))
        self.identity = np.eye(self.width)[:, :, None]
        self.half_lower = np.tri(self.width) - np.eye(self.width) / 2

    @property
    def size(self) -> int:
        return self.width * self.count

    def follow(self, nearby: Sequence[tuple[Array, Effects] | None], step: float) -> None:
        """Make r linear in the position, from the effects one step away along each of its axes."""
        moved = [self.score if each is None else self._score(*each) for each in nearby]
        self.score_slopes = (np.reshape(moved, (len(nearby), self.size)) - self.score.ravel()) / step

    def _root(self, values: Array) -> Array:
        covariance = self.block.covariance.at(values)
        # One group may have a variance fixed at zero.
        return np.linalg.cholesky(covariance + np.diag(1e-30 * (covariance.diagonal() == 0)))

    def _score(self, values: Array, effects: Effects) -> Array:
        root, mean = self.undo @ self._root(values), self.undo @ effects.mean[:, self.order].T
        return np.linalg.solve(root @ root.T, mean) + _apply(self.precision, mean)

    def at(self, values: Array, position: Array, noise: Array) -> Residuals:
        """Raises LinAlgError where the values imply no covariance."""
        root = self._root(values)
        relative = self.undo @ root
        pressed = np.einsum("ijn,jk->ikn", self.precision, relative)
        inverse, diagonal = half_solve(np.einsum("ji,jkn->ikn", relative, pressed) + self.identity, self.identity)
        score = self.score + (position @ self.score_slopes).reshape(self.score.shape)
        centre = _apply(inverse, relative.T @ score)
        shifted = centre + noise.reshape(centre.shape)
        v = _apply(inverse.swapaxes(0, 1), shifted)

        def pull(gradient: Array) -> tuple[Array, Array, Array]:
            d_noise = _apply(inverse, root.T @ gradient.T - v)
            d_score = _apply(inverse.swapaxes(0, 1), d_noise)
            # Through a Cholesky factor ∂/∂P = L⁻ᵀ Φ(Lᵀ ∂/∂L) L⁻¹; Φ takes the lower triangle, with half its diagonal.
            inner = (shifted[:, None] * d_noise + d_noise[:, None] * centre + self.identity) * self.half_lower[
                ..., None
            ]
            falling = transposed_times(inverse, times(inner + inner.swapaxes(0, 1), inverse))
            d_root = self.undo.T @ (score @ d_score.T - np.einsum("ikn,kjn->ij", pressed, falling)) + (v @ gradient).T
            undone = np.linalg.inv(root)
            d_cells = self.block.covariance.pull_back(undone.T @ (root.T @ d_root * self.half_lower) @ undone)
            return d_noise.ravel(), d_cells, self.score_slopes @ (relative @ d_score).ravel()

        return Residuals((root @ v).T, -0.5 * (np.vdot(v, v) + log_determinants(diagonal).sum()), pull)


def _apply(matrices: Array, vectors: Array) -> Array:
    return matrices[0] * vectors if len(vectors) == 1 else np.einsum("ijn,jn->in", matrices, vectors)
