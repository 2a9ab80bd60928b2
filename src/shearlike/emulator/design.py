"""The points at which CAMB is run.

A transfer function costs seconds, but amplitude, tilt and feedback cost little on top of it. So
points come in numbered families that share one. The numbering never ends, and any start of it
fills the domain evenly, so that training can always go further.
"""

import warnings

import numpy as np
from scipy.stats import qmc

from shearlike.emulator.domain import Domain
from shearlike.numerics.arrays import Array
from shearlike.theory.parameter_names import ALTERNATIVES

FAMILY_SIZE = 16
HELD_OUT = 24  # the first families, which are never fitted
EDGE_BIAS = 1.2  # a fit is weakest at the edges. π/2 would be Chebyshev's density, and 0 uniform
DENSITIES = (*ALTERNATIVES["baryon density"], *ALTERNATIVES["matter density"])


def family(domain: Domain, number: int) -> Array:
    """Each member's fractions of the ranges. Held-out families are uniform in the box."""
    fitted = number >= HELD_OUT
    place = number - HELD_OUT * fitted
    size = FAMILY_SIZE if domain.fast else 1
    slow = _sobol(len(domain.slow), place, 1, seed=fitted)
    fast = _sobol(len(domain.fast), place * size, size, seed=2 + fitted)
    # Two Sobol sequences are correlated with each other, but not after a random shift.
    fast = (fast + np.random.default_rng(number).random(len(domain.fast))) % 1
    fractions = np.hstack([slow.repeat(size, axis=0), fast])
    if fitted:
        fractions = (1 + np.sin(EDGE_BIAS * (2 * fractions - 1)) / np.sin(EDGE_BIAS)) / 2
        for column, name in enumerate(domain.slow):
            lower, upper = domain.limits[name]
            if name in DENSITIES and lower > 0:  # spectra vary evenly with their logarithms
                ratio = upper / lower
                fractions[:, column] = (ratio ** fractions[:, column] - 1) / (ratio - 1)
    # They are stored in single precision, and must then still be the points that were run.
    return fractions.astype(np.float32).astype(float)


def _sobol(dimensions: int, first: int, count: int, *, seed: int) -> Array:
    if not dimensions:
        return np.empty((count, 0))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about powers of two
        return np.asarray(qmc.Sobol(dimensions, seed=int(seed)).random(first + count)[first:])
