"""Integrals over a spectrum that is known only at a few multipoles."""

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, make_interp_spline
from scipy.sparse.linalg import splu

from shearlike.numerics.arrays import Array

DEGREE = 5
LOW_POWERS = (0.0, 1.0)
HIGH_POWERS = (-2.0, -3.0)
ANCHOR_STEP = 0.05


class SpectrumBasis:
    """A spline of ℓC_ℓ in ln ℓ, continued at each end by two power laws that match its slope.

    Every step is linear in the samples, so an integral over ℓ is one row of weights.
    """

    def __init__(self, ell: Array) -> None:
        self._ell = ell
        self._log_ell = np.log(ell)
        self._knots = make_interp_spline(self._log_ell, ell, k=DEGREE).t
        self._collocation = splu(self._design(self._log_ell).T.tocsc())

    def integrals(self, points: Array, weights: Array) -> Array:
        """The matrix M with (M @ C)[i] = Σ_q weights[i, q] C(points[i, q]).

        `points` may be one row, shared by all integrals.
        """
        values = self._values(points.ravel())
        if points.ndim == 1:
            on_coefficients = values.T @ weights.T
        else:
            rows, per_row = weights.shape
            layout = (weights.ravel(), np.arange(weights.size), np.arange(rows + 1) * per_row)
            on_coefficients = (sparse.csr_array(layout) @ values).toarray().T
        return np.asarray(self._collocation.solve(on_coefficients).T * self._ell)

    def _design(self, log_ell: Array) -> sparse.csr_array:
        return BSpline.design_matrix(log_ell, self._knots, DEGREE, extrapolate=True)

    def _values(self, points: Array) -> sparse.csr_array:
        """The sparse matrix from spline coefficients to C at `points`."""
        log_points = np.log(points)
        nearest = np.clip(log_points, self._log_ell[0], self._log_ell[-1])
        beyond = log_points - nearest
        inward = np.where(beyond > 0, -ANCHOR_STEP, ANCHOR_STEP)
        first, second = np.where(beyond[:, None] > 0, HIGH_POWERS, LOW_POWERS).T
        anchor_share = (np.exp(first * beyond) - np.exp(second * beyond)) / (
            np.exp(first * inward) - np.exp(second * inward)
        )
        end_share = np.exp(first * beyond) - anchor_share * np.exp(first * inward)
        anchor = nearest + inward
        return sparse.csr_array(
            sparse.diags_array(end_share * np.exp(-nearest)) @ self._design(nearest)
            + sparse.diags_array(anchor_share * np.exp(-anchor)) @ self._design(anchor)
        )
