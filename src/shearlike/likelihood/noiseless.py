"""Telling a noiseless data vector from a noisy one."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from shearlike.likelihood.corrections import expected_chi2
from shearlike.likelihood.model import Likelihood
from shearlike.numerics.arrays import Array

FALSE_ALARM = 1e-6
IMMATERIAL_WIDENING = 0.01  # of the posterior's variance
MAX_STEPS = 25


def is_noiseless(
    residual: Callable[[Array], Array | None], start: Array, likelihood: Likelihood
) -> bool:
    """Whether the model fits the data better than it could fit any noise.

    `residual` gives the whitened residual, or None where the model fails, for parameters that
    are scaled to lie between 0 and 1. No fit is made if `start` settles the question.
    """
    n, freedom = likelihood.realizations, max(likelihood.points - likelihood.parameters, 0)
    first = residual(start)
    if n is None or freedom == 0 or first is None:
        return False
    # Against an estimated covariance, noise gives a larger best-fit χ² still.
    threshold = chdtri(freedom, 1 - FALSE_ALARM)
    if first @ first < threshold:
        return True
    if len(start) == 0 or expected_chi2(n, freedom) < IMMATERIAL_WIDENING * n:
        return False

    from scipy import optimize  # slow to load

    def misfit(point: Array) -> Array:
        value = residual(point - 1)
        return 10 * first if value is None else value

    # Shifted by one, because SciPy's finite-difference step is relative to the parameter.
    fit = optimize.least_squares(
        misfit, start + 1, bounds=(1, 2), diff_step=1e-4, ftol=1e-3, max_nfev=MAX_STEPS
    )
    return bool(np.sum(fit.fun**2) < threshold)
