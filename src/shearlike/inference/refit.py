"""A surrogate fitted to exact evaluations across the posterior, rather than at one point."""

from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from shearlike.inference.agreement import bulk_depth
from shearlike.inference.expansion import Expansion, LikelihoodOfChi2, moving_directions, offsets
from shearlike.inference.prior import Prior
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.numerics.polynomial import Monomials, term_count

HIGHEST_DEGREE, MOST_TERMS = 6, 800
POINTS_PER_TERM = 0.6
RIDGE, REWEIGHTINGS = 1e-9, 4


def affordable_degrees(parameters: int) -> list[int]:
    """The polynomial degrees that are cheap enough to evaluate at every step of a trajectory."""
    degrees = range(1, HIGHEST_DEGREE + 1)
    return [n for n in degrees if n == 1 or term_count(parameters, n) <= MOST_TERMS]


def refit(
    points: Array, residuals: Array, log_likelihoods: Array, prior: Prior, of_chi2: LikelihoodOfChi2
) -> Expansion | None:
    """The surrogate that best predicts every sixth point from the rest; None if they are too few.

    The residual is a polynomial, as in DALI. What is left of ln L, such as the departure of its
    density from a Gaussian, is a second one. Physical models are often near power laws, so the
    parameters that must be positive are also tried as logarithms.
    """
    count, parameters = points.shape
    if count < 6:
        return None
    log_posteriors = log_likelihoods + prior(points)
    # Points far down the slope are only there to stay unlikely, which takes less accuracy.
    weights = 1 / (1 + (log_posteriors.max() - log_posteriors - bulk_depth(parameters)).clip(0) / 2)
    testing, errors = np.arange(count) % 6 == 0, {}
    training = [array[~testing] for array in (points, residuals, log_likelihoods, weights)]
    positive = prior.low > 0
    scales = [np.zeros_like(positive), positive] if positive.any() else [positive]
    for degree, logarithmic in product(affordable_degrees(parameters), scales):
        if POINTS_PER_TERM * term_count(parameters, degree) + 4 < np.sum(weights[~testing] > 0.1):
            trial = _fit(*training, degree=degree, logarithmic=logarithmic, of_chi2=of_chi2)
            misses = np.minimum(
                np.abs(trial(points[testing]) - log_likelihoods[testing]) * weights[testing], 3
            )
            errors[trial] = misses.mean() * 1.1**degree
    if not errors:
        return None
    best = min(errors, key=errors.__getitem__)
    return _fit(
        points,
        residuals,
        log_likelihoods,
        weights,
        degree=best.degree,
        logarithmic=best.logarithmic,
        of_chi2=of_chi2,
    )


def _fit(
    points: Array,
    residuals: Array,
    log_likelihoods: Array,
    weights: Array,
    *,
    degree: int,
    logarithmic: Mask,
    of_chi2: LikelihoodOfChi2,
) -> Expansion:
    centre, mean = (np.average(rows, axis=0, weights=weights**2) for rows in (points, residuals))
    spread = offsets(points, centre, logarithmic)
    axes = np.diag(np.average(spread**2, axis=0, weights=weights**2) ** -0.5)
    monomials = Monomials(len(centre), degree)
    terms = monomials(spread @ axes)
    design = terms * weights[:, None]
    kept = moving_directions((residuals - mean) * (weights / np.linalg.norm(weights))[:, None])
    residual, factor = _sparse_fit(
        design, residuals @ kept.T * weights[:, None], monomials.exponents.sum(axis=1)
    )
    of_chi2 = of_chi2._replace(chi2=of_chi2.chi2 - float(mean @ mean - np.sum((kept @ mean) ** 2)))
    rest = log_likelihoods - of_chi2(np.sum((terms @ residual) ** 2, axis=1))
    correction = cho_solve(factor, design.T @ (rest * weights))
    extras = np.empty((len(residual), 0))
    return Expansion(centre, axes, degree, residual, of_chi2, correction, extras, logarithmic)


def _sparse_fit(design: Array, targets: Array, degrees: Indices) -> tuple[Array, Any]:
    """Coefficients, and the factor of their normal equations.

    Most parameters act almost linearly, so most terms are idle. Each term gets a Gaussian prior as
    wide as the last fit found it (MacKay's relevance), which takes far fewer points to settle.
    """
    normal, projected = design.T @ design, design.T @ targets
    floor, penalties = RIDGE * np.diag(normal), 1e-3 * 10.0**degrees * (degrees > 1)
    for _ in range(REWEIGHTINGS):
        factor = cho_factor(normal + np.diag(floor + penalties))
        coefficients = cho_solve(factor, projected)
        measured = (1 - (floor + penalties) * np.diag(lapack.dpotri(*factor)[0])).clip(1e-6)
        noise = np.sum((targets - design @ coefficients) ** 2) / max(
            len(design) - measured.sum(), 1
        )
        penalties = (degrees > 1) * measured * noise / (np.sum(coefficients**2, axis=1) + 1e-30)
    return coefficients, factor
