"""Damped Gauss–Newton (Levenberg–Marquardt) minimisation of many problems at once.

SciPy's `least_squares` takes one problem at a time, and only a cost that is exactly a sum of
squares. Here there may be 10,000 problems, and the cost may be any −ln P that a sum of squares
approximates.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import lsq_linear

from shearlike.numerics.arrays import Array, Indices

MOST_STEPS, MOST_RETRIES = 40, 6


def gauss_newton(
    cost: Callable[[Array, Indices], Array],
    derivatives: Callable[[Array, Indices], tuple[Array, Array]],
    starts: Array,
    *,
    tolerance: float,
    limits: Array | None = None,
) -> tuple[Array, Array]:
    """Each problem's minimum, of shape (n, k), and its last Hessian, of shape (n, k, k).

    Both functions are given points, in a row each, and the numbers of their problems. `derivatives`
    returns the cost's gradients, and positive-definite approximations to its Hessians. A problem is
    finished when a step would lower its cost by less than `tolerance`. The k parameters should have
    similar scales, and stay within `limits`, of shape (k, 2).
    """
    count, size = starts.shape
    points, active = starts.astype(float), np.arange(count)
    costs, damping = cost(points, active), np.zeros(count)
    gradients, hessians = np.empty((count, size)), np.empty((count, size, size))
    for _ in range(MOST_STEPS):
        gradients[active], hessians[active] = derivatives(points[active], active)
        gains, rows = np.zeros(count), active
        for _ in range(MOST_RETRIES):
            damped = hessians[rows] + damping[rows, None, None] * np.eye(size)
            steps = _steps(points[rows], gradients[rows], damped, limits)
            curvatures = np.einsum("ni,nij,nj->n", steps, hessians[rows], steps)
            promising = -np.vecdot(steps, gradients[rows]) - curvatures / 2 >= tolerance
            rows, steps, curvatures = rows[promising], steps[promising], curvatures[promising]
            if not len(rows):
                break
            trial_costs = cost(points[rows] + steps, rows)
            gains[rows] = costs[rows] - trial_costs
            lower = gains[rows] > 0
            points[rows[lower]] += steps[lower]
            costs[rows[lower]] = trial_costs[lower]
            stiffer = np.maximum(8 * damping[rows], curvatures / np.vecdot(steps, steps))
            damping[rows] = np.where(lower, damping[rows] / 4, stiffer)
            rows = rows[~lower]
        if not len(active := np.flatnonzero(gains > tolerance)):
            break
    return points, hessians


def _steps(points: Array, gradients: Array, hessians: Array, limits: Array | None) -> Array:
    """The steps to the minimum of each quadratic, within the limits."""
    steps = -np.linalg.solve(hessians, gradients[..., None])[..., 0]
    if limits is not None:
        beyond = (points + steps < limits[:, 0]) | (points + steps > limits[:, 1])
        for row in np.flatnonzero(beyond.any(axis=1)):
            root, bounds = np.linalg.cholesky(hessians[row]), tuple(limits.T - points[row])
            target = -np.linalg.solve(root, gradients[row])
            steps[row] = lsq_linear(root.T, target, bounds, method="bvls").x
    return np.asarray(steps)
