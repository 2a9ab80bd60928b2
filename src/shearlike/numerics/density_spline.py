"""Interpolation of tabulated densities that is cubic where that is safe, and linear where not."""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpttrf, dpttrs

from shearlike.numerics.arrays import Array, Recent

UNEVEN = 2.5  # a spline is not carried between cells whose widths differ by more than this factor
RINGING = (0.01, 0.04)  # of the peak: over this depth of undershoot, a row goes over to linear


def curvatures(x: Array, rows: Array, *, padding: int = 0) -> Array:
    """Second derivatives of natural cubic splines through each row, or zero if those would ring.

    Straight lines would blur a coarse table of a smooth density, while a spline through a step or
    a spike swings below zero. Swings in the last `padding` cells are allowed.
    """
    inverse_widths, joined, bow, factors = _spline_system(x)
    near, far = rows[:, :-1], rows[:, 1:]
    gradients = (far - near) * inverse_widths
    jumps = np.zeros(rows.shape)
    np.multiply(gradients[:, 1:] - gradients[:, :-1], joined, out=jumps[:, 1:-1])
    second = dpttrs(*factors, jumps.T, overwrite_b=True)[0].T

    middle = (near + far) * 0.5 - bow * (second[:, 1:] + second[:, :-1])
    floor = np.minimum(np.minimum(near, far), 0)
    undershoot = (floor - middle)[:, : len(x) - 1 - padding].max(axis=1) / np.maximum(
        rows.max(axis=1), 1e-300
    )
    if undershoot.max() > RINGING[0]:
        second *= np.interp(undershoot, RINGING, (1, 0))[:, None]
    return np.asarray(second)


@Recent
def _spline_system(x: Array) -> tuple[Array, Array, Array, tuple[Array, Array]]:
    """The parts of the spline's tridiagonal equations that depend only on the grid, factorised."""
    widths = np.diff(x)
    before, after = widths[:-1], widths[1:]
    joined = np.pad((before < UNEVEN * after) & (after < UNEVEN * before), 1).astype(float)
    diagonal = np.pad((before + after) / 3, 1, constant_values=1)
    factors = dpttrf(diagonal, widths / 6 * joined[:-1] * joined[1:])[:2]
    return 1 / widths, joined[1:-1], widths**2 / 16, factors


def density_matrix(x: Array, targets: Array) -> sparse.csr_array:
    """The sparse matrix from values and then curvatures to `targets`, zero outside `x`."""
    cell = (np.searchsorted(x, targets) - 1).clip(0, len(x) - 2)
    width = np.diff(x).take(cell)
    right = (targets - x.take(cell)) / width
    left = 1 - right
    bow = left * right * (width * width / -6)
    weights = np.array([left, right, bow * (1 + left), bow * (1 + right)]) * (left * right >= 0)
    columns = cell[:, None] + np.array([0, 1, len(x), len(x) + 1])
    layout = (weights.T.ravel(), columns.ravel(), np.arange(len(targets) + 1) * 4)
    return sparse.csr_array(layout, (len(targets), 2 * len(x)))


def density_values(x: Array, rows: Array, second: Array, targets: Array) -> Array:
    """Each row at its own row of `targets`, zero outside `x`."""
    points, terms = _cubics(x, rows, second)
    way = np.interp(targets, x, points, left=len(x), right=len(x))
    cell = way.astype(np.intp)
    way -= cell
    cell += np.arange(0, terms.shape[1], len(x) + 1)[:, None]
    start, step, bow, skew = terms.take(cell, axis=1)
    return np.asarray(start + way * (step + (way - 1) * (bow + skew * way)))


@Recent
def _cubics(x: Array, rows: Array, second: Array) -> tuple[Array, Array]:
    """The points' numbers, and each row's polynomial from each point, then zeros for outside."""
    widths = np.diff(x)
    near, far = second[:, :-1] * widths**2 / 6, second[:, 1:] * widths**2 / 6
    terms = np.zeros((4, len(rows), len(x) + 1))
    terms[0, :, :-1] = rows
    terms[1:, :, :-2] = np.diff(rows), 2 * near + far, far - near
    return np.arange(float(len(x))), terms.reshape(4, -1)
