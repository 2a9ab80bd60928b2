"""The evidence, by bridge sampling (Meng and Wong 1996) between a posterior and Gaussians.

Let r be the posterior's unnormalised density over that of the Gaussians. For any constant c,

    Z = c × mean of r / (r + c) over the Gaussians / mean of c / (r + c) over the posterior.

Both terms lie between 0 and 1, so neither mean is at the mercy of a rare point.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from shearlike.inference.gaussians import Gaussians
from shearlike.inference.prior import Prior
from shearlike.numerics.arrays import Array


class Evidence(NamedTuple):
    """ln Z, where Z is the integral of the likelihood times the prior, and its standard error."""

    log_z: float
    log_z_error: float


class Bridge:
    """Between equally weighted `samples` of a posterior, and Gaussians in the prior's u.

    The Gaussians should have been fitted to other samples than these. `sampled` holds each
    sample's ln r, and a `level` is ln c.
    """

    def __init__(
        self, prior: Prior, gaussians: Gaussians, samples: Array, log_posteriors: Array
    ) -> None:
        self._prior, self._gaussians = prior, gaussians
        self.sampled = self.log_ratios(prior.unbounded(samples), log_posteriors)

    def log_ratios(self, u: Array, log_posteriors: Array) -> Array:
        """ln r at these points, given ln(likelihood × prior) there."""
        log_densities = log_posteriors + self._prior.log_jacobian(u)
        return np.asarray(log_densities - self._gaussians.log_density(u))

    def best_level(self, drawn: Array, draws_per_sample: float = 1.0) -> float:
        """The level that gives about the least error, from ln r at draws of the Gaussians."""

        def imbalance(level: float) -> float:
            over_posterior = expit(level - self.sampled).mean()
            return float(draws_per_sample * expit(drawn - level).mean() - over_posterior)

        low, high = float(self.sampled.min()) - 10, float(self.sampled.max()) + 10
        if imbalance(low) > 0 > imbalance(high):
            return float(brentq(imbalance, low, high))
        return float(self.sampled.mean())

    def evidence(
        self, level: float, mean: float, variance: float, effective_samples: float
    ) -> Evidence:
        """From the `mean` of r / (r + c) over the Gaussians, and the `variance` of that mean."""
        terms = expit(level - self.sampled)
        squared_error = variance / mean**2 + terms.var() / effective_samples / terms.mean() ** 2
        return Evidence(float(level + np.log(mean / terms.mean())), float(np.sqrt(squared_error)))
