"""One number for each parameter (Heavens, Jimenez and Lahav, astro-ph/9911102)."""

from dataclasses import dataclass

import numpy as np

from shearlike.errors import InputError
from shearlike.likelihood.leave_one_out import leave_one_out
from shearlike.likelihood.noise import Noise
from shearlike.likelihood.summary import Summary
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import eigen, inverse_cholesky, orthonormal

SHRINKAGES = np.append(np.geomspace(1e-6, 100, 17), 1e6)  # the target's weight over the mocks'


@dataclass(frozen=True, eq=False)
class Moped:
    """The weights are C⁻¹ times the model's derivatives.

    An estimated C is first shrunk toward `target`, an analytic covariance, or else toward its own
    diagonal, as far as gives held-out mocks the tightest fits. Poor weights lose information but
    bias nothing, since the scatter of the numbers is then measured on those mocks.
    """

    target: Array | None = None

    def summary(self, noise: Noise, slopes: Array | None, *, calibrated: bool) -> Summary:
        if slopes is None or not np.any(slopes):
            raise InputError(
                "compression = moped needs the model's derivatives. Vary a parameter that moves "
                "the theory; from Python, pass slopes."
            )
        key = (self, slopes.tobytes())
        if key not in noise.memo:
            noise.memo[key] = self._summary(noise, slopes)
        summary: Summary = noise.memo[key]
        return summary

    def _summary(self, noise: Noise, slopes: Array) -> Summary:
        name = f"MOPED numbers of {len(noise.covariance)} points"
        if noise.residuals is None:
            whitening = inverse_cholesky(noise.covariance)
            weights = orthonormal(slopes @ whitening.T) @ whitening
            return Summary(weights, np.eye(len(weights)), name)

        variances, axes = self._against_target(noise, slopes)
        residuals, moved = noise.residuals @ axes.T, orthonormal(slopes @ axes.T)
        if len(residuals) <= len(moved) + 4:
            raise InputError(
                f"N = {len(residuals)} realisations are too few for {len(moved)} MOPED numbers. "
                "Add mocks, or vary fewer parameters."
            )
        trials = []
        for shrinkage in SHRINKAGES:
            sigma = np.sqrt(variances + shrinkage)
            errors = leave_one_out(residuals / sigma, moved / sigma).errors
            weights = np.linalg.solve(moved / sigma**2 @ moved.T, moved / sigma**2) @ axes
            scatter = errors.T @ errors / len(errors) + noise.extra_through(weights)
            trials.append((np.linalg.slogdet(scatter)[1], shrinkage, weights, scatter))
        _, shrinkage, weights, scatter = min(trials, key=lambda trial: trial[0])
        toward = "its diagonal" if self.target is None else "an analytic one"
        name += f" (covariance shrunk {shrinkage / (1 + shrinkage):.0%} toward {toward})"
        return Summary(weights, scatter, name, len(weights))

    def _against_target(self, noise: Noise, slopes: Array) -> tuple[Array, Array]:
        """Axes along which the target has unit variance, and the mocks' variance along each."""
        variances = np.diag(noise.covariance)
        if self.target is None:
            whitening = np.diag(variances**-0.5)
        else:
            whitening = inverse_cholesky(self.target * np.median(variances / np.diag(self.target)))
        if noise.is_thin:
            # Nothing outside the span of the mocks and the slopes can get a weight.
            spanning = np.vstack([np.asarray(noise.residuals), slopes]) @ whitening.T
            whitening = np.linalg.qr(spanning.T)[0].T @ whitening
        values, vectors = eigen(whitening @ noise.covariance @ whitening.T)
        return values.clip(0), vectors @ whitening
