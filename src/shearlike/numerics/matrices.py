"""Whitening and orthogonal bases."""

import numpy as np
from scipy.linalg import eigh, lapack

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.memory import require_memory

SINGULAR = 1e-12  # the share of a point's variance that the points before it leave unexplained
DEPENDENT = 1e-7  # likewise, the share of a vector's length that is its own
ROWS_AT_ONCE = 256


def cholesky(covariance: Array) -> Array:
    """The lower-triangular L with L Lᵀ = C. A refusal names the entry at fault."""
    return _upper_factor(covariance, overwrite=False).T


def inverse_cholesky(covariance: Array, *, overwrite: bool = False) -> Array:
    """The lower-triangular W with W C Wᵀ = 1. With `overwrite`, it takes the place of C."""
    upper = _upper_factor(covariance, overwrite=overwrite)
    return np.asarray(lapack.dtrtri(upper, overwrite_c=True)[0].T)


def _upper_factor(covariance: Array, *, overwrite: bool) -> Array:
    """The transposed Cholesky factor. Transposes are in LAPACK's order, which saves a copy."""
    if not overwrite:
        require_memory(covariance.size, f"factorising the covariance of {len(covariance)} points")
    variances = np.diag(covariance).copy()
    factor, failed_at = lapack.dpotrf(covariance.T, overwrite_a=overwrite)
    if not failed_at and np.any(lost := np.diag(factor) ** 2 < SINGULAR * variances):
        failed_at = np.argmax(lost) + 1
    if failed_at:
        raise InputError(
            f"the covariance is not positive definite: entry {failed_at} of {len(covariance)} has "
            "no variance left once its correlations with the earlier ones are allowed for. Check "
            "the order of its points, cut redundant ones, or use compression = pca with fewer "
            "components."
        )
    return np.asarray(factor)


def prior_factor(covariance: Array) -> Array:
    """The lower triangular L for which L u has this covariance, if u has unit covariance."""
    scale = np.sqrt(np.abs(np.diag(covariance)))
    if not np.all(np.abs(covariance - covariance.T) <= 1e-4 * np.outer(scale, scale)):
        raise InputError(
            "the covariance is not symmetric. Give the whole matrix, not a Cholesky factor."
        )
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise InputError(
            "the covariance is not positive definite. Check that it is a covariance, and that it "
            "was saved with enough digits."
        ) from None


def symmetrise(matrix: Array) -> Array:
    """Replace a matrix by the mean of itself and its transpose, in place, and return it."""
    for start in range(0, len(matrix), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        mean = (matrix[rows, start:] + matrix[start:, rows].T) / 2
        matrix[rows, start:], matrix[start:, rows] = mean, mean.T
    return matrix


def eigen(symmetric: Array, scale: Array | None = None) -> tuple[Array, Array]:
    """Eigenvalues from the largest down, and a row for each one's eigenvector.

    With a `scale` for each point, they are those of C_ij / (scale_i scale_j).
    """
    # One copy becomes the eigenvectors, and LAPACK works in two more.
    require_memory(3 * symmetric.size, f"diagonalising the covariance of {len(symmetric)} points")
    copy = np.array(symmetric, dtype=float, order="F")
    if scale is not None:
        copy /= scale
        copy /= scale[:, None]
    values, vectors = eigh(copy, driver="evd", overwrite_a=True, check_finite=False)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1].T)


def matrix_power(symmetric: Array, power: float) -> Array:
    """The symmetric power of a covariance. Directions with no variance stay at zero."""
    values, vectors = eigen(symmetric)
    kept = values > SINGULAR * values[0]
    return np.asarray(vectors[kept].T * values[kept] ** power @ vectors[kept])


def root_of_precision(precision: Array) -> Array:
    """The square W with WᵀW = `precision`. It ends in a row of zeros for each null direction."""
    scale = np.sqrt(np.abs(np.diag(precision))).clip(1e-150)
    scaled = precision / scale / scale[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=SINGULAR, overwrite_a=True)
    factor[rank:] = 0
    return np.asarray(np.triu(factor)[:, np.argsort(pivots)] * scale)


def with_fixed_signs(rows: Array) -> Array:
    """An eigenvector's sign is arbitrary; fixing it makes runs and machines agree."""
    return np.asarray(rows * np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1), None]))


def orthonormaliser(rows: Array) -> Array:
    """G such that G @ rows are orthonormal and span what the rows do, however those are scaled."""
    lengths = np.linalg.norm(rows, axis=1)
    inverse = np.divide(1, lengths, out=np.zeros(len(rows)), where=lengths > 0)
    left, singular, _ = np.linalg.svd(rows * inverse[:, None], full_matrices=False)
    if not (kept := singular > DEPENDENT).any():
        return np.empty((0, len(rows)))
    return np.asarray(with_fixed_signs(left.T[kept]) / singular[kept, None] * inverse)


def orthonormal(rows: Array) -> Array:
    """Orthonormal rows that span the same space. There are fewer if the rows are dependent."""
    return np.asarray(orthonormaliser(rows) @ rows)


def standardised(samples: Array) -> Array:
    """Each column with zero mean and unit variance."""
    centred = samples - samples.mean(axis=0)
    return np.asarray(centred / centred.std(axis=0, ddof=1))


def sphered(samples: Array) -> Array:
    """The least change to `samples` that gives them zero mean and unit covariance."""
    unit = standardised(samples)
    return np.asarray(unit @ matrix_power(unit.T @ unit / (len(unit) - 1), -0.5))
