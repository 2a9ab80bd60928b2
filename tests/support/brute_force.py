"""Slow, plain versions of the theory: adaptive solvers, dense trapezoid rules, no shared grids.

Only the transfer function comes from shearlike; test_power.py checks that against pyccl and CAMB.
"""

import numpy as np
from scipy import fft, integrate, interpolate, optimize, special

from shearlike.theory.matter.eisenstein_hu import transfer_1998, transfer_1999

HUBBLE_DISTANCE = 2997.92458
ARCMIN = np.pi / 10800


class Universe:
    """Distances in Mpc/h and spectra in (Mpc/h)³, for a cosmology without massive neutrinos."""

    def __init__(self, cosmology, wiggles=True):
        self.c, self.wiggles = cosmology, wiggles
        options = {"rtol": 1e-10, "atol": 1e-14, "dense_output": True, "method": "DOP853"}
        self._chi = integrate.solve_ivp(
            lambda z, _: HUBBLE_DISTANCE / self.expansion(z), (0, 12), [0.0], **options
        ).sol
        start, equality = 1e-4, cosmology.omega_r / cosmology.omega_m

        def evolve(log_a, state):
            a = np.exp(log_a)
            e = self.expansion(1 / a - 1)
            return [state[1] / (a**2 * e), 1.5 * cosmology.omega_m * state[0] / (a * e)]

        initial = [start + 2 / 3 * equality, start**3 * self.expansion(1 / start - 1)]
        self._growth = integrate.solve_ivp(evolve, (np.log(start), 0), initial, **options).sol
        self._log_k = np.linspace(np.log(1e-6), np.log(1e10), 16_000)
        k = np.exp(self._log_k)
        self._delta = self._shape(k) * k**3 / (2 * np.pi**2)
        window = 3 * special.spherical_jn(1, 8 * k) / (8 * k)
        self._norm = cosmology.sigma_8**2 / np.trapezoid(self._delta * window**2, self._log_k)

    def expansion(self, z):
        c = self.c
        dark = (1 + z) ** (3 * (1 + c.w + c.wa)) * np.exp(-3 * c.wa * z / (1 + z))
        rest = c.omega_m * (1 + z) ** 3 + c.omega_r * (1 + z) ** 4
        return np.sqrt(rest + (1 - c.omega_m - c.omega_r) * dark)

    def chi(self, z):
        return self._chi(z)[0]

    def growth(self, z):
        return self._growth(-np.log1p(z))[0] / self._growth(0.0)[0]

    def _shape(self, k):
        if self.wiggles:
            return transfer_1998(k * self.c.h0, self.c) ** 2 * k**self.c.n_s
        return transfer_1999(k * self.c.h0, self.c, np.ones(1))[0] ** 2 * k**self.c.n_s

    def linear(self, k, z):
        return self._norm * self._shape(k) * self.growth(z) ** 2

    def nonlinear(self, k, z):
        """Takahashi et al. (2012), Eqs. A1–A14, faded out as docs/methods.md describes."""
        delta = self._norm * self._delta * self.growth(z) ** 2 * (self._log_k[1] - self._log_k[0])

        def moment(log_r, power):
            y2 = np.exp(2 * (self._log_k + log_r))
            return delta @ (y2**power * np.exp(-np.minimum(y2, 600)))

        log_r = np.log(2e-3)
        deficit = -np.log(moment(log_r, 0))
        if deficit < 0:
            log_r = optimize.brentq(lambda x: np.log(moment(x, 0)), log_r, 5, xtol=1e-7)
        m0, m1, m2 = (moment(log_r, power) for power in range(3))
        n = 2 * m1 / m0 - 3
        c = (3 + n) ** 2 + 4 * (m1 - m2) / m0
        om = self.c.omega_m * (1 + z) ** 3 / self.expansion(z) ** 2
        de = (1 - om) * (1 + self.c.w + self.c.wa * z / (1 + z))
        a_n = 10 ** (
            np.polyval([0.2250, 0.9903, 2.3706, 2.8553, 1.5222], n) - 0.6038 * c + 0.1749 * de
        )
        b_n = 10 ** (-0.5642 + 0.5864 * n + 0.5716 * n**2 - 1.5474 * c + 0.2279 * de)
        c_n = 10 ** (0.3698 + 2.0404 * n + 0.8161 * n**2 + 0.5869 * c)
        gamma = 0.1971 - 0.0843 * n + 0.8460 * c
        alpha = abs(6.0835 + 1.3373 * n - 0.1959 * n**2 - 5.5274 * c)
        beta = np.polyval([0.3980, 1.2490, 0.3157, -0.7354, 2.0379], n) - 0.1682 * c
        y, unit = k * np.exp(log_r), k**3 / (2 * np.pi**2)
        linear = self.linear(k, z) * unit
        quasi = linear * (1 + linear) ** beta / (1 + alpha * linear) * np.exp(-y / 4 - y**2 / 8)
        halo = a_n * y ** (3 * om**-0.0307)
        halo /= 1 + b_n * y ** (om**-0.0585) + (c_n * om**0.0743 * y) ** (3 - gamma)
        halo /= 1 + 10 ** (5.2105 + 3.6902 * n) / y**2
        fade = np.sin(np.pi / 2 * np.clip(deficit / 0.7, 0, 1)) ** 2
        return ((1 - fade) * (quasi + halo) + fade * linear) / unit


