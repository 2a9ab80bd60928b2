"""A likelihood whose residual is a polynomial in the parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shearlike.inference.terms import Terms
from shearlike.numerics.arrays import Array, Indices, Mask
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
        if not self.bend:
            return np.asarray(-self.slope / 2)
        return np.asarray(-self.slope / 2 / np.maximum(1 + self.bend * (chi2 - self.chi2), 1e-3))


@dataclass(frozen=True, eq=False)
class Expansion:
    """A polynomial surrogate for a likelihood: ln L = `of_chi2`(|residual|²) + correction.

    The whitened `residual`, the `correction` and the derived parameters, `extras`, are polynomials
    in `offsets`(θ) @ `axes`. Each array has a row of coefficients for each term. A DALI expansion
    has every term up to `degree`, and no correction, so it is a falling function of a sum of
    squares. A fitted one has the linear terms and some others, which `factors` lists.
    """

    centre: Array
    axes: Array
    degree: int
    residual: Array
    of_chi2: LikelihoodOfChi2
    correction: Array
    extras: Array
    logarithmic: Mask
    factors: Indices | None = None

    @cached_property
    def _terms(self) -> Terms:
        count, factors = len(self.centre), self.factors
        return Terms(Monomials(count, self.degree).factors if factors is None else factors, count)

    def _variables(self, points: Array) -> Array:
        return np.asarray(self.axes.T @ offsets(points, self.centre, self.logarithmic).T)

    def terms(self, points: Array) -> Array:
        """The value of each term, of shape (n, terms), at points of shape (n, parameters)."""
        return self._terms(self._variables(points)).T

    def __call__(self, points: Array) -> Array:
        """ln L, of shape (n,), at points of shape (n, parameters)."""
        terms = self.terms(points)
        residual = terms @ self.residual
        return np.asarray(self.of_chi2(np.vecdot(residual, residual)) + terms @ self.correction)

    def gradient(self, points: Array) -> Array:
        """The gradient of ln L, of shape (n, parameters), at points of that shape."""
        x, coefficients = self._variables(points), self._coefficients
        terms = self._terms(x)
        pulls = coefficients.T @ terms
        pulls[:-1] *= 2 * self.of_chi2.derivative(np.einsum("ij,ij->j", pulls[:-1], pulls[:-1]))
        pulls[-1] = 1
        terms *= coefficients @ pulls
        gradient = self._terms.gradient(x, terms).T @ self.axes.T
        if self.logarithmic.any():
            gradient *= np.divide(
                self.centre, points, np.ones(points.shape), where=self.logarithmic
            )
        return np.asarray(gradient)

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
        jacobian = self.axes @ self.residual[1 : len(self.centre) + 1]
        weight = -2 * self.of_chi2.derivative(self.residual[0] @ self.residual[0])
        return np.asarray(weight * jacobian @ jacobian.T)

    @cached_property
    def _coefficients(self) -> Array:
        return np.column_stack([self.residual, self.correction])


def offsets(points: Array, centre: Array, logarithmic: Mask) -> Array:
    """θ − centre, or for `logarithmic` parameters centre × ln(θ / centre)."""
    shifts = points - centre
    if logarithmic.any():
        ratios = np.divide(points, centre, np.ones(points.shape), where=logarithmic)
        np.copyto(shifts, centre * np.log(ratios), where=logarithmic)
    return np.asarray(shifts)


def moving_directions(deviations: Array) -> Array:
    """The directions in which a residual varies. Its covariance is `deviations`ᵀ `deviations`."""
    variances, directions = np.linalg.eigh(deviations.T @ deviations)
    return np.asarray(directions.T[::-1][: max(int(np.sum(variances > NEGLIGIBLE_VARIANCE)), 1)])
