"""Marginalising over terms of known shape and free amplitude, by projecting them out."""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import symmetrise
from shearlike.numerics.memory import require_memory

ROWS_AT_ONCE = 256


class Projection:
    """Subtracts from a vector of p points its best fit by the r rows of `templates`.

    What is left has p − r degrees of freedom, so r of the points are then dropped. Nothing in the
    rest depends on the templates' amplitudes, and their Gaussian likelihood is that of all the
    points with a flat prior on each amplitude. That holds whatever the fit's weights, so it uses
    the `variances` alone, which exist even where the covariance has no inverse.
    """

    def __init__(self, templates: Array, variances: Array) -> None:
        if templates.ndim != 2 or not np.isfinite(templates).all():
            raise InputError("templates must be a table of finite numbers, a row for each term.")
        sigma = np.sqrt(variances)
        scaled = templates[np.any(templates, axis=1)] / sigma
        scaled /= np.abs(scaled).max(axis=1, keepdims=True)
        _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
        axes = axes[sizes > 1e-10]
        if len(axes) >= len(sigma):
            raise InputError(
                f"marginalising over {len(axes)} terms leaves nothing of {len(sigma)} points. Keep "
                "more points."
            )
        self._shapes, self._weights = axes * sigma, axes / sigma
        self._kept = np.sort(qr(axes, mode="r", pivoting=True)[1][len(axes) :])

    def __call__(self, vectors: Array) -> Array:
        """From shape (..., p) to (..., p − r)."""
        return np.asarray((vectors - self.fit(vectors))[..., self._kept])

    def fit(self, vectors: Array) -> Array:
        """The sum of templates that is closest to each vector."""
        return np.asarray(vectors @ self._weights.T @ self._shapes)

    def of_matrix(self, matrix: Array) -> Array:
        """The covariance of projected vectors, from that of the whole ones."""
        require_memory(matrix.size, f"marginalising the covariance of {len(matrix)} points")
        # With x → x − Sᵀ W x, the change is −(Sᵀ Y + Yᵀ S), which needs no second p × p array.
        pulls = self._weights @ matrix
        pulls -= pulls @ self._weights.T @ self._shapes / 2
        shapes, pulls = self._shapes[:, self._kept], pulls[:, self._kept]
        projected = matrix[np.ix_(self._kept, self._kept)]
        _subtract_product(projected, np.vstack([shapes, pulls]).T, np.vstack([pulls, shapes]))
        return symmetrise(projected)

    def of_covariance(self, covariance: Covariance) -> Covariance:
        """The same estimate, with its data and mocks, after projection."""
        whole = covariance.measurement
        measurement = replace(
            replace(whole, covariance=None, mocks=None).select(self._kept),
            values=self(whole.values),
            covariance=None if whole.covariance is None else self.of_matrix(whole.covariance),
            mocks=None if whole.mocks is None else self(whole.mocks),
        )
        return replace(
            covariance,
            measurement=measurement,
            unmasked=None,
            mocks=None if covariance.mocks is None else measurement.mocks,
            extra=None if covariance.extra is None else self.of_matrix(covariance.extra),
            decompositions={},
            skewness=None if covariance.skewness is None else covariance.skewness[:, self._kept],
        )

    def before(self, matrix: Array) -> Array:
        """The (m, p) matrix that projects a vector, and then applies this (m, p − r) one."""
        padded = np.zeros((len(matrix), self._shapes.shape[1]))
        padded[:, self._kept] = matrix
        _subtract_product(padded, padded @ self._shapes.T, self._weights)
        return padded


def _subtract_product(matrix: Array, left: Array, right: Array) -> None:
    for start in range(0, len(matrix), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        matrix[rows] -= left[rows] @ right
