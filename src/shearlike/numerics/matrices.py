"""Whitening and orthogonal bases."""

import numpy as np
from scipy.linalg import eigh, lapack

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

SINGULAR = 1e-12  # the share of a point's variance that the points before it leave unexplained
DEPENDENT = 1e-7  # likewise, the share of a vector's length that is its own


def cholesky(covariance: Array) -> Array:
    """The lower factor, or a refusal that names the entry at fault."""
    factor, failed_at = lapack.dpotrf(covariance, lower=True)
    if not failed_at and np.any(lost := np.diag(factor) ** 2 < SINGULAR * np.diag(covariance)):
        failed_at = np.argmax(lost) + 1
    if failed_at:
        raise InputError(
            f"the covariance is not positive definite: entry {failed_at} of {len(covariance)} has "
            "no variance of its own. Check the order of its points, cut redundant ones, or use "
            "compression = pca with fewer components."
        )
    return np.asarray(factor)


def inverse_cholesky(covariance: Array) -> Array:
    """W with W C Wᵀ = 1."""
    return np.ascontiguousarray(
        lapack.dtrtri(cholesky(covariance), lower=True, overwrite_c=True)[0]
    )


def eigen(symmetric: Array) -> tuple[Array, Array]:
    """Eigenvalues from the largest down, and a row for each one's eigenvector."""
    values, vectors = eigh(symmetric, driver="evd", check_finite=False)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1].T)


def matrix_power(symmetric: Array, power: float) -> Array:
    """The symmetric power of a covariance. Directions with no variance stay at zero."""
    values, vectors = eigen(symmetric)
    kept = values > SINGULAR * values[0]
    return np.asarray(vectors[kept].T * values[kept] ** power @ vectors[kept])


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
    """Those rows."""
    return np.asarray(orthonormaliser(rows) @ rows)


def standardised(samples: Array) -> Array:
    """Each column with zero mean and unit variance."""
    centred = samples - samples.mean(axis=0)
    return np.asarray(centred / centred.std(axis=0, ddof=1))


def sphered(samples: Array) -> Array:
    """The least change to `samples` that gives them zero mean and unit covariance."""
    unit = standardised(samples)
    return np.asarray(unit @ matrix_power(unit.T @ unit / (len(unit) - 1), -0.5))
