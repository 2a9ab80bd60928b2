"""Finding the point to expand around."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from shearlike.inference.problem import Frame, Outcome, Problem
from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import secants

MOST_STEPS, MOST_RETRIES = 40, 6
NEGLIGIBLE_GAIN = 0.01  # in ln P
SECANT = 2e-4  # of each range
ANCHOR = 12.0  # the inverse variance of a flat prior, in units of its range


class Centre(NamedTuple):
    """The point, its outcome, and each parameter's marginal width there by the Fisher matrix."""

    point: Array
    outcome: Outcome
    widths: Array


def find_centre(problem: Problem, first: Outcome, *, varies: bool, stay: bool) -> Centre:
    """Climb from the start by damped Gauss–Newton steps within the limits, unless told to `stay`.

    A Gaussian as wide as the prior ties the point to the start. Otherwise parameters that the data
    hardly constrain would run to their limits, the worst place to expand around.
    """
    prior, point, outcome, damping = problem.prior, problem.start, first, 0.0

    def height(at: Array, found: Outcome) -> float:
        tie = ANCHOR * np.sum(((at - problem.start) / prior.widths) ** 2) / 2
        return float(found.log_likelihood + prior(at[None])[0] - tie)

    for _ in range(MOST_STEPS):
        frame = Frame(outcome, varies=varies, forecast=stay)
        slopes = secants(partial(_residuals, problem, frame), point, prior.limits, SECANT)
        first_derivative, second = (own[0] for own in prior.derivatives(point[None]))
        stiffness = ANCHOR + second.clip(0) * prior.widths**2
        hessian = slopes @ slopes.T + np.diag(stiffness)
        gradient = slopes @ frame([outcome])[0] + first_derivative * prior.widths
        gradient += ANCHOR * (point - problem.start) / prior.widths
        bounds = tuple((prior.limits.T - point) / prior.widths)

        gain = 0.0
        for _ in range(0 if stay else MOST_RETRIES):
            root = np.linalg.cholesky(hessian + damping * np.eye(len(point)))
            step = lsq_linear(root.T, -np.linalg.solve(root, gradient), bounds, method="bvls").x
            if -step @ (gradient + hessian @ step / 2) < NEGLIGIBLE_GAIN:
                break
            trial = (point + step * prior.widths).clip(*prior.limits.T)
            found = problem(trial[None], matrices=True)[0]
            if (gain := height(trial, found) - height(point, outcome)) > 0:
                point, outcome, damping = trial, found, damping / 4
                break
            damping = max(8 * damping, step @ hessian @ step / (step @ step))
        if not gain > NEGLIGIBLE_GAIN:
            break
    return Centre(point, outcome, np.sqrt(np.diag(np.linalg.inv(hessian))) * prior.widths)


def _residuals(problem: Problem, frame: Frame, points: Array) -> Array:
    return frame(problem(points, matrices=frame.varies))
