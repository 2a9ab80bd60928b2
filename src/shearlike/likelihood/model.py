"""Compression × density × correction."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from shearlike.likelihood.compression import Compression, Pca
from shearlike.likelihood.corrections import CorrectionName, Sizes, make_correction, resolve
from shearlike.likelihood.density import Gaussian, squared_length
from shearlike.likelihood.noise import Noise
from shearlike.likelihood.scatter import Scatter
from shearlike.likelihood.shapes import DensityName, learn_density
from shearlike.likelihood.summary import Summary
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import inverse_cholesky
from shearlike.vectors.measurement import Measurement


class Evaluation(NamedTuple):
    """ln L without constants, χ², the theory after any compression, and the whitened residual."""

    log_likelihood: float
    chi2: float
    theory: Array
    residual: Array


class Likelihood:
    """The likelihood of a measurement, as a function of the theory vector.

    `scatter` says where its covariance comes from. `slopes` are the model's derivatives, a row for
    each fitted parameter: MOPED needs them, and so does calibrating principal components. Without
    them, `parameters` is the number being fitted. `noiseless` marks data that are pure theory.
    """

    def __init__(
        self,
        measurement: Measurement,
        *,
        compression: Compression | None = None,
        density: DensityName = "gaussian",
        edgeworth_order: Literal[2, 4] = 2,
        correction: CorrectionName = "auto",
        scatter: Scatter | Noise | None = None,
        slopes: Array | None = None,
        parameters: int | None = None,
        noiseless: bool = False,
    ) -> None:
        noise = scatter if isinstance(scatter, Noise) else (scatter or Scatter()).noise(measurement)
        if parameters is None:
            parameters = 0 if slopes is None else len(slopes)
        # Only a copula takes the points as they are; the other shapes are of their components.
        rotated = compression is None and density not in ("gaussian", "copula")
        chosen, summary = Pca() if rotated else compression, None
        if chosen is not None:
            summary = chosen.summary(noise, slopes, calibrated=correction == "auto")
        self.description = "points" if rotated or summary is None else summary.description
        self._settle_sizes(noise, summary, correction, parameters)
        self.set_fit(parameters=parameters, noiseless=noiseless)

        if summary is None:
            self.whitening = inverse_cholesky(noise.covariance)
        else:
            self.whitening = inverse_cholesky(summary.covariance) @ summary.projection
        # A compressed vector is published in whitened form, so one product does everything.
        self._compressed = compression is not None
        self._covariance = np.eye(self.sizes.points) if self._compressed else noise.covariance
        self.data = self.whitening @ measurement.values if self._compressed else measurement.values

        self.density = learn_density(
            density,
            measurement.mocks,
            self.whitening,
            noise,
            edgeworth_order=edgeworth_order,
            of_points=summary is None,
        )
        self.is_gaussian = isinstance(self.density, Gaussian)
        # Fresh data spread further along the last components than the mocks that chose them did.
        self._shape_scale: Array | float = 1.0
        in_sample = correction == "auto" and self.sizes.held_out is None
        if not self.is_gaussian and in_sample and isinstance(chosen, Pca):
            axes, count = chosen.axes(noise), self.sizes.points
            if axes.can_hold_out(count):
                self._shape_scale = np.sqrt(axes.variances[:count] / axes.held_out_variances(count))

    def _settle_sizes(
        self, noise: Noise, summary: Summary | None, correction: CorrectionName, parameters: int
    ) -> None:
        points = len(noise.covariance if summary is None else summary.covariance)
        held_out = None if summary is None else summary.held_out
        self.sizes = Sizes(noise.realizations, points, parameters, held_out)
        self.correction_name = resolve(correction, self.sizes)

    def set_fit(self, *, parameters: int, noiseless: bool) -> None:
        """Change what the correction assumes about the fit."""
        self.sizes, self.noiseless = self.sizes._replace(parameters=parameters), noiseless
        self.correction = make_correction(self.correction_name, self.sizes, noiseless=noiseless)

    def __call__(self, theory: Array) -> Evaluation:
        if self._compressed:
            theory = self.whitening @ theory
            residual = self.data - theory
        else:
            residual = self.whitening @ (self.data - theory)
        deviance = chi2 = float(residual @ residual)
        if not chi2 < 1e100:
            return Evaluation(-np.inf, np.inf, theory, residual)
        if not self.is_gaussian:
            deviance -= 2 * float(self.log_ratio(residual))
        log_likelihood = float(self.correction.log_likelihood(deviance))
        return Evaluation(log_likelihood, chi2 * self.correction.chi2_factor, theory, residual)

    def log_ratio(self, residuals: Array) -> Array:
        """What the density adds to the Gaussian's ln L, before the correction."""
        return self.density.log_ratio(residuals * self._shape_scale)

    def log_likelihoods(self, residuals: Array) -> Array:
        """ln L for many whitened residuals[..., component] at once."""
        deviances = squared_length(residuals) - 2 * self.log_ratio(residuals)
        return np.asarray(self.correction.log_likelihood(deviances))

    @property
    def covariance(self) -> Array:
        """The covariance of `data`, widened so that a Gaussian with it matches the correction."""
        return self._covariance / self.correction.precision_factor

    @property
    def inverse_covariance(self) -> Array:
        """The inverse of `covariance`."""
        return self._precision * self.correction.precision_factor

    def sample(self, random: np.random.Generator, count: int) -> Array:
        """Draws of data − theory from the density, with `covariance`, in a row each."""
        white = self.density.sample(random, count) / np.sqrt(self.correction.precision_factor)
        return np.asarray(white if self._compressed else white @ self.whitening @ self._covariance)

    @cached_property
    def _precision(self) -> Array:
        return self._covariance if self._compressed else self.whitening.T @ self.whitening
