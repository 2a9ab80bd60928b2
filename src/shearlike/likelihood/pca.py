"""Principal components (Lin et al. 2019, Eq. 14), and their scatter on held-out mocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import polar

from shearlike.errors import InputError
from shearlike.likelihood.noise import Noise
from shearlike.likelihood.summary import Summary
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import (
    SINGULAR,
    eigen,
    matrix_power,
    orthonormaliser,
    with_fixed_signs,
)
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout

# Raw components ignore whatever has a small variance, however informative it is.
STATISTICS_DIFFER = 2.0  # in their typical standard deviation
POINTS_DIFFER = 1000.0  # in the largest and smallest standard deviation
FOLDS = 10


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Keeps `components` of them, or enough to hold `variance_fraction`, or else all.

    With `standardise` each point is first divided by its standard deviation; by default that is
    done when scales differ.
    """

    components: int | None = None
    variance_fraction: float | None = None
    standardise: bool | None = None

    def standardises(self, covariance: Array, layout: Layout) -> bool:
        """Whether the components are those of the correlation matrix."""
        if self.standardise is not None:
            return self.standardise
        sigma = np.sqrt(np.diag(covariance))
        # ξ+ and ξ− measure one field in one unit.
        family = np.where(layout.rows_of(XI_PLUS) | layout.rows_of(XI_MINUS), "", layout.statistic)
        typical = [np.median(sigma[family == name]) for name in set(family)]
        return bool(
            max(typical) > STATISTICS_DIFFER * min(typical)
            or sigma.max() > POINTS_DIFFER * sigma.min()
        )

    def axes(self, noise: Noise) -> "PrincipalAxes":
        """All the components of this noise."""
        key = (PrincipalAxes, self.standardises(noise.covariance, noise.layout))
        if key not in noise.memo:
            noise.memo[key] = PrincipalAxes(noise, standardise=key[1])
        axes: PrincipalAxes = noise.memo[key]
        return axes

    def summary(self, noise: Noise, slopes: Array | None, *, calibrated: bool) -> Summary:
        axes, points = self.axes(noise), len(noise.covariance)
        count = self.count(axes.variances)
        kept = axes.projection[:count]
        name = f"principal components of {points} {'standardised ' * axes.standardised}points"
        # Keeping every component is no choice at all.
        if calibrated and slopes is not None and count < points and axes.can_hold_out(count):
            whitening, directions = axes.calibrated(count, slopes)
            return Summary(whitening, np.eye(count), name, directions)
        return Summary(kept, kept @ noise.covariance @ kept.T, name)

    def count(self, variances: Array) -> int:
        """How many of these, largest first, are kept."""
        points = len(variances)
        if self.components is not None and self.variance_fraction is not None:
            raise InputError("give components or variance_fraction, but not both.")
        if self.variance_fraction is not None and self.variance_fraction < 1:
            held = np.cumsum(variances) / variances.sum()
            return min(int(np.searchsorted(held, self.variance_fraction)) + 1, points)
        if self.components is not None and not 1 <= self.components <= points:
            raise InputError(
                f"components = {self.components}, but there are {points} points after cuts. "
                f"Ask for 1 to {points}."
            )
        return self.components or points


class Fold(NamedTuple):
    """The components that the other folds choose, in terms of those that all the mocks do."""

    rotation: Array
    scores: Array


class PrincipalAxes:
    """`projection` has a row for each component, and `variances` are theirs in the mocks."""

    def __init__(self, noise: Noise, *, standardise: bool) -> None:
        self.standardised, self._residuals = standardise, noise.residuals
        covariance = noise.covariance
        self.scale = np.sqrt(np.diag(covariance)) if standardise else np.ones(len(covariance))
        self.variances, vectors = eigen(covariance / self.scale / self.scale[:, None])
        if self.variances[-1] < -1e-10 * self.variances[0]:
            raise InputError(
                "the covariance has a negative eigenvalue. Check its order of points, or cut the "
                "scales on which it is not reliable."
            )
        self.projection = with_fixed_signs(vectors) / self.scale
        self.rank = int(np.sum(self.variances > SINGULAR**1.25 * self.variances[0]))
        self._extra = None if noise.extra is None else noise.extra_through(self.projection)

    def can_hold_out(self, count: int) -> bool:
        """Whether the mocks left by a fold are enough to choose this many components."""
        mocks = 0 if self._residuals is None else len(self._residuals)
        return mocks >= 2 * FOLDS and count < min(mocks - mocks // FOLDS - 4, self.rank + 1)

    @cached_property
    def folds(self) -> list[Fold]:
        """Each tenth of the mocks, projected on the components of the other nine."""
        scores = np.asarray(self._residuals) @ self.projection[: self.rank].T
        total, count = scores.T @ scores, len(scores)
        # Dealing them out by their leading score makes the order of the mocks immaterial.
        order, folds = np.argsort(scores[:, 0]), []
        for rows in (order[n::FOLDS] for n in range(FOLDS)):
            held, others = scores[rows], count - len(rows)
            mean = -held.sum(axis=0) / others
            covariance = (total - held.T @ held - others * np.outer(mean, mean)) / (others - 1)
            if self._extra is not None:
                covariance += self._extra[: self.rank, : self.rank]
            rotation = eigen(covariance)[1]
            fresh = (held - mean) @ rotation.T * np.sqrt(others / (others + 1))
            folds.append(Fold(rotation, fresh))
        return folds

    @cached_property
    def held_out_variances(self) -> Array:
        """The variance that fresh data have along each component."""
        variances = np.mean(np.vstack([fold.scores for fold in self.folds]) ** 2, axis=0)
        extra = 0 if self._extra is None else np.diag(self._extra)[: self.rank]
        return np.asarray(variances + extra)

    def calibrated(self, count: int, slopes: Array) -> tuple[Array, int]:
        """The whitening for fresh data, and the number of directions that `slopes` span.

        Fresh data are also correlated between components. That is far too much to measure in
        full, but it only matters where the parameters move the model.
        """
        sigma = np.sqrt(self.held_out_variances[:count])
        whitening = self.projection[:count] / sigma[:, None]
        mixing = orthonormaliser(slopes @ whitening.T)
        if not len(mixing):
            return whitening, 0
        moved, errors = mixing @ slopes @ self.projection[: self.rank].T, []
        for fold in self.folds:
            directions = polar(moved @ fold.rotation[:count].T / sigma)[0]
            errors.append(fold.scores[:, :count] / sigma @ directions.T)
        found, directions = np.vstack(errors), moved[:, :count] / sigma
        scatter = found.T @ found / len(found)
        if self._extra is not None:
            scatter += directions / sigma @ self._extra[:count, :count] @ (directions / sigma).T
        change = matrix_power(scatter, -0.5) - np.eye(len(scatter))
        return whitening + directions.T @ change @ directions @ whitening, len(scatter)
