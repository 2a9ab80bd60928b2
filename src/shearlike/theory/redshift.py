"""Redshift distributions: from a table or from a formula."""

from collections.abc import Sequence, Sized
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_lsq_spline
from scipy.special import ndtr

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, frozen
from shearlike.numerics.quadrature import subdivide, trapezoid_weights

MAX_BINS = 100
MAX_ROWS = 100_000
MAX_SMAIL_Z = 20
MAX_NEGATIVE_SHARE = 0.2
CELL_WIDTH = 0.005
COARSE_STEPS = (0.02, 0.01, 0.005, 0.0025)
WORTHWHILE = 2  # times fewer rows
SAME_SHAPE = 2e-3  # rms difference over rms; its square is the error of the alignments' ∫ n² dz


class RedshiftBins(NamedTuple):
    """The redshift distributions of a sample's tomographic bins, from `read_nz` or `smail`.

    Parameters
    ----------
    z : (m,) array
        Increasing redshifts.
    n : (bins, m) array
        Each bin's density of galaxies at those redshifts, with any normalisation. It is a cubic
        spline between them, or straight lines where a spline would ring, and zero outside.

    Examples
    --------
    >>> z = np.linspace(0, 2, 201)
    >>> RedshiftBins(z, np.exp(-(((z - [[0.6], [1.0]]) / 0.1) ** 2))).means().round(3)
    array([0.6, 1. ])
    """

    z: Array
    n: Array

    def means(self) -> Array:
        """The mean redshift of each bin, as a (bins,) array."""
        return np.asarray(np.trapezoid(self.n * self.z, self.z) / np.trapezoid(self.n, self.z))


def check_distribution(z: Array, n: Array) -> None:
    """Refuse samples that cannot be a set of redshift distributions."""
    if not (isinstance(z, np.ndarray) and isinstance(n, np.ndarray) and n.shape[1:] == z.shape):
        raise InputError(
            f"n(z) has the shape {np.shape(n)}, and its redshifts {np.shape(z)}. Give both as "
            "NumPy arrays, with a row of n(z) for each bin and a column for each redshift."
        )
    if len(z) < 2 or not 1 <= len(n) <= MAX_BINS or len(z) > MAX_ROWS:
        raise InputError(
            f"n(z) has {len(z)} redshifts and {len(n)} bins. Give 2 to {MAX_ROWS} rows, each with "
            f"a redshift and then 1 to {MAX_BINS} bins."
        )
    if not (np.isfinite(z).all() and np.isfinite(n).all()):
        row = np.argmin(np.isfinite(z) & np.isfinite(n).all(axis=0)) + 1
        raise InputError(f"row {row} of n(z) is not finite. Write 0 where a bin has no galaxies.")
    if np.any(np.diff(z) <= 0) or z[0] < 0:
        row = np.argmax(np.diff(z, prepend=-1e-300) <= 0) + 1
        raise InputError(
            f"the z column must increase from 0 or above, but is {z[row - 1]:g} in row {row}. "
            "Check that the columns are not swapped, and sort the rows."
        )
    negative, positive = np.trapezoid(np.maximum([-n, n], 0), z)
    if np.any(unusable := negative >= MAX_NEGATIVE_SHARE * positive):
        raise InputError(
            f"bin {np.argmax(unusable) + 1} of n(z) is empty or largely negative. "
            "Remove it, or check that its column holds a density of galaxies."
        )


def from_cells(centres: Array, densities: Array) -> RedshiftBins:
    """Bins from densities[bin, cell] at cell centres, normalised and reaching down to z = 0.

    An empty cell is added at each end, so the first and last cells keep their weight and mean.
    """
    z, n = np.asarray(centres, dtype=float), np.atleast_2d(np.asarray(densities, dtype=float))
    check_distribution(z, n)
    below = np.array([] if z[0] == 0 else [0.0])
    if (start := 2 * z[0] - z[1]) > 1e-9:
        below = subdivide(np.array([0, start]), max(z[1] - z[0], CELL_WIDTH))
    z = np.concatenate([below, z, [2 * z[-1] - z[-2]]])
    n = np.pad(n, ((0, 0), (len(below), 1)))
    return RedshiftBins(frozen(z), frozen(n / np.trapezoid(n, z)[:, None]))


