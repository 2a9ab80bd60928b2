"""A likelihood whose residual is a polynomial in the parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.polynomial import Monomials

NEGLIGIBLE_VARIANCE = 3e-3  # of a direction of the residual, in χ²


class Link(NamedTuple):
    """ln L = `peak` − `slope` ln(1 + `bend` x) / (2 `bend`), at x = χ² − `chi2`.

    With no bend that is a Gaussian; with one, the Student form of an estimated covariance.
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
        """Of ln L in χ²."""
        return np.asarray(-self.slope / 2 / np.maximum(1 + self.bend * (chi2 - self.chi2), 1e-3))


@dataclass(frozen=True, eq=False)
class Expansion:
    """ln L = link(|residual|²) + correction, each a polynomial in `offsets`(θ) @ `axes`.

    The arrays have a row for each of `Monomials`' terms. A DALI expansion has no correction, so it
    is a falling function of a sum of squares at any degree. `extras` are derived parameters.
    """

    centre: Array
    axes: Array
    degree: int
    residual: Array
    link: Link
    correction: Array
    extras: Array
    logarithmic: Mask

    @cached_property
    def monomials(self) -> Monomials:
        """Its terms."""
        return Monomials(len(self.centre), self.degree)

    def terms(self, points: Array) -> Array:
        """Their values at points[n, parameter]."""
        return self.monomials(offsets(points, self.centre, self.logarithmic) @ self.axes)

    def __call__(self, points: Array) -> Array:
        """ln L at each."""
        terms = self.terms(points)
        residual = terms @ self.residual
        return np.asarray(self.link(np.vecdot(residual, residual)) + terms @ self.correction)

    def gradient(self, points: Array) -> Array:
        """Of ln L, at each."""
        terms = self.terms(points)
        residual = terms @ self.residual
        pulls = residual * (2 * self.link.derivative(np.vecdot(residual, residual)))[:, None]
        slopes = (terms[:, : len(self._slopes)] @ self._slopes).reshape(*points.shape, -1)
        stretch = np.divide(self.centre, points, out=np.ones(points.shape), where=self.logarithmic)
        return np.asarray((np.vecdot(slopes[..., :-1], pulls[:, None]) + slopes[..., -1]) * stretch)

    def for_steering(self, points: Array) -> "Expansion":
        """A quicker one: linear along directions of the residual that `points` hardly move."""
        residuals = self.terms(points) @ self.residual
        mean = residuals.mean(axis=0)
        kept = moving_directions((residuals - mean) / np.sqrt(len(points)))
        rest = mean - mean @ kept.T @ kept
        linear = 2 * self.link.derivative(mean @ mean) * self.residual @ rest
        link = self.link._replace(chi2=self.link.chi2 - float(rest @ rest))
        return replace(
            self, residual=self.residual @ kept.T, link=link, correction=self.correction + linear
        )

    def fisher(self) -> Array:
        """The Fisher matrix at the centre, without priors."""
        slopes = self._slopes[0].reshape(len(self.centre), -1)[:, :-1]
        weight = -2 * self.link.derivative(self.residual[0] @ self.residual[0])
        return np.asarray(weight * slopes @ slopes.T)

    @cached_property
    def _slopes(self) -> Array:
        """The derivatives in the offsets of the residual and then the correction, by lower term."""
        slopes = self.axes @ self.monomials.slopes(
            np.column_stack([self.residual, self.correction])
        )
        return slopes.reshape(len(slopes), -1)


def offsets(points: Array, centre: Array, logarithmic: Mask) -> Array:
    """θ − centre, or for `logarithmic` parameters centre × ln(θ / centre)."""
    found = points - centre
    if logarithmic.any():
        scale = centre[logarithmic]
        found[..., logarithmic] = scale * np.log(points[..., logarithmic] / scale)
    return np.asarray(found)


def moving_directions(deviations: Array) -> Array:
    """The principal axes that matter, of rows whose squares sum to the residual's covariance."""
    _, spread, directions = np.linalg.svd(deviations, full_matrices=False)
    return np.asarray(directions[: max(int(np.sum(spread**2 > NEGLIGIBLE_VARIANCE)), 1)])
