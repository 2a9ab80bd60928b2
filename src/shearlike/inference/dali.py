"""DALI (Sellentin, Quartin and Amendola, arXiv:1401.6892; Sellentin, arXiv:1506.04866).

The mean, and any covariance that depends on the parameters, are expanded, and the likelihood is
the squared length of the residual that results. Order 1 is the Fisher matrix, 2 the doublet and
3 the triplet.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from shearlike.errors import InputError
from shearlike.inference.best_fit import Centre, find_centre
from shearlike.inference.expansion import Expansion, LikelihoodOfChi2
from shearlike.inference.problem import Problem, Whitener, first_look
from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import taylor
from shearlike.numerics.polynomial import term_count

ORDERS = {"fisher": 1, "doublet": 2, "triplet": 3}
MOST_TERMS, MOST_NUMBERS = 20_000, 200_000_000
UNSTEADY = 0.1  # the share by which a derivative may depend on its step
SCALE = 10.0  # steps are shares of this many marginal widths, or of the prior if that is less
PEAK_OFFSET = 0.1  # standard deviations: a likelihood that peaks this near a point peaks at it
LIGHT = 1e-6  # the weight of a derived parameter in the choice of steps


class NoExpansionError(InputError):
    """The model does not exist on every side of the expansion point."""


class Dali(NamedTuple):
    """An expansion, and what is needed to compare exact evaluations with it.

    `whitener` turns those into residuals. `errors` says, for each parameter, by what share its
    derivatives depend on their step.
    """

    expansion: Expansion
    whitener: Whitener
    errors: Array


def expand(problem: Problem, order: int = 2, *, forecast: bool = False) -> Dali:
    """Expand a likelihood around its best fit, to first (Fisher), second or third order.

    A `forecast` is expanded around the start point, and takes the theory there as its data.
    """
    first, varies = first_look(problem)
    centre = find_centre(problem, first, varies=varies, stay=forecast)
    dali = expand_around(problem, centre, order, varies=varies, forecast=forecast)
    if first.data is None and not forecast:
        _check_fits_perfectly(problem, dali.expansion)
    return dali


def _check_fits_perfectly(problem: Problem, expansion: Expansion) -> None:
    """Without data, the theory at the centre stood in for them. So ln L must peak there."""
    prior = problem.prior
    curvature = expansion.fisher() * np.outer(prior.widths, prior.widths)
    stiffness, axes = np.linalg.eigh(curvature)
    steps = (axes * PEAK_OFFSET / np.sqrt(stiffness.clip(1))).T * prior.widths
    points = (expansion.centre + np.vstack([steps, -steps])).clip(*prior.limits.T)
    if problem.log_likelihoods(points).max() > expansion.of_chi2.peak + PEAK_OFFSET**2 / 2:
        raise InputError(
            "the likelihood does not peak at the start point, and its peak cannot be found without "
            "its data. Have each likelihood write NAME_data to data_vector, set forecast = T to "
            "take the theory at the start as the data, or use sampler = hmc."
        )


def expand_around(
    problem: Problem, centre: Centre, order: int, *, varies: bool, forecast: bool = False
) -> Dali:
    """`expand`, at a point that is already chosen. The covariance `varies` or does not."""
    whitener = Whitener(centre.outcome, varies=varies, forecast=forecast)
    count = len(centre.point)
    if (terms := term_count(count, order)) > MOST_TERMS or terms * whitener.size > MOST_NUMBERS:
        raise InputError(
            f"order {order} in {count} parameters has {terms} terms of {whitener.size} numbers, "
            f"beyond the limits of {MOST_TERMS} terms and {MOST_NUMBERS:.0e} numbers. Lower "
            "the order."
        )
    units = np.nan_to_num(np.abs(centre.outcome.extras), posinf=0) / LIGHT
    units[units == 0] = 1 / LIGHT
    seen = []
    failed: list[bool] = []  # at the latest points

    def vectors(points: Array) -> Array:
        failed.clear()
        outcomes = problem(points, matrices=varies)
        residuals, extras = whitener(outcomes), np.zeros((len(points), len(units)))
        failed.extend(outcome.theory is None for outcome in outcomes)
        for row, outcome in enumerate(outcomes):
            if outcome.theory is not None:
                extras[row] = np.where(np.isfinite(outcome.extras), outcome.extras, 0) / units
                seen.append((residuals[row] @ residuals[row], outcome.log_likelihood))
        return np.hstack([residuals, extras])

    try:
        series = taylor(vectors, centre.point, problem.prior.limits, order, SCALE * centre.widths)
    except InputError as error:
        raise (NoExpansionError(*error.args) if any(failed) else error) from None
    residual, extras = np.split(series.coefficients, [whitener.size], axis=1)
    # Only the span of the terms matters, which is often far smaller than the data vector.
    basis = np.linalg.qr(residual.T)[0]
    of_chi2 = (
        LikelihoodOfChi2(0.0, 0.0) if forecast else _fitted_function_of_chi2(*np.transpose(seen))
    )
    extras = extras * np.where(np.isfinite(centre.outcome.extras), units, np.nan)
    correction, logarithmic = np.zeros(terms), np.zeros(count, dtype=bool)
    expansion = Expansion(
        centre.point,
        np.eye(count),
        order,
        residual @ basis,
        of_chi2,
        correction,
        extras,
        logarithmic,
    )
    return Dali(expansion, whitener, series.errors)


def _fitted_function_of_chi2(chi2: Array, log_likelihoods: Array) -> LikelihoodOfChi2:
    """ln L as a function of χ²: the Student form if it fits these values, or else a Gaussian.

    The first value of each array is that at the expansion's centre.
    """
    plain = LikelihoodOfChi2(float(log_likelihoods[0]), float(chi2[0]))
    drops = log_likelihoods - plain.peak

    def fitted(log_bend: float) -> tuple[float, LikelihoodOfChi2]:
        of_chi2 = plain._replace(bend=float(np.exp(log_bend)))
        shape = of_chi2(chi2) - plain.peak
        slope = shape @ drops / (shape @ shape)
        return float(np.sum((slope * shape - drops) ** 2) / (drops @ drops)), of_chi2._replace(
            slope=float(slope)
        )

    if (
        np.allclose(plain(chi2), log_likelihoods, rtol=1e-10, atol=1e-8)
        or np.ptp(chi2) == 0
        or not drops.any()
    ):
        return plain
    bounds = (-25, -np.log(plain.chi2 + 1))
    best = minimize_scalar(lambda x: fitted(x)[0], bounds=bounds, options={"xatol": 1e-8})
    misfit, of_chi2 = fitted(best.x)
    return of_chi2 if misfit < 1e-10 and of_chi2.slope > 0 else plain