def as_cells(bins: RedshiftBins) -> RedshiftBins:
    """The table to write to a file: without the empty last cell, which `from_cells` puts back."""
    z, n = bins
    is_padded = len(z) > 2 and not n[:, -1].any() and np.isclose(z[-1], 2 * z[-2] - z[-3])
    return RedshiftBins(z[:-1], n[:, :-1]) if is_padded else bins


def smail(
    *,
    alpha: float = 1.21,
    beta: float = 1.0,
    z0: float = 0.5,
    z_max: float = 3.0,
    bins: int | Sequence[float] = 10,
    sigma_z: float = 0.02,
) -> RedshiftBins:
    """n(z) ∝ z^α exp[−(z / z0)^β], split into tomographic bins.

    The defaults are the LSST-like sample of Lin et al. (arXiv:1905.03779).

    Parameters
    ----------
    alpha, beta, z0 : float
        The shape of the whole sample's distribution.
    z_max : float
        The redshift at which it stops.
    bins : int or sequence of float
        The number of equally populated bins, or the edges of the bins in redshift.
    sigma_z : float
        Each bin is smoothed by a Gaussian of width `sigma_z` (1 + z), for photometric errors.

    Returns
    -------
    RedshiftBins
        Each bin's n(z), normalised to integrate to 1.

    Examples
    --------
    >>> smail(bins=[0.2, 0.6, 1.2]).means().round(2)
    array([0.42, 0.88])
    """
    if not (alpha >= 0 and sigma_z >= 0 and min(beta, z0) > 0 and 0 < z_max <= MAX_SMAIL_Z):
        raise InputError(
            f"alpha = {alpha} and sigma_z = {sigma_z} must not be negative, beta = {beta} and "
            f"z0 = {z0} must be positive, and z_max = {z_max} must be from 0 to {MAX_SMAIL_Z}."
        )
    count = len(bins) - 1 if isinstance(bins, Sized) else bins
    if not (isinstance(count, Integral) and 1 <= int(count) <= MAX_BINS):
        raise InputError(f"give a whole number of bins from 1 to {MAX_BINS}, or their edges.")
    fine = np.linspace(0, z_max, 20_001)
    counted = cumulative_trapezoid(fine**alpha * np.exp(-((fine / z0) ** beta)), fine, initial=0)
    if not isinstance(bins, Sized):
        edges = np.interp(np.linspace(0, counted[-1], bins + 1), counted, fine)
    else:
        edges = np.asarray(bins, dtype=float)
        if not (np.all(np.diff(edges) > 0) and edges[0] >= 0 and edges[-1] <= z_max):
            raise InputError(f"give two or more bin edges that increase within 0 to {z_max:g}.")

    cells = subdivide(np.array([0, z_max]), CELL_WIDTH)
    slices = np.union1d(subdivide(cells, CELL_WIDTH / 4), edges)
    galaxies = np.diff(np.interp(slices, fine, counted))
    middle = (slices[1:] + slices[:-1]) / 2
    width = max(sigma_z, 1e-12) * (1 + middle)
    densities = []
    for number in range(len(edges) - 1):
        inside = (middle > edges[number]) & (middle < edges[number + 1])
        below_edge = ndtr((cells[:, None] - middle[inside]) / width[inside]) @ galaxies[inside]
        densities.append(np.maximum(np.diff(below_edge), 0))
    return from_cells((cells[1:] + cells[:-1]) / 2, np.array(densities))


def coarsened(bins: RedshiftBins) -> RedshiftBins:
    """The coarsest even table whose spline follows every row, or else `bins` as they are.

    Shifts and alignments cost in proportion to the rows, at every evaluation.
    """
    z, weights = bins.z, trapezoid_weights(bins.z)
    for step in COARSE_STEPS:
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
