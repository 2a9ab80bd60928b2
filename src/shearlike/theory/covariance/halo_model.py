"""The halo model of the matter's trispectrum, and of its response to a long density mode.

Haloes have 200 times the mean density, with Tinker et al.'s (2010) abundance and bias, NFW profiles
and Duffy et al.'s (2008) concentrations. The terms are those of Takada and Hu (arXiv:1302.6994).
Masses are in M_sun/h, and lengths in comoving Mpc/h.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.numerics.arrays import Array
from shearlike.numerics.quadrature import gauss_panels
from shearlike.theory.covariance.wiggles import LinearPower
from shearlike.theory.matter.one_halo import nfw_window
from shearlike.theory.matter.power_grid import PowerSpectrum, on_our_wavenumbers, top_hat

CRITICAL_DENSITY = 2.77536627e11  # h² M_sun / Mpc³
OVERDENSITY, COLLAPSE = 200.0, 1.686
LOG_MASSES = np.log(10) * np.linspace(7, 16.6, 81)
WAVENUMBERS = np.geomspace(1e-4, 2e3, 170)
LAST_EVOLUTION = 3.0  # the abundance's fit keeps its form beyond this redshift
ANGLE_PANELS = np.append(0, np.geomspace(3e-3, np.pi / 2, 6))  # crowded where k1 and k2 cancel


class Trispectrum(NamedTuple):
    """T(k1, −k1, k2, −k2) in (Mpc/h)⁹, averaged over the angle on the sky, by number of haloes."""

    one_halo: Array
    two_halo: Array
    three_halo: Array
    four_halo: Array


class Haloes(NamedTuple):
    """The haloes at one redshift. Sums over their masses are the halo model's integrals.

    `profiles[k, mass]` is a halo's mass over the mean density, times its Fourier transform.
    `abundance` is their number density, and `growth` the linear power there over today's.
    """

    profiles: Array
    abundance: Array
    bias: Array
    linear_bias: Array  # of the matter at each k, which tends to 1 on large scales
    growth: float


class HaloModel:
    """Haloes in a universe with this linear spectrum, seen at the wavenumbers `k`."""

    def __init__(self, linear: PowerSpectrum, omega_m: float, k: Array = WAVENUMBERS) -> None:
        grid, power = on_our_wavenumbers(linear)
        self.k, self.linear_power = k, LinearPower(linear)
        variance_8 = power @ grid.top_hat_8
        self._log_growth = CubicSpline(np.log1p(linear.z), np.log(variance_8 / variance_8[0]))
        self._volumes = np.exp(LOG_MASSES) / (omega_m * CRITICAL_DENSITY)
        self._radii = np.cbrt(3 * self._volumes / (4 * np.pi))
        fine, rule = grid.variance_rule()
        x = np.outer(self._radii, fine)
        log_sigma = np.log(top_hat(x) ** 2 @ (rule @ power[0])) / 2
        self._sigma = np.exp(log_sigma)
        self._log_nu_steps = -np.gradient(log_sigma, edge_order=2)
        self._power = self.linear_power(k)

    def haloes(self, z: float) -> Haloes:
        """The population at this redshift."""
        growth = float(np.exp(self._log_growth(np.log1p(z))))
        nu = COLLAPSE / (self._sigma * np.sqrt(growth))
        shares, bias = _mass_function(nu, z) * self._log_nu_steps, _halo_bias(nu)
        concentration = 10.14 * (np.exp(LOG_MASSES) / 2e12) ** -0.081 * (1 + z) ** -1.01
        shapes = nfw_window(np.outer(self.k, self._radii / np.cbrt(OVERDENSITY)), concentration)
        # Matter in haloes below the smallest mass makes the mean bias up to 1.
        linear_bias = shapes @ (shares * bias) + (1 - shares @ bias) * shapes[:, 0]
        return Haloes(shapes * self._volumes, shares / self._volumes, bias, linear_bias, growth)

    def response(self, haloes: Haloes) -> Array:
        """dP(k)/dδ, for a background overdensity δ: growth, dilation and the number of haloes.

        Dilation acts on the linear spectrum alone, since collapsed haloes keep their size.
        """
        two_halo = haloes.linear_bias**2 * self._power * haloes.growth
        one_halo = haloes.profiles**2 @ (haloes.abundance * haloes.bias)
        return np.asarray((47 / 21 - self._slope / 3) * two_halo + one_halo)

    def trispectrum(self, haloes: Haloes) -> Trispectrum:
        """Each term, as a (k, k) matrix."""
        profiles, abundance, bias, linear_bias, growth = haloes
        power, bispectrum, trispectrum = self._tree_level
        squared, biased = profiles**2, profiles * (abundance * bias)
        shared = biased @ profiles.T
        three_and_one = (2 * growth * self._power * linear_bias)[:, None] * (biased @ squared.T)
        apart = np.outer(linear_bias, linear_bias)
        return Trispectrum(
            squared * abundance @ squared.T,
            2 * growth * power * shared**2 + three_and_one + three_and_one.T,
            4 * growth**2 * bispectrum * apart * shared,
            growth**3 * trispectrum * apart**2,
        )

    @cached_property
    def _slope(self) -> Array:
        above, below = (self.linear_power(self.k * np.exp(step)) for step in (0.02, -0.02))
        return np.asarray(np.log(above / below) / 0.04)

    @cached_property
    def _tree_level(self) -> Array:
        """Today's P(k1 − k2), and the tree-level B and T of k1 and k2, averaged over their angle.

        Vectors in the plane of the sky are complex numbers. T is Eq. 7 of Scoccimarro, Zaldarriaga
        and Hui (astro-ph/9901099).
        """
        # Mirrored, so that the large terms that are odd in k2 cancel exactly.
        angles, weights = gauss_panels(np.union1d(ANGLE_PANELS, np.pi - ANGLE_PANELS), 4)
        log_k = np.linspace(np.log(self.k[0]) - 12, np.log(self.k[-1]) + 1, 2000)
        log_power = CubicSpline(log_k, np.log(self.linear_power(np.exp(log_k))))
        first, p1, p2 = self.k[:, None], self._power[:, None], self._power
        totals = np.zeros((3, len(self.k), len(self.k)))
        for angle, weight in zip(angles, weights / np.pi, strict=True):
            second = self.k * np.exp(1j * angle)
            third = first - second
            p3, f2 = np.exp(log_power(np.log(np.abs(third)))), _second_order(third, second)[0]
            # Each of these is half of the whole, whose other half has k1 and k2 swapped.
            bispectrum = _second_order(first, -second)[0] * p1 * p2 + 2 * f2 * p2 * p3
            trispectrum = 8 * p3 * f2 * p2 * (f2 * p2 + f2.T * p1)
            trispectrum += 12 * _third_order(first, second) * p1**2 * p2
            totals += weight * np.array([p3 / 2, bispectrum, trispectrum])
        return np.asarray(totals + totals.transpose(0, 2, 1))


def _dot(a: Array, b: Array) -> Array:
    return np.asarray(a.real * b.real + a.imag * b.imag)


def _second_order(a: Array, b: Array) -> tuple[Array, Array]:
    """The kernels F2 and G2, of the density and of the velocity."""
    product, a_squared, b_squared = _dot(a, b), _dot(a, a), _dot(b, b)
    shift = product / 2 * (1 / a_squared + 1 / b_squared)
    tide = product**2 / (a_squared * b_squared)
    return 5 / 7 + shift + 2 / 7 * tide, 3 / 7 + shift + 4 / 7 * tide


def _third_order(q: Array, k: Array) -> Array:
    """F3(q, −q, k), up to terms that are odd in q and so vanish in the average over angles."""
    rest, (f2, g2) = k - q, _second_order(k, -q)
    q_squared, rest_squared = _dot(q, q), _dot(rest, rest)
    beta = _dot(k, k) * _dot(q, rest) / (2 * q_squared * rest_squared)
    terms = 7 * _dot(k, q) / q_squared * f2 + (7 * _dot(k, rest) / rest_squared + 4 * beta) * g2
    return np.asarray(terms / 27)


def _mass_function(nu: Array, z: float) -> Array:
    """The share of all mass for each unit of ln ν: Tinker et al.'s Eq. 8 and Table 4."""
    stretch = 1 + min(z, LAST_EVOLUTION)
    beta, gamma = 0.589 * stretch**0.2, 0.864 * stretch**-0.01
    phi, eta = -0.729 * stretch**-0.08, -0.243 * stretch**0.27
    return np.asarray(
        0.368 * (1 + (beta * nu) ** (-2 * phi)) * nu ** (2 * eta + 1) * np.exp(-gamma * nu**2 / 2)
    )


def _halo_bias(nu: Array) -> Array:
    """Tinker et al.'s Eq. 6 and Table 2."""
    y = np.log10(OVERDENSITY)
    cutoff, slope = np.exp(-((4 / y) ** 4)), 0.44 * y - 0.88
    low = (1 + 0.24 * y * cutoff) / (1 + (COLLAPSE / nu) ** slope)
    return np.asarray(1 - low + 0.183 * nu**1.5 + (0.019 + 0.107 * y + 0.19 * cutoff) * nu**2.4)
