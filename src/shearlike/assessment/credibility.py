"""Where the truth falls in the posteriors of a model that is linear in its parameters."""

import numpy as np

from shearlike.likelihood.density import squared_length
from shearlike.likelihood.model import Likelihood
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import orthonormal
from shearlike.numerics.regions import LEVELS

DRAWS, TRIALS_AT_ONCE = 300, 16
PROPOSAL_WIDTH = 1.15


def credibility(likelihood: Likelihood, jacobian: Array, errors: Array) -> Array:
    """For each trial, the probability within the smallest credible region that holds the truth.

    Each row of `errors` is a trial's data minus the true theory, and the priors are flat and wide.
    The results are uniform from 0 to 1 if the likelihood is calibrated.
    """
    residuals = errors @ likelihood.whitening.T
    directions = orthonormal(jacobian @ likelihood.whitening.T)
    fits = residuals @ directions.T
    if likelihood.is_gaussian:
        chi2, drop = squared_length(residuals), squared_length(fits)
        return likelihood.correction.credibility(chi2, drop, len(directions))

    # Importance sampling around each least-squares fit.
    random, masses = np.random.default_rng(0), []
    width = PROPOSAL_WIDTH / np.sqrt(likelihood.correction.precision_factor)
    for start in range(0, len(errors), TRIALS_AT_ONCE):
        truth, best = (rows[start : start + TRIALS_AT_ONCE, None] for rows in (residuals, fits))
        draws = random.standard_normal((len(truth), DRAWS, len(directions)))
        logs = likelihood.log_likelihood_of_residuals(truth - (best + width * draws) @ directions)
        higher = logs > likelihood.log_likelihood_of_residuals(truth)
        logs += squared_length(draws) / 2
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        masses.append(np.average(higher, axis=1, weights=weights))
    return np.concatenate(masses)


def coverage(masses: Array) -> list[float]:
    """How often the regions at `LEVELS` hold the truth."""
    return [float(np.mean(masses < level)) for level in LEVELS]


def posterior_precision(
    likelihood: Likelihood, jacobian: Array, prior_widths: Array | None = None
) -> Array:
    """The Fisher matrix, plus that of Gaussian priors with these widths if there are any."""
    white = jacobian @ likelihood.whitening.T
    fisher = white @ white.T * likelihood.correction.precision_factor
    if prior_widths is not None:
        fisher += np.diag(prior_widths**-2.0)
    return np.asarray(fisher)


def log_volume(likelihood: Likelihood, jacobian: Array, prior_widths: Array | None = None) -> float:
    """ln √det of the posterior's covariance, with Gaussian priors of these widths or none."""
    return float(-np.linalg.slogdet(posterior_precision(likelihood, jacobian, prior_widths))[1] / 2)
