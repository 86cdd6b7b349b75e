"""Algebra on many small matrices at once. With the batch axis last, each step is a few long vector operations."""

import numpy as np

from umgpy.arrays import Array, long_dot

_ROUNDING = 1e-10
_LONG = 1000
_WIDE = 8
"""From this width on, BLAS is quicker on each matrix in turn."""


def times(a: Array, b: Array) -> Array:
    """A B"""
    if a.shape[1] == 1:
        return a * b
    if a.shape[0] * a.shape[1] * b.shape[1] < _WIDE**3:
        return np.einsum("ikn,kjn->ijn", a, b)
    return (_batch_first(a) @ _batch_first(b)).transpose(1, 2, 0)


def _batch_first(a: Array) -> Array:
    return np.ascontiguousarray(a.transpose(2, 0, 1))


def transposed_times(a: Array, b: Array) -> Array:
    """Aᵀ B"""
    return times(a.swapaxes(0, 1), b)


def times_transposed(a: Array, b: Array) -> Array:
    """A Bᵀ"""
    return times(a, b.swapaxes(0, 1))


def summed_products(a: Array, b: Array) -> Array:
    """Σ Aᵀ B over the batch."""
    if a.shape[1] * b.shape[1] <= _WIDE * 2 and a.shape[2] > _LONG:
        # BLAS packs its operands, which costs more than the dot products of a few long rows do.
        return long_dot(a[:, :, None], b[:, None]).sum(axis=0)
    return (a @ b.swapaxes(1, 2)).sum(axis=0)


def summed_kronecker(a: Array, b: Array) -> Array:
    """Σ A ⊗ B over the batch, for matrices of one shape."""
    rows, columns, _ = a.shape
    sums = summed_products(a.reshape(1, rows * columns, -1), b.reshape(1, rows * columns, -1))
    return sums.reshape(rows, columns, rows, columns).swapaxes(1, 2).reshape(rows**2, columns**2)


def half_solve(matrix: Array, right: Array) -> tuple[Array, Array]:
    """L⁻¹ B and the diagonal of L, where M = L Lᵀ. Raises LinAlgError unless every M is positive definite."""
    width = len(matrix)
    rows = np.empty((width, width + right.shape[1], matrix.shape[2]))
    rows[:, :width], rows[:, width:] = matrix, right
    diagonal = np.empty((width, matrix.shape[2]))
    for i in range(width):
        row = rows[i, i:]
        if i:
            row -= times(rows[None, :i, i], rows[:i, i:])[0]
        if not row[0].min() > 0:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        row[1:] /= np.sqrt(row[0], out=diagonal[i])
    return rows[:, width:], diagonal


def log_determinants(diagonal: Array) -> Array:
    """log |L Lᵀ| from L's diagonal."""
    return 2 * np.log(diagonal).sum(axis=0)


def covariance_root(covariance: Array) -> Array | None:
    """A square Λ with Λ Λᵀ = T, singular if T is. None if T is indefinite by more than rounding."""
    if not np.isfinite(covariance).all():
        return None
    if len(covariance) == 1:
        return np.sqrt(covariance) if covariance[0, 0] >= 0 else None
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return _singular_root(covariance)


def _singular_root(covariance: Array) -> Array | None:
    variances = np.diag(covariance)
    if (variances < 0).any() or covariance[variances == 0].any():
        return None
    sd = np.sqrt(variances)
    scale = np.where(sd > 0, sd, 1.0)
    roots, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return sd[:, None] * vectors * np.sqrt(roots.clip(0)) if roots[0] > -_ROUNDING else None
