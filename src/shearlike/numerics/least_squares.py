"""Damped Gauss–Newton (Levenberg–Marquardt) minimisation of many problems at once.

SciPy's `least_squares` takes one problem at a time, and only a cost that is exactly a sum of
squares. Here there may be 10,000 problems, and the cost may be any −ln P that a sum of squares
approximates.
"""

from collections.abc import Callable

import numpy as np

from shearlike.numerics.arrays import Array, Indices

MOST_STEPS, MOST_RETRIES = 40, 6
BOLD_PASSES, MOST_PASSES = 8, 500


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
    """The steps to the minimum of each quadratic, within the limits.

    Each pass holds some parameters at a limit, and solves for the others. It then holds those that
    crossed a limit, and frees those that are pulled inward. Changing all of them at once is quick
    but can go round in circles; changing only the first cannot (Murty's rule).
    """
    if limits is None:
        return np.asarray(-np.linalg.solve(hessians, gradients[..., None])[..., 0])
    low, high = limits[:, 0] - points, limits[:, 1] - points
    # −1 or 1 for a parameter that is held at its lower or upper limit.
    sides = 1 * ((high <= 0) & (gradients < 0)) - 1 * ((low >= 0) & (gradients > 0))
    steps, rows = np.empty_like(points), np.arange(len(points))
    for done in range(MOST_PASSES):
        side, hessian = sides[rows], hessians[rows]
        system = np.where(side[..., None], np.eye(len(limits)), hessian)
        wanted = np.where(side, np.where(side < 0, low[rows], high[rows]), -gradients[rows])
        steps[rows] = step = np.linalg.solve(system, wanted[..., None])[..., 0]
        outward = side * (gradients[rows] + np.vecdot(hessian, step[:, None])) <= 0
        better = np.where(side, side * outward, 1 * (step > high[rows]) - 1 * (step < low[rows]))
        changes = better != side
        if done >= BOLD_PASSES:
            changes &= changes.cumsum(axis=1) == 1
        sides[rows] = np.where(changes, better, side)
        if not len(rows := rows[changes.any(axis=1)]):
            break
    return np.asarray(steps.clip(low, high))
