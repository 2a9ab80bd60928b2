"""Where smooth, rising, tabulated functions reach given values."""

from math import factorial

import numpy as np
from scipy.interpolate import make_interp_spline

from shearlike.numerics.arrays import Array

DEGREE = 5


class SplineInverse:
    """Inverts quintic splines through rows of `samples` evenly spaced values."""

    def __init__(self, samples: int) -> None:
        self._columns = np.arange(float(samples))
        spline = make_interp_spline(self._columns, np.eye(samples), k=DEGREE)
        taylor = np.array([spline(self._columns, n) / factorial(n) for n in range(DEGREE + 1)])
        self._to_taylor = np.ascontiguousarray(taylor.swapaxes(0, 1))  # [cell, power, sample]
        # From Taylor coefficients to those of the polynomial and its first three derivatives.
        once = np.diag(np.arange(1.0, DEGREE + 1), -1)
        self._differentiate = np.hstack([np.linalg.matrix_power(once, n) for n in range(4)])
        self._powers = np.arange(DEGREE + 1.0)[:, None]

    def __call__(self, rows: Array, targets: Array) -> tuple[Array, Array, Array]:
        """The fractional column of each target, and the first two derivatives there.

        There is a row for each target, or one for them all. Targets out of reach get the ends.
        """
        targets = np.minimum(np.maximum(targets, rows[:, 0]), rows[:, -1])
        if len(rows) == 1:
            guess = np.interp(targets, rows[0], self._columns)
            cell = guess.astype(np.intp)
            every_cell = self._to_taylor.reshape(-1, rows.size).dot(rows[0])
            taylor = every_cell.reshape(-1, DEGREE + 1).take(cell, axis=0)
        else:
            cell = (rows[:, 1:-1] <= targets[:, None]).sum(axis=1)
            taylor = (self._to_taylor.take(cell, axis=0) @ rows[:, :, None])[..., 0]
            guess = cell + (targets - taylor[:, 0]) / np.maximum(taylor[:, 1:].sum(axis=1), 1e-300)

        polynomials = taylor.dot(self._differentiate).reshape(-1, 4, DEGREE + 1)
        powers = (guess - cell)[:, None, None] ** self._powers
        value, slope, curvature, jerk = (polynomials @ powers)[..., 0].T
        # The linear guess is good to a hundredth of a cell, so one Newton step finishes it.
        step = (targets - value) / np.maximum(slope, 1e-6)
        return guess + step, slope + curvature * step, curvature + jerk * step
