"""A likelihood whose residual is a polynomial in the parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.polynomial import Monomials

NEGLIGIBLE_VARIANCE = 3e-3  # of a direction of the residual, in χ²


class LikelihoodOfChi2(NamedTuple):
    """ln L as a function of χ²: `peak` − `slope` ln(1 + `bend` x) / (2 `bend`), x = χ² − `chi2`.

    With no bend this is a Gaussian likelihood. With one, it is the Student's t form that allows
    for an estimated covariance.
    """

    peak: float
    chi2: float
    slope: float = 1.0
    bend: float = 0.0

    def __call__(self, chi2: Array) -> Array:
        x = chi2 - self.chi2
        if self.bend:
            x = np.log(np.maximum(1 + self.bend * x, 1e-3)) / self.bend
        return np.asarray(self.peak - self.slope / 2 * x)

    def derivative(self, chi2: Array) -> Array:
        """d ln L / dχ²."""
        return np.asarray(-self.slope / 2 / np.maximum(1 + self.bend * (chi2 - self.chi2), 1e-3))


@dataclass(frozen=True, eq=False)
class Expansion:
    """A polynomial surrogate for a likelihood: ln L = `of_chi2`(|residual|²) + correction.

    The whitened `residual`, the `correction` and the derived parameters, `extras`, are polynomials
    in `offsets`(θ) @ `axes`. Each array has a row of coefficients for each of `monomials`. A DALI
    expansion has no correction, so at any degree it is a falling function of a sum of squares.
    """

    centre: Array
    axes: Array
    degree: int
    residual: Array
    of_chi2: LikelihoodOfChi2
    correction: Array
    extras: Array
    logarithmic: Mask

    @cached_property
    def monomials(self) -> Monomials:
        """The products of powers of the parameters, up to `degree`."""
        return Monomials(len(self.centre), self.degree)

    def terms(self, points: Array) -> Array:
        """The value of each monomial, of shape (n, terms), at points of shape (n, parameters)."""
        return self.monomials(offsets(points, self.centre, self.logarithmic) @ self.axes)

    def __call__(self, points: Array) -> Array:
        """ln L, of shape (n,), at points of shape (n, parameters)."""
        terms = self.terms(points)
        residual = terms @ self.residual
        return np.asarray(self.of_chi2(np.vecdot(residual, residual)) + terms @ self.correction)

    def gradient(self, points: Array) -> Array:
        """The gradient of ln L, of shape (n, parameters), at points of that shape."""
        terms = self.terms(points)
        residual = terms @ self.residual
        pulls = residual * (2 * self.of_chi2.derivative(np.vecdot(residual, residual)))[:, None]
        jacobian = (terms[:, : len(self._derivatives)] @ self._derivatives).reshape(
            *points.shape, -1
        )
        stretch = np.divide(self.centre, points, out=np.ones(points.shape), where=self.logarithmic)
        return np.asarray(
            (np.vecdot(jacobian[..., :-1], pulls[:, None]) + jacobian[..., -1]) * stretch
        )

    def for_steering(self, points: Array) -> "Expansion":
        """A quicker approximation, for trajectories near these points.

        Its ln L is linear along the directions of the residual in which the points hardly differ.
        """
        residuals = self.terms(points) @ self.residual
        mean = residuals.mean(axis=0)
        kept = moving_directions((residuals - mean) / np.sqrt(len(points)))
        rest = mean - mean @ kept.T @ kept
        linear = 2 * self.of_chi2.derivative(mean @ mean) * self.residual @ rest
        of_chi2 = self.of_chi2._replace(chi2=self.of_chi2.chi2 - float(rest @ rest))
        return replace(
            self,
            residual=self.residual @ kept.T,
            of_chi2=of_chi2,
            correction=self.correction + linear,
        )

    def fisher(self) -> Array:
        """The Fisher matrix at the centre, without priors."""
        jacobian = self._derivatives[0].reshape(len(self.centre), -1)[:, :-1]
        weight = -2 * self.of_chi2.derivative(self.residual[0] @ self.residual[0])
        return np.asarray(weight * jacobian @ jacobian.T)

    @cached_property
    def _derivatives(self) -> Array:
        """The polynomials' derivatives, as coefficients of the monomials of one degree lower."""
        jacobian = self.axes @ self.monomials.derivatives(
            np.column_stack([self.residual, self.correction])
        )
        return jacobian.reshape(len(jacobian), -1)


def offsets(points: Array, centre: Array, logarithmic: Mask) -> Array:
    """θ − centre, or for `logarithmic` parameters centre × ln(θ / centre)."""
    shifts = points - centre
    if logarithmic.any():
        scale = centre[logarithmic]
        shifts[..., logarithmic] = scale * np.log(points[..., logarithmic] / scale)
    return np.asarray(shifts)


def moving_directions(deviations: Array) -> Array:
    """The directions in which a residual varies. Its covariance is `deviations`ᵀ `deviations`."""
    _, spread, directions = np.linalg.svd(deviations, full_matrices=False)
    return np.asarray(directions[: max(int(np.sum(spread**2 > NEGLIGIBLE_VARIANCE)), 1)])
