"""Finding the best fit, and the point near it to expand around."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.inference.problem import Outcome, Problem, Whitener, first_look
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.derivatives import secants
from shearlike.numerics.least_squares import gauss_newton

NEGLIGIBLE_GAIN = 0.01  # in ln P
SECANT = 2e-4  # the finite-difference step, as a share of each range
ANCHOR = 12.0  # the inverse variance of a flat prior, in units of its range
LOOSE_ANCHOR = 0.1
POLISH_STEP, MOST_POLISHING = 1e-6, 150  # in marginal widths; gradients
LAST_GAIN, MOST_RESTARTS = 0.002, 8


class Centre(NamedTuple):
    """The point, its outcome, and each parameter's marginal width there by the Fisher matrix."""

    point: Array
    outcome: Outcome
    widths: Array


def find_centre(
    problem: Problem, first: Outcome, *, varies: bool, stay: bool, anchor: float = ANCHOR
) -> Centre:
    """Climb from the start toward the posterior's peak, unless told to `stay` there.

    `first` and `varies` are what `first_look` returns. A Gaussian ties the point to the start, and
    the default `anchor` makes that as wide as the prior. Otherwise parameters that the data hardly
    constrain would run to their limits, which is the worst place to expand around.
    """
    prior, start = problem.prior, problem.start
    best_cost, best_point, best_outcome = np.inf, start, first

    # The fit's variables are offsets from the start, in units of each parameter's range.
    def cost(offsets: Array, _: Indices) -> Array:
        nonlocal best_cost, best_point, best_outcome
        points = (start + offsets * prior.widths).clip(*prior.limits.T)
        outcome = problem(points, matrices=True)[0] if offsets.any() else first
        value = anchor * np.sum(offsets**2) / 2 - outcome.log_likelihood - prior(points)[0]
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
        stiffness = anchor + prior_curvature[0].clip(0) * prior.widths**2
        gradient = whitener([best_outcome]) @ jacobian.T + prior_gradient * prior.widths
        return gradient + anchor * offsets, (jacobian @ jacobian.T + np.diag(stiffness))[None]

    _, (hessian,) = gauss_newton(
        cost,
        derivatives,
        np.zeros((1, len(start))),
        tolerance=np.inf if stay else NEGLIGIBLE_GAIN,
        limits=((prior.limits.T - start) / prior.widths).T,
    )
    return Centre(best_point, best_outcome, np.sqrt(np.diag(np.linalg.inv(hessian))) * prior.widths)


def find_peak(problem: Problem) -> Array:
    """The highest point of the posterior that can be reached from the start.

    A search can stall along a curved ridge, so it starts afresh until that gains nothing.
    """
    point, height = problem.start, -np.inf
    for _ in range(MOST_RESTARTS):
        before, (point, height) = height, _climbed(replace(problem, start=point))
        if height < before + LAST_GAIN:
            break
    return point


def _climbed(problem: Problem) -> tuple[Array, float]:
    """A higher point, and its ln P.

    Gauss–Newton steps bring it close to the peak. A quasi-Newton search on the exact posterior then
    removes their tie to the start, and their assumption of a Gaussian density.
    """
    from scipy.optimize import minimize  # slow to load

    prior, point = problem.prior, problem.start
    widths: Array = prior.widths / 10
    if problem(point[None])[0].theory is not None:
        first, varies = first_look(problem)
        point, outcome, widths = find_centre(problem, first, varies=varies, stay=False)
        loosely = replace(problem, start=point)
        point = find_centre(loosely, outcome, varies=varies, stay=False, anchor=LOOSE_ANCHOR).point

    def costs(steps: Array) -> Array:
        points = (point + steps * widths).clip(*prior.limits.T)
        return np.asarray(-prior(points) - problem.log_likelihoods(points))

    bounds, at_start = (prior.limits - point[:, None]) / widths[:, None], costs(0 * point[None])[0]
    if not np.isfinite(at_start):
        raise InputError("the model fails at the start point. Start elsewhere.")

    def cost_and_gradient(step: Array) -> tuple[float, Array]:
        moves = np.where(step + POLISH_STEP > bounds[:, 1], -POLISH_STEP, POLISH_STEP)
        values = costs(step + np.vstack([0 * moves, np.diag(moves)])) - at_start
        if not np.isfinite(values).all():
            return 1e3, 0 * step
        return float(values[0]), (values[1:] - values[0]) / moves

    settings = {"ftol": 1e-7, "gtol": 1e-3, "maxfun": MOST_POLISHING, "maxcor": 100}
    fit = minimize(cost_and_gradient, 0 * point, jac=True, bounds=bounds, options=settings)
    peak = (point + fit.x * (fit.fun < 0) * widths).clip(*prior.limits.T)
    return np.asarray(peak), float(-at_start - min(fit.fun, 0))
