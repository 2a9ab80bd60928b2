"""Compression × density × correction."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from shearlike.errors import InputError
from shearlike.likelihood.compression import Compression, Pca
from shearlike.likelihood.corrections import CorrectionName, Sizes, make_correction, resolve
from shearlike.likelihood.density import Density, Gaussian
from shearlike.likelihood.edgeworth import Edgeworth, sample_cumulants
from shearlike.likelihood.scatter import Scatter
from shearlike.numerics.arrays import Array
from shearlike.vectors.measurement import Measurement

DensityName = Literal["gaussian", "edgeworth"]

FEWEST_FOR_A_SHAPE = 50  # below this, chance alone gives a skewness of 0.35
SINGULAR = 1e-12  # the share of a point's variance that the points before it leave unexplained


class Evaluation(NamedTuple):
    """ln L without constants, χ², the theory after any compression, and the whitened residual."""

    log_likelihood: float
    chi2: float
    theory: Array
    residual: Array


class Likelihood:
    """The likelihood of a measurement, as a function of the theory vector.

    `scatter` says where its covariance comes from. `parameters` is the number being fitted, and
    `noiseless` marks a data vector that is pure theory.
    """

    def __init__(
        self,
        measurement: Measurement,
        *,
        compression: Compression | None = None,
        density: DensityName = "gaussian",
        edgeworth_order: Literal[2, 4] = 2,
        correction: CorrectionName = "auto",
        scatter: Scatter | None = None,
        parameters: int = 0,
        noiseless: bool = False,
    ) -> None:
        scatter = scatter or Scatter()
        covariance, realizations = scatter.covariance(measurement)
        basis = None
        if compression is not None:
            basis = compression.projection(covariance, measurement.layout)
        elif density != "gaussian":
            basis = Pca().projection(covariance, measurement.layout)
        self.standardised = isinstance(compression, Pca) and compression.standardises(
            covariance, measurement.layout
        )
        self.sizes = Sizes(realizations, len(covariance if basis is None else basis), parameters)
        self.correction_name = resolve(correction, self.sizes)
        self.set_fit(parameters=parameters, noiseless=noiseless)

        if basis is None:
            self._whitening = _inverse_cholesky(covariance)
        else:
            self._whitening = _inverse_cholesky(basis @ covariance @ basis.T) @ basis
        # A compressed vector is published in whitened form, so one product does everything.
        self._compressed = compression is not None
        self._covariance = np.eye(self.sizes.points) if self._compressed else covariance
        self.data = self._whitening @ measurement.values if self._compressed else measurement.values

        self.density: Density = Gaussian()
        if density == "edgeworth":
            if measurement.mocks is None or len(measurement.mocks) < FEWEST_FOR_A_SHAPE:
                raise InputError(
                    f"density = edgeworth is learned from mocks. Give a mocks_file with at least "
                    f"{FEWEST_FOR_A_SHAPE}, or use density = gaussian."
                )
            components = measurement.mocks @ self._whitening.T
            measured = sample_cumulants(components, edgeworth_order + 2)
            self.density = Edgeworth(scatter.cumulants(measurement, components, measured))

    def set_fit(self, *, parameters: int, noiseless: bool) -> None:
        """Change what the correction assumes about the fit."""
        self.sizes, self.noiseless = self.sizes._replace(parameters=parameters), noiseless
        self.correction = make_correction(self.correction_name, self.sizes, noiseless=noiseless)

    def __call__(self, theory: Array) -> Evaluation:
        if self._compressed:
            theory = self._whitening @ theory
            residual = self.data - theory
        else:
            residual = self._whitening @ (self.data - theory)
        chi2 = float(residual @ residual)
        if not chi2 < 1e100:
            return Evaluation(-np.inf, np.inf, theory, residual)
        log_likelihood = self.correction.log_likelihood(self.density.deviance(residual))
        return Evaluation(log_likelihood, chi2 * self.correction.chi2_factor, theory, residual)

    @property
    def covariance(self) -> Array:
        """The covariance of `data`, widened so that a Gaussian with it matches the correction."""
        return self._covariance / self.correction.precision_factor

    @property
    def inverse_covariance(self) -> Array:
        """The inverse of `covariance`."""
        return self._precision * self.correction.precision_factor

    def gaussian_noise(self, random: np.random.Generator) -> Array:
        """One draw from a Gaussian with `covariance`."""
        white = random.standard_normal(len(self.data)) / np.sqrt(self.correction.precision_factor)
        return np.asarray(white if self._compressed else white @ self._whitening @ self._covariance)

    @cached_property
    def _precision(self) -> Array:
        return self._covariance if self._compressed else self._whitening.T @ self._whitening


def _inverse_cholesky(covariance: Array) -> Array:
    """W with W C Wᵀ = 1."""
    factor, failed_at = lapack.dpotrf(covariance, lower=True)
    if not failed_at and np.any(lost := np.diag(factor) ** 2 < SINGULAR * np.diag(covariance)):
        failed_at = np.argmax(lost) + 1
    if failed_at:
        raise InputError(
            f"the covariance is not positive definite: entry {failed_at} of {len(covariance)} has "
            "no variance of its own. Check the order of its points, cut redundant ones, or use "
            "compression = pca with fewer components."
        )
    return np.ascontiguousarray(lapack.dtrtri(factor, lower=True)[0])
