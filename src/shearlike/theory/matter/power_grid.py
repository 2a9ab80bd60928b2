"""The (z, k) grids on which matter power spectra are tabulated."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import spherical_jn

from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array, frozen, same
from shearlike.numerics.interpolation import spline_matrix
from shearlike.numerics.quadrature import gauss_panels
from shearlike.theory.cosmology import Cosmology

CENTRE, WIDTH = np.log(0.15), 1.3
COLUMNS_PER_UNIT, FIRST_COLUMN, LAST_COLUMN = 22, -57, 66
TILT = 1.5  # k^TILT P(k) is flat enough to interpolate without logarithms

# The wiggles deepen as baryons take over, until the spectrum has zeros. Each pair is a baryon
# fraction, and how many times finer every grid is up to it.
REFINEMENTS = ((0.3, 1), (0.6, 2), (1.0, 5))

DEFAULT_Z_MAX = 7.0
LARGEST_Z_MAX = 30.0
NARROWEST_K_RANGE = (2e-3, 5.0)
POWER_LAW_BASELINE = 0.3  # the last stretch of ln k, whose slope a spectrum is continued with


class PowerSpectrum(NamedTuple):
    """P[z, k] in (Mpc/h)³, with k in h/Mpc."""

    z: Array
    k: Array
    p: Array


class Wavenumbers:
    """k in h/Mpc, with ln k = CENTRE + WIDTH sinh(x) at evenly spaced x.

    That is dense across the baryon wiggles and sparse where the spectrum is nearly a power law,
    and the column of any k needs no search.
    """

    def __init__(self, refinement: int) -> None:
        self.refinement = refinement
        self._density = COLUMNS_PER_UNIT * refinement
        self._first = FIRST_COLUMN * refinement
        self._x = np.arange(self._first, LAST_COLUMN * refinement + 1) / self._density
        self.k = frozen(np.exp(CENTRE + WIDTH * np.sinh(self._x)))
        self.tilt = self.k**TILT

    def columns(self, log_ell: Array, log_distance: Array) -> Array:
        """The fractional column of k = ℓ / χ, with a row for each χ in Mpc/h."""
        position = log_ell * (1 / WIDTH) - ((log_distance + CENTRE) / WIDTH)[:, None]
        np.arcsinh(position, out=position)
        position *= self._density
        position -= self._first
        return np.asarray(position)

    def variance_rule(self) -> tuple[Array, Array]:
        """Finer k and a matrix V, so that σ² = W²(k) @ V @ P for any window W."""
        x, weights = gauss_panels(self._x, 4)
        k = np.exp(CENTRE + WIDTH * np.sinh(x))
        measure = weights * WIDTH * np.cosh(x) * k ** (3 - TILT) / (2 * np.pi**2)
        return k, measure[:, None] * spline_matrix(self._x, x) * self.tilt

    @cached_property
    def top_hat_8(self) -> Array:
        """The weights that turn P(k) into σ8²."""
        k, rule = self.variance_rule()
        return np.asarray(top_hat(8 * k) ** 2 @ rule)


wavenumbers = cache(Wavenumbers)


def top_hat(x: Array) -> Array:
    """The Fourier transform of a uniform sphere, at x = k × its radius."""
    return np.asarray(3 * spherical_jn(1, x) / x)


def refinement_for(cosmology: Cosmology) -> int:
    """How many times finer than usual the grids must be for this cosmology."""
    fraction = cosmology.omega_b / cosmology.omega_m
    return next(refinement for limit, refinement in REFINEMENTS if fraction <= limit)


def redshifts(z_max: float, *, step: float) -> Array:
    """Redshifts from 0 to `z_max`, about `step` apart in ln(1 + z) and closer at low z."""
    if not 0 < z_max <= LARGEST_Z_MAX:
        raise InputError(f"z_max = {z_max:g} must be above 0 and at most {LARGEST_Z_MAX:g}.")
    fraction = np.linspace(0, 1, max(round(np.log1p(z_max) / step), 8) + 1)
    z = np.expm1(np.log1p(z_max) * fraction * (1 + fraction) / 2)
    z[-1] = z_max
    return frozen(z)


def distance_redshifts(z_max: float) -> Array:
    """Where distances are tabulated. Nearby they are even in ln z, as the distance modulus is."""
    z = redshifts(z_max, step=0.02)
    return frozen(np.concatenate([z[:1], np.geomspace(z[6] / 12, z[6], 16), z[7:]]))


def on_our_wavenumbers(power: PowerSpectrum) -> tuple[Wavenumbers, Array]:
    """The grid that `power` is on, or else a fine one that it is moved to, and P[z, k] there."""
    for _, refinement in REFINEMENTS:
        if same(power.k, (grid := wavenumbers(refinement)).k):
            return grid, power.p
    grid = wavenumbers(2)
    return grid, resample(power, grid.k)


def resample(power: PowerSpectrum, k: Array) -> Array:
    """P[z, k] at other wavenumbers, continued beyond its own range as a power law."""
    lowest, highest = NARROWEST_K_RANGE
    if not (np.all(np.diff(power.k) > 0) and 0 < power.k[0] <= lowest and power.k[-1] >= highest):
        raise InputError(
            f"P(k) is given for k = {power.k[0]:g} to {power.k[-1]:g} h/Mpc. Lensing needs "
            f"increasing k that cover {lowest:g} to {highest:g}: widen the range where it is made."
        )
    if not np.all(np.isfinite(power.p) & (power.p > 0)):
        raise UnphysicalError("P(k) is not positive and finite. Check the module that makes it.")
    log_k, wanted = np.log(power.k), np.log(k)
    spline = CubicSpline(log_k, np.log(power.p), axis=1)
    nearest = np.clip(wanted, log_k[0], log_k[-1])
    baseline = np.where(wanted > nearest, -POWER_LAW_BASELINE, POWER_LAW_BASELINE)
    slope = (spline(nearest + baseline) - spline(nearest)) / baseline
    return np.asarray(np.exp(spline(nearest) + slope * (wanted - nearest)))