def limber(universe, bins, ell, alignment=None, steps=200, smooth=True):
    """C[pair, ℓ] by three Gauss points in each of many slices, with Eq. 9 as a plain double sum.

    n(z) is a natural cubic spline if `smooth`, and straight lines otherwise.
    """
    shape = {"k": 3, "bc_type": "natural"} if smooth else {"k": 1}
    n_of_z = interpolate.make_interp_spline(bins.z, bins.n, axis=1, **shape)
    edges = bins.z[-1] * np.linspace(0, 1, steps + 1) ** 3
    if alignment:
        edges = np.union1d(edges, bins.z)
    points, weights = np.polynomial.legendre.leggauss(3)
    half = np.diff(edges)[:, None] / 2
    z = (edges[:-1, None] + half * (1 + points)).ravel()
    chi = universe.chi(z)
    d_chi = (half * weights).ravel() * HUBBLE_DISTANCE / universe.expansion(z)

    pieces = 12_000 // len(bins.z) + 1
    cuts = np.append(np.linspace(bins.z[:-1], bins.z[1:], pieces, endpoint=False).T, bins.z[-1])
    source_z = (cuts[1:] + cuts[:-1]) / 2
    n = n_of_z(source_z) * np.diff(cuts)
    totals = n.sum(axis=1, keepdims=True)
    efficiency = n / totals @ np.maximum(1 - chi / universe.chi(source_z)[:, None], 0)
    kernel = 1.5 * universe.c.omega_m / HUBBLE_DISTANCE**2 * chi * (1 + z) * efficiency
    if alignment:
        density = n_of_z(z) * (z >= bins.z[0]) / totals
        strength = alignment.A * 0.01387307 * universe.c.omega_m / universe.growth(z)
        strength *= ((1 + z) / (1 + alignment.z0)) ** alignment.alpha
        kernel -= strength * density * universe.expansion(z) / HUBBLE_DISTANCE

    power = np.array(
        [universe.nonlinear((ell + 0.5) / r, at) for r, at in zip(chi, z, strict=True)]
    )
    i, j = np.triu_indices(len(kernel))
    return (kernel[i] * kernel[j] * d_chi / chi**2) @ power


DENSE_ELL = np.geomspace(1e-3, 1e9, 1024)


def hankel(spectra, order, theta):
    """Eq. 10 at `theta` (radians) by SciPy's FFTLog, from spectra on DENSE_ELL."""
    log_ell = np.linspace(*np.log(DENSE_ELL[[0, -1]]), 8192)
    step, ell = log_ell[1] - log_ell[0], np.exp(log_ell)
    padding = 4096
    integrand = interpolate.CubicSpline(np.log(DENSE_ELL), spectra, axis=1)(log_ell) * ell
    transformed = fft.fht(np.pad(integrand, ((0, 0), (padding, padding))), step, order)
    log_theta = -log_ell[::-1]
    xi = transformed[:, padding:-padding] / np.exp(log_theta) / (2 * np.pi)
    return interpolate.CubicSpline(log_theta, xi, axis=1)(np.log(theta))


def average(function, edges):
    """The area-weighted mean of function(θ)[pair, θ] over each bin, by Simpson's rule."""
    theta = np.geomspace(edges[:-1], edges[1:], 33).T
    values = function(theta.ravel()).reshape(-1, *theta.shape)
    return integrate.simpson(values * theta**2) / integrate.simpson(theta**2)


def xi(spectra, order, angles):
    """Flat-sky ξ at shearlike's `angles`."""
    if angles.edges is None:
        return hankel(spectra, order, angles.centres)
    return average(lambda theta: hankel(spectra, order, theta), angles.edges)
