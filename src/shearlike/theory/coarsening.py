"""A finely tabulated n(z) on fewer rows, where that changes nothing that is predicted from it."""

import numpy as np
from scipy.interpolate import make_lsq_spline

from shearlike.numerics.arrays import Array, frozen
from shearlike.theory.redshift import RedshiftBins

STEPS = (0.02, 0.01, 0.005, 0.0025)
WORTHWHILE = 2  # times fewer rows
SAME_SHAPE = 2e-3  # rms difference over rms; its square is the error of the alignments' ∫ n² dz


def coarsened(bins: RedshiftBins) -> RedshiftBins:
    """The coarsest even table whose spline follows every row, or else `bins` as they are.

    Shifts and alignments cost in proportion to the rows, at every evaluation.
    """
    z, weights = bins.z, np.convolve(np.diff(bins.z), [0.5, 0.5])
    for step in STEPS:
        grid = np.linspace(z[0], z[-1], int(np.ptp(z) / step) + 2)
        if len(grid) < 8 or np.diff(z).max() > np.diff(grid)[0] / WORTHWHILE:
            break
        knots = np.concatenate([[z[0]] * 3, grid, [z[-1]] * 3])
        spline = make_lsq_spline(z, bins.n.T, knots, w=np.sqrt(weights))
        if np.all(_size(spline(z).T - bins.n, weights) < SAME_SHAPE * _size(bins.n, weights)):
            return RedshiftBins(frozen(grid), frozen(spline(grid).T))
    return bins


def _size(rows: Array, weights: Array) -> Array:
    return np.asarray(np.sqrt(rows**2 @ weights))
