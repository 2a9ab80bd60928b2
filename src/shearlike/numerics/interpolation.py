"""Interpolation written as matrices, so that it can be built once and folded into other steps."""

import numpy as np
from scipy import sparse
from scipy.interpolate import BarycentricInterpolator, BSpline, make_interp_spline

from shearlike.numerics.arrays import Array, Indices

SPLINES_PER_BLOCK, SMALL_MATRIX = 12, 10_000


def local_stencil(x: Array, targets: Array, points: int) -> tuple[Indices, Array]:
    """Indices into `x` and Lagrange weights of the `points` samples around each target."""
    points = min(points, len(x))
    first = np.clip(np.searchsorted(x, targets) - points // 2, 0, len(x) - points)
    indices = first[:, None] + np.arange(points)
    nodes = x[indices]
    weights = np.ones(indices.shape)
    for node in range(points):
        for other in range(points):
            if other != node:
                weights[:, node] *= (targets - nodes[:, other]) / (nodes[:, node] - nodes[:, other])
    return indices, weights


def local_matrix(x: Array, targets: Array, points: int) -> sparse.csr_array:
    """`local_stencil` as a sparse (targets × samples) matrix. Two points make it linear."""
    indices, weights = local_stencil(x, targets, points)
    starts = np.arange(len(targets) + 1) * indices.shape[1]
    return sparse.csr_array((weights.ravel(), indices.ravel(), starts), (len(targets), len(x)))


def spline_matrix(x: Array, targets: Array) -> Array:
    """The (targets × samples) matrix of a quintic spline."""
    return np.asarray(make_interp_spline(x, np.eye(len(x)), k=5)(targets))


class SplineIntegrals:
    """Σ weights × row × spline over increasing `points`, for the spline through each of `nodes`.

    That is a product with `spline_matrix`. A large one is taken by way of B-splines, each of which
    is zero at most of the points, so that nearly all of the work can be left out.
    """

    def __init__(self, nodes: Array, points: Array, weights: Array) -> None:
        identity = np.eye(len(nodes))
        spline = make_interp_spline(nodes, identity, k=5)
        basis = weights[:, None] * BSpline(spline.t, identity, 5)(points)
        self._to_nodes, self._blocks = basis @ spline.c, []
        if basis.size > SMALL_MATRIX:
            self._to_nodes = spline.c
            for block in np.array_split(basis, len(nodes) // SPLINES_PER_BLOCK + 1, axis=1):
                first, last = np.flatnonzero(block.any(axis=1))[[0, -1]]
                self._blocks.append((slice(first, last + 1), block[first : last + 1].copy()))

    def __call__(self, rows: Array) -> Array:
        if self._blocks:
            rows = np.concatenate([rows[:, reach] @ block for reach, block in self._blocks], axis=1)
        return np.asarray(rows.dot(self._to_nodes))


def polynomial_matrix(x: Array, targets: Array, *, derivative: int = 0) -> Array:
    """The matrix of one polynomial through all of `x`, which should be Gauss or Chebyshev nodes."""
    gaps = (x[:, None] - x) * (4 / np.ptp(x))
    np.fill_diagonal(gaps, 1.0)
    # SciPy's own weights depend on a random ordering, and with them the last bits of a chain.
    polynomial = BarycentricInterpolator(x, np.eye(len(x)), wi=1 / gaps.prod(axis=1))
    if derivative == 0:
        return np.asarray(polynomial(targets))
    return np.asarray(polynomial(targets) @ polynomial.derivative(x, derivative))


class CubicAlongRows:
    """Four-point interpolation of each row of a table at that row's fractional column numbers.

    Positions are held within columns 1 to `columns` − 2. `position` is overwritten.
    """

    def __init__(self, position: Array, columns: int) -> None:
        position.clip(1.0, columns - 2.000001, out=position)
        whole = np.floor(position)
        position -= whole
        self._way, self._start = position, whole.astype(np.intp)
        self._start += np.arange(-1, len(position) * columns - 1, columns)[:, None]

    def __call__(self, table: Array) -> Array:
        # The cubic's coefficients are worked out on the table, which is the smaller array.
        flat = table.ravel()
        step = flat[1:] - flat[:-1]
        square = (step[1:] - step[:-1]) / 2
        cube = (square[1:] - square[:-1]) / 3
        # Indices are in range, and "wrap" is the mode that checks them fastest.
        result = cube.take(self._start, mode="wrap")
        for coefficients in (square, step[1:-1] - square[:-1] - cube, flat[1:]):
            result *= self._way
            result += coefficients.take(self._start, mode="wrap")
        return np.asarray(result)


def cubic_along_rows(table: Array, position: Array) -> Array:
    """`CubicAlongRows` for a single table."""
    return CubicAlongRows(position, table.shape[1])(table)
