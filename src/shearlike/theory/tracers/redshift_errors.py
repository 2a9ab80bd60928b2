"""Errors in a sample's redshift distribution."""

from collections.abc import Sequence

import numpy as np

from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array, Recent, frozen
from shearlike.numerics.density_spline import curvatures, density_matrix, density_values
from shearlike.numerics.matrices import prior_factor
from shearlike.numerics.quadrature import subdivide, trapezoid_weights
from shearlike.theory.redshift import MAX_NEGATIVE_SHARE, MAX_ROWS, RedshiftBins

MAX_SHIFT = 0.5
WIDTH_RANGE = (0.1, 3.0)
MOST_AT_END = 0.01  # of its peak: what a stretched bin may have left where the grid ends
SHIFTED_CELL_WIDTH = 0.01  # times 1 + z
PADDING = 8  # cells, over which a spline's swing dies away


def shift_factor(covariance: Array, bins: int) -> Array:
    """The Cholesky factor of the covariance of this many bins' shifts."""
    if covariance.shape != (bins, bins):
        rows, columns = covariance.shape
        raise InputError(
            f"it is a {rows} by {columns} table, but the n(z) has {bins} bins. Give the shifts' "
            "covariance, with a row and a column for each bin."
        )
    if not np.all(np.abs(np.diag(covariance)) < MAX_SHIFT**2):
        raise InputError(
            f"its diagonal must be finite and below {MAX_SHIFT**2:g}. Give the covariance of the "
            "shifts in z, not their correlation matrix or its inverse."
        )
    return prior_factor(covariance)


class Modes:
    """Adds modes of variation to each bin, n(z) → n(z) + Σ u_m U_m(z), and normalises it again.

    `modes[mode, bin, z]` are tabulated at `z`, and are changes to an n(z) that integrates to 1.
    """

    def __init__(self, z: Array, modes: Array) -> None:
        # An empty cell at each end keeps the first and last values from being lost to rounding.
        self._z = np.array([2 * z[0] - z[1], *z, 2 * z[-1] - z[-2]])
        self._modes = np.pad(modes, ((0, 0), (0, 0), (1, 1)))
        self._tables = Recent(self._on_one_grid)

    def _on_one_grid(self, z: Array, n: Array) -> tuple[Array, Array, Array, Array]:
        """A grid that resolves both, its integration weights, and the n(z) and modes on it."""
        if self._modes.shape[1] != len(n):
            raise InputError(
                f"the modes are for {self._modes.shape[1]} bins, but the n(z) has {len(n)}. Check "
                "that they belong together, and that U has the axes (mode, bin, z)."
            )
        size, step = np.abs(self._modes).max(axis=(0, 1)), float(np.median(np.diff(self._z)))
        if (
            size[self._z > z[-1] + step].sum() + size[self._z < z[0] - step].sum()
            > 1e-3 * size.sum()
        ):
            raise InputError(
                f"the modes reach beyond the n(z), which covers z = {z[0]:.3g} to {z[-1]:.3g}. "
                "Check their redshifts."
            )
        grid = frozen(subdivide(z, max(1.01 * step, float(np.ptp(z)) / MAX_ROWS)))
        weights = trapezoid_weights(grid)
        mean = _resampled(z, n, grid)
        modes = _resampled(self._z, self._modes.reshape(-1, len(self._z)), grid)
        return grid, weights, mean / (mean @ weights)[:, None], modes.reshape(len(self._modes), -1)

    def __call__(self, bins: RedshiftBins, amplitudes: Sequence[float]) -> RedshiftBins:
        z, weights, mean, modes = self._tables(*bins)
        n = mean + np.dot(amplitudes, modes[: len(amplitudes)]).reshape(mean.shape)
        totals = n @ weights
        if not np.all(np.maximum(-n, 0) @ weights < MAX_NEGATIVE_SHARE * totals):
            raise UnphysicalError(
                f"The modes' amplitudes {amplitudes} make a bin largely negative."
            )
        return RedshiftBins(z, n / totals[:, None])


def _resampled(z: Array, rows: Array, grid: Array) -> Array:
    return np.asarray((density_matrix(z, grid) @ np.hstack([rows, curvatures(z, rows)]).T).T)


class Shifter:
    """Stretches each bin about its mean z̄ and then moves it, and normalises it again.

    That is, n(z) → n(z̄ + (z − bias − z̄) / width).

    The result is on a finer and longer grid than `z`: resampling a coarse histogram on its own
    grid would blur it, and push galaxies off the end.
    """

    def __init__(self, z: Array) -> None:
        beyond = z[-1] + (z[-1] - z[-2]) * np.arange(1, PADDING + 2)
        self._source_z = frozen([2 * z[0] - z[1], *z, *beyond])
        headroom = subdivide(np.array([z[-1], z[-1] + MAX_SHIFT]), max(z[-1] - z[-2], 1e-3))
        edges = np.unique(np.concatenate([[0], z, headroom]))
        self._z = frozen(subdivide(edges, SHIFTED_CELL_WIDTH * (1 + edges[:-1])))
        self._weights = trapezoid_weights(self._z)
        self._spline = Recent(self._padded_spline)
        self._means = Recent(self._mean_redshifts)

    def _padded_spline(self, n: Array) -> tuple[Array, ...]:
        """Values and curvatures, with empty cells at each end so that no step is moved in.

        The spline runs on through those at the top. A kink where a table stops short would make
        the number of galaxies there depend on how the shift falls between the grid's points.
        """
        n = np.pad(n, ((0, 0), (0, PADDING)))
        tables = n, curvatures(self._source_z[1:-1], n, padding=PADDING)
        return tuple(frozen(np.pad(table, ((0, 0), (1, 1)))) for table in tables)

    def _mean_redshifts(self, n: Array) -> Array:
        z = self._source_z[1 : n.shape[1] + 1]
        return np.asarray(np.trapezoid(n * z, z) / np.trapezoid(n, z), dtype=float)[:, None]

    def __call__(
        self, n: Array, biases: Sequence[float], widths: Sequence[float] | None = None
    ) -> RedshiftBins:
        if not all(abs(bias) <= MAX_SHIFT for bias in biases):
            raise UnphysicalError(f"Redshift shifts must lie within ±{MAX_SHIFT:g}: got {biases}.")
        origins = self._z - np.array(biases)[:, None]
        if widths is not None:
            lowest, highest = WIDTH_RANGE
            if not all(lowest <= width <= highest for width in widths):
                raise UnphysicalError(
                    f"Redshift widths must lie between {lowest:g} and {highest:g}, and 1 leaves a "
                    f"bin as it is: got {widths}."
                )
            means = self._means(n)
            origins = means + (origins - means) / np.array(widths)[:, None]
        values, second = self._spline(n)
        shifted = density_values(self._source_z, values, second, origins)
        if widths is not None and np.any(shifted[:, -1] > MOST_AT_END * shifted.max(axis=1)):
            raise UnphysicalError(
                f"The widths {widths} stretch a bin beyond z = {self._z[-1]:.3g}. Continue the "
                "n(z) table to higher redshifts."
            )
        totals = shifted @ self._weights
        if not totals.min() > 0:
            raise UnphysicalError(f"The shifts {biases} move a whole bin below z = 0.")
        return RedshiftBins(self._z, shifted / totals[:, None])


_shifter = Recent(Shifter)


def shifted(
    bins: RedshiftBins, shifts: Sequence[float], widths: Sequence[float] | None = None
) -> RedshiftBins:
    """n(z − shift) for each bin, after any stretch: a positive shift raises its mean redshift."""
    return _shifter(bins.z)(bins.n, shifts, widths)
