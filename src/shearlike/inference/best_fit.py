"""Finding the point to expand around."""

from typing import NamedTuple

import numpy as np

from shearlike.inference.problem import Outcome, Problem, Whitener
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.derivatives import secants
from shearlike.numerics.least_squares import gauss_newton

NEGLIGIBLE_GAIN = 0.01  # in ln P
SECANT = 2e-4  # the finite-difference step, as a share of each range
ANCHOR = 12.0  # the inverse variance of a flat prior, in units of its range


class Centre(NamedTuple):
    """The point, its outcome, and each parameter's marginal width there by the Fisher matrix."""

    point: Array
    outcome: Outcome
    widths: Array


def find_centre(problem: Problem, first: Outcome, *, varies: bool, stay: bool) -> Centre:
    """Climb from the start toward the posterior's peak, unless told to `stay` there.

    `first` and `varies` are what `first_look` returns. A Gaussian as wide as the prior ties the
    point to the start. Otherwise parameters that the data hardly constrain would run to their
    limits, which is the worst place to expand around.
    """
    prior, start = problem.prior, problem.start
    best_cost, best_point, best_outcome = np.inf, start, first

    # The fit's variables are offsets from the start, in units of each parameter's range.
    def cost(offsets: Array, _: Indices) -> Array:
        nonlocal best_cost, best_point, best_outcome
        points = (start + offsets * prior.widths).clip(*prior.limits.T)
        outcome = problem(points, matrices=True)[0] if offsets.any() else first
        value = ANCHOR * np.sum(offsets**2) / 2 - outcome.log_likelihood - prior(points)[0]
        if value < best_cost:
            best_cost, best_point, best_outcome = value, points[0], outcome
        return np.array([value])

    def derivatives(offsets: Array, _: Indices) -> tuple[Array, Array]:
        whitener = Whitener(best_outcome, varies=varies, forecast=stay)
        jacobian = secants(
            lambda points: whitener(problem(points, matrices=varies)),
            best_point,
            prior.limits,
            SECANT,
        )
        prior_gradient, prior_curvature = prior.derivatives(best_point[None])
        stiffness = ANCHOR + prior_curvature[0].clip(0) * prior.widths**2
        gradient = whitener([best_outcome]) @ jacobian.T + prior_gradient * prior.widths
        return gradient + ANCHOR * offsets, (jacobian @ jacobian.T + np.diag(stiffness))[None]

    _, (hessian,) = gauss_newton(
        cost,
        derivatives,
        np.zeros((1, len(start))),
        tolerance=np.inf if stay else NEGLIGIBLE_GAIN,
        limits=((prior.limits.T - start) / prior.widths).T,
    )
    return Centre(best_point, best_outcome, np.sqrt(np.diag(np.linalg.inv(hessian))) * prior.widths)
