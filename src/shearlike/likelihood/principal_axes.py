"""The eigenvectors of an estimated covariance, and how fresh data scatter along them.

Mocks spread too far along the leading components that they chose themselves. Each is therefore
judged by the components of all the others. Leaving out a mock y changes the covariance by
−s y yᵀ, and so its resolvent R(z) = (C − z)⁻¹ acts on y as R y / (1 − s yᵀ R y): no mock needs
a decomposition of its own.
"""

import numpy as np

from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import (
    eigen,
    matrix_power,
    orthonormaliser,
    with_fixed_signs,
)

FEWEST_TO_HOLD_OUT = 20
NO_VARIANCE = 1e-13  # of the largest
CONTOUR_STEP = 0.7  # in ln Im z


class PrincipalAxes:
    """A covariance's principal components, from the largest variance down.

    `variances` has shape (p,), and its first `rank` entries are not zero. Each row of `projection`
    gives one component of a data vector; for few mocks there are fewer than p rows.
    """

    def __init__(self, covariance: Covariance, *, standardise: bool) -> None:
        self.standardised, self._residuals = standardise, covariance.residuals
        self.scale = np.sqrt(covariance.variances) if standardise else np.ones(covariance.points)
        if covariance.is_thin:
            residuals = np.asarray(covariance.residuals) / self.scale
            _, singular, vectors = np.linalg.svd(residuals, full_matrices=False)
            self.variances = np.pad(
                singular**2 / (len(residuals) - 1), (0, covariance.points - len(singular))
            )
        else:
            self.variances, vectors = eigen(covariance.matrix, self.scale)
        if self.variances[-1] < -1e-10 * self.variances[0]:
            raise InputError(
                "the covariance has a negative eigenvalue. Check its order of points, or cut the "
                "scales on which it is not reliable."
            )
        self.projection = with_fixed_signs(vectors) / self.scale
        del vectors  # as large as the covariance
        self.rank = int(np.sum(self.variances > NO_VARIANCE * self.variances[0]))
        self._extra = (
            None if covariance.extra is None else covariance.projected_extra(self.projection)
        )
        self._mocks = 0 if self._residuals is None else len(self._residuals)
        self._share = self._mocks / (self._mocks - 1) ** 2

    def can_hold_out(self, count: int) -> bool:
        """Whether there are enough mocks for a leave-one-out test of this many components."""
        return self._mocks >= FEWEST_TO_HOLD_OUT and count <= min(self.rank, self._mocks - 5)

    def held_out_variances(self, count: int) -> Array:
        """The variances that fresh data have along the leading components (Ledoit and Péché)."""
        total = self.variances[: self.rank]
        added = np.zeros(self.rank) if self._extra is None else np.diag(self._extra)[: self.rank]
        estimated = (total - added).clip(0)
        z = total[:count] * (1 + 1j / np.sqrt(self._mocks))
        response = 1 - self._share * np.array([np.sum(estimated / (total - one)) for one in z])
        return np.asarray(estimated[:count] / np.abs(response) ** 2 + added[:count])

    def calibrated(self, count: int, jacobian: Array) -> tuple[Array, int]:
        """The whitening for fresh data, and in how many directions its covariance was measured.

        Fresh data are also correlated between components. That is far too much to measure in
        full, but it only matters where the parameters move the model.
        """
        sigma = np.sqrt(self.held_out_variances(count))
        whitening = self.projection[:count] / sigma[:, None]
        mixing = orthonormaliser(jacobian @ whitening.T)
        if not (spanned := len(mixing)):
            return whitening, 0
        derivatives = mixing @ jacobian @ self.projection[: self.rank].T
        if spanned == count:  # then any basis will do, and this one is well conditioned
            derivatives = np.eye(count, self.rank) * sigma[:, None]
        errors, directions = (
            self._held_out_errors(derivatives, sigma**-2),
            derivatives[:, :count] / sigma,
        )
        measured = errors.T @ errors * self._share
        if self._extra is not None:
            measured += directions / sigma @ self._extra[:count, :count] @ (directions / sigma).T
        # With hardly more components than directions, leaving out a mock turns those directions,
        # and only the mean variance along them can be trusted.
        trust, identity = 1 - (spanned / count) ** 2, np.eye(spanned)
        measured = trust * measured + (1 - trust) * np.trace(measured) / spanned * identity
        change = directions.T @ (matrix_power(measured, -0.5) - identity) @ directions
        return whitening + change @ whitening, round(spanned * trust**2)

    def _held_out_errors(self, derivatives: Array, weights: Array) -> Array:
        """Each mock's best fit under the others' components, over the error bar they claim."""
        variances = self.variances[: self.rank]
        scores = np.asarray(self._residuals) @ self.projection[: self.rank].T
        nodes, measure = _contour(variances, weights)
        resolvents = 1 / (variances[:, None] - nodes)
        gains = measure / (1 - self._share * _product(scores**2, resolvents))
        overlaps = np.array([_product(scores, row[:, None] * resolvents) for row in derivatives])
        overlaps = overlaps.transpose(1, 0, 2)
        gradients = (overlaps @ gains[..., None]).real
        fishers = derivatives * (resolvents @ measure).real @ derivatives.T
        fishers = fishers + self._share * (overlaps * gains[:, None] @ overlaps.mT).real
        values, vectors = np.linalg.eigh(fishers)
        return np.asarray(vectors @ (vectors.mT @ gradients / values.clip(1e-4)[..., None] ** 0.5))[
            ..., 0
        ]


def _contour(variances: Array, weights: Array) -> tuple[Array, Array]:
    """z and w for which Re Σ w / (λ − z) is `weights` at the leading variances, and 0 below.

    It is Cauchy's integral, up the line through the gap below the last one kept, of a sum of poles
    that is fitted to the weights.
    """
    kept = variances[: len(weights)]
    poles = np.append(0, np.geomspace(kept[-1] / 4, kept[0], round(np.log(kept[0] / kept[-1])) + 2))
    design = 1 / (kept[:, None] + poles) / weights[:, None]
    # The first pole alone is the inverse variance, from which the others depart only as needed.
    plain = np.eye(len(poles))[0]
    normal = design.T @ design + 1e-4 * np.eye(len(poles))
    residues = plain + np.linalg.solve(normal, design.T @ (1 - design[:, 0]))

    # Leaving a mock out lowers each variance, but never past the next: so none crosses this line.
    below = np.append(variances, 0)[len(kept)]
    clearance = 1e-3 * max(kept[-1] - below, 1e-6 * below)
    heights = np.exp(np.arange(np.log(1e-4 * clearance), np.log(1e4 * kept[0]), CONTOUR_STEP))
    nodes = below + clearance + 1j * heights
    return nodes, (1 / (nodes[:, None] + poles)) @ residues * heights * CONTOUR_STEP / np.pi


def _product(real: Array, other: Array) -> Array:
    """A real matrix times a complex one, without making the first complex."""
    return np.asarray(real @ np.ascontiguousarray(other).view(float)).view(complex)
