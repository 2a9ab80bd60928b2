"""Interpolation of tabulated densities that is cubic where that is safe, and linear where not."""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_banded

from shearlike.numerics.arrays import Array, Indices

UNEVEN = 2.5  # a spline is not carried between cells whose widths differ by more than this factor
RINGING = (0.01, 0.04)  # of the peak: over this depth of undershoot, a row goes over to linear


def curvatures(x: Array, rows: Array) -> Array:
    """Second derivatives of natural cubic splines through each row, or zero if those would ring.

    Straight lines would blur a coarse table of a smooth density, while a spline through a step or
    a spike swings below zero.
    """
    widths = np.diff(x)
    before, after = widths[:-1], widths[1:]
    joined = (before < UNEVEN * after) & (after < UNEVEN * before)
    bands, jumps = np.zeros((3, len(x))), np.zeros(rows.shape)
    bands[1] = 1
    share = joined / (2 * (before + after))
    bands[0, 2:], bands[2, :-2] = after * share, before * share
    jumps[:, 1:-1] = 6 * share * np.diff(np.diff(rows) / widths)
    second = solve_banded((1, 1), bands, jumps.T, check_finite=False).T

    middle = (rows[:, 1:] + rows[:, :-1]) / 2 - widths**2 / 16 * (second[:, 1:] + second[:, :-1])
    floor = np.minimum(np.minimum(rows[:, 1:], rows[:, :-1]), 0)
    undershoot = (floor - middle).max(axis=1) / np.maximum(rows.max(axis=1), 1e-300)
    return np.asarray(second * np.interp(undershoot, RINGING, (1, 0))[:, None])


def _stencil(x: Array, targets: Array) -> tuple[Indices, Array]:
    """Each target's cell, and the weights of the values and curvatures at that cell's ends."""
    cell = (np.searchsorted(x, targets) - 1).clip(0, len(x) - 2)
    width = np.diff(x).take(cell)
    right = (targets - x.take(cell)) / width
    left = 1 - right
    bow = left * right * (width * width / -6)
    weights = np.array([left, right, bow * (1 + left), bow * (1 + right)])
    return cell, weights * (left * right >= 0)


def density_matrix(x: Array, targets: Array) -> sparse.csr_array:
    """The sparse matrix from values and then curvatures to `targets`, zero outside `x`."""
    cell, weights = _stencil(x, targets)
    columns = cell[:, None] + np.array([0, 1, len(x), len(x) + 1])
    layout = (weights.T.ravel(), columns.ravel(), np.arange(len(targets) + 1) * 4)
    return sparse.csr_array(layout, (len(targets), 2 * len(x)))


def density_values(x: Array, rows: Array, second: Array, targets: Array) -> Array:
    """Each row at its own row of `targets`, zero outside `x`."""
    cell, weights = _stencil(x, targets)
    cell += np.arange(0, rows.size, len(x))[:, None]
    ends = [table.take(cell + side) for table in (rows, second) for side in (0, 1)]
    return np.asarray(np.einsum("kij,kij->ij", weights, ends))
