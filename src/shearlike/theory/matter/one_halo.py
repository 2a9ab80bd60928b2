"""Sums of NFW windows over haloes, for every redshift and wavenumber at once.

The window depends only on k r_vir and on the concentration. So the haloes' weights are spread on a
grid of ln r_vir and ln c, and one matrix of tabulated windows then gives every wavenumber.
"""

from functools import cache

import numpy as np
from scipy.ndimage import convolve1d, gaussian_filter1d
from scipy.special import sici

from shearlike.numerics.arrays import Array

# Virial radii in Mpc/h and concentrations: the first logarithm, the step and the count.
LOG_R, R_STEP, RADII = -11.0, 0.25, 62
LOG_C, C_STEP, CONCENTRATIONS = -1.2, 0.42, 18
K_STEP = 2 * R_STEP
LOG_K = -5.5 + K_STEP * np.arange(35)  # k in h/Mpc

# The edge of a halo makes its window ring, which averages out in the sum over masses. Windows are
# smoothed by this much in ln(k r_vir), so that a coarse sum does not alias the ringing.
SMOOTHING = 0.15
SHARPENINGS, MARGIN, OVERSAMPLING = 4, 24, 16

CUBIC_B_SPLINE = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
NEIGHBOURS = np.arange(4)[:, None]
FIRST, STEP = np.array([[LOG_R], [LOG_C]]), np.array([[R_STEP], [C_STEP]])
LAST_POSITION = np.array([[RADII], [CONCENTRATIONS]]) - 2.001


class Haloes:
    """Haloes with these ln r_vir and ln c, each given as [redshift, mass].

    They are seen at the first `count` wavenumbers of `LOG_K`.
    """

    def __init__(
        self, log_radius: Array, log_concentration: Array, count: int = len(LOG_K)
    ) -> None:
        self._rows = len(log_radius)
        position = np.array([log_radius, log_concentration]).reshape(2, -1) - FIRST
        position *= 1 / STEP
        # Unlike a clip, these keep a NaN on the grid. Its weight still spoils the sum.
        np.fmin(np.fmax(position, 1.0, out=position), LAST_POSITION, out=position)
        self._concentration = np.exp(position[1] * C_STEP + LOG_C)
        whole = position.astype(np.intp)
        powers = np.empty((4, *position.shape))
        powers[0] = 1
        offset = np.subtract(position, whole, out=powers[1])
        np.multiply(np.multiply(offset, offset, out=powers[2]), offset, out=powers[3])
        shares = CUBIC_B_SPLINE.dot(powers.reshape(4, -1)).reshape(powers.shape)
        self._by_radius, self._by_concentration = shares[:, 0], shares[:, 1]

        # Only the part of the grid that these haloes reach is summed over.
        (r_low, c_low), (r_high, c_high) = whole.min(axis=1).tolist(), whole.max(axis=1).tolist()
        self._reached = np.s_[r_low - 1 : r_high + 3, c_low - 1 : c_high + 3, :count]
        width = c_high - c_low + 4
        self._size = (r_high - r_low + 4) * width
        first = (whole[0] * width + whole[1]).reshape(log_radius.shape)
        first += (self._size * np.arange(self._rows) - (r_low * width + c_low))[:, None]
        self._cells = (first.ravel() + (width * NEIGHBOURS[:, None] + NEIGHBOURS)).ravel()

    def total(self, weights: Array, *, power: int = 2) -> Array:
        """Σ weights × window^power, as [redshift, k]."""
        weights = weights.ravel() * self._concentration**power
        shares = (self._by_radius * weights)[:, None] * self._by_concentration
        grid = np.bincount(self._cells, shares.ravel(), self._rows * self._size)
        windows = _windows(power)[self._reached].reshape(self._size, -1)
        return np.asarray(grid.reshape(self._rows, -1).dot(windows))


def nfw_window(x: Array, concentration: Array) -> Array:
    """The Fourier transform of a truncated NFW profile at x = k r_vir. It is 1 at x = 0."""
    inner = x / concentration
    (si_inner, ci_inner), (si_outer, ci_outer) = sici(inner), sici(inner + x)
    window = np.cos(inner) * (ci_outer - ci_inner) + np.sin(inner) * (si_outer - si_inner)
    window -= np.sin(x) / (inner + x)
    return np.asarray(window / (np.log1p(concentration) - concentration / (1 + concentration)))


@cache
def _windows(power: int) -> Array:
    """B-spline coefficients [radius, concentration, k] of (window / c)^power.

    The window goes as c⁰ to c², so dividing by c leaves the least for a spline to follow.
    """
    columns = np.arange(RADII)[:, None] + round(K_STEP / R_STEP) * np.arange(len(LOG_K))
    steps = np.arange(-MARGIN * OVERSAMPLING, (columns.max() + MARGIN) * OVERSAMPLING)
    x = np.exp(LOG_R + LOG_K[0] + R_STEP / OVERSAMPLING * steps)[:, None]
    c = np.exp(LOG_C + C_STEP * np.arange(-3, CONCENTRATIONS + 3))
    table = (nfw_window(x, c).clip(0, 1) / c) ** power
    width = SMOOTHING / R_STEP
    table = gaussian_filter1d(table, width * OVERSAMPLING, axis=0, truncate=6)[::OVERSAMPLING]

    # Van Cittert's iteration undoes the blur of the B-splines and of the smoothing, for all but the
    # finest detail. It is local, which matters in a table that spans 25 decades.
    for axis, smoothing, times in ((0, width**2, SHARPENINGS), (1, 0, 3)):
        blur, remainder = _blur(smoothing), table
        for _ in range(times):
            remainder = remainder - convolve1d(remainder, blur, axis)
            table = table + remainder
    table = table[MARGIN + columns, 3:-3]
    return np.ascontiguousarray(table.transpose(0, 2, 1))


def _blur(smoothing: float) -> Array:
    """A cubic B-spline convolved with a Gaussian of this variance, at whole steps."""
    if not smoothing:
        return np.array([1 / 6, 4 / 6, 1 / 6])
    bell = np.exp(-(np.arange(-4, 5) ** 2) / (2 * (smoothing + 1 / 3)))
    return np.asarray(bell / bell.sum())
