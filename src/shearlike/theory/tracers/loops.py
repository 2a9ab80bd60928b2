"""The one-loop integrals of the TATT model (Blazek et al., arXiv:1708.09247), as fixed matrices.

Put k along x, in the plane of the sky, and let u and v be the directions of q and p = k − q. Most
terms are convolutions, ∫ d³q/(2π)³ P(q) P(p) K(u, v), and so are products in real space:

    ξ_l(r) = ∫ dq q² P(q) j_l(qr) / 2π²
    term(k) = Σ c(l, l′, L) 4π ∫ dr r² ξ_l(r) ξ_l′(r) j_L(kr)

The numbers c come from projecting K onto spherical harmonics, and both transforms are matrices. The
other terms are P(k) times an integral that is linear in P, which is one more matrix.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.fft import fht
from scipy.special import eval_legendre

from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix, spline_matrix
from shearlike.numerics.quadrature import fade_out, gauss_panels
from shearlike.theory.matter.power_grid import Wavenumbers

# Each ξ by its order l, and by the power of q that multiplies P(q) in it.
CORRELATIONS = ((0, 0), (2, 0), (4, 0), (1, 1), (3, 1), (1, -1), (3, -1))
PRODUCTS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (3, 5), (3, 6), (4, 5), (4, 6))
ORDERS = (0, 2, 4)  # L

# ln r = R_CENTRE + R_WIDTH sinh(x) at evenly spaced x, which is dense around the baryon peak.
R_CENTRE, R_WIDTH, R_STEP, R_RANGE = np.log(100.0), 0.6, 0.06, (1e-5, 3e3)
LOG_REACH, LOG_POINTS = 20.0, 4096  # of the fine grid, in ln k or ln r, that the matrices come from


class Loops(NamedTuple):
    """Today's spectra, in (Mpc/h)³, of the two second-order fields that shapes follow.

    `weighted` is the tidal field times the density, and `torque` is the tidal field squared.
    `mixed` is the spectrum of one with the other. The k → 0 constants are kept.
    """

    matter_weighted: Array
    matter_torque: Array
    weighted_e: Array
    weighted_b: Array
    torque_e: Array
    torque_b: Array
    mixed_e: Array
    mixed_b: Array


class LoopIntegrals:
    """Turns the linear spectrum at z = 0, on the wavenumbers of `grid`, into `Loops` there."""

    def __init__(self, grid: Wavenumbers) -> None:
        log_fine = np.linspace(-LOG_REACH, LOG_REACH, LOG_POINTS)
        log_k, log_r = np.log(grid.k), _log_separations(grid.refinement)
        power = _continued(log_k, log_fine, grid.k)
        products = spline_matrix(log_r, log_fine.clip(*log_r[[0, -1]]))
        products *= fade_out(log_fine, log_r[-1] - 1.5, log_r[-1])[:, None]
        fine = np.exp(log_fine)[:, None]
        to_r, to_k = local_matrix(log_fine, log_r, 6), local_matrix(log_fine, log_k, 6)
        forward = [to_r @ _transform(order, fine, fine**n * power) for order, n in CORRELATIONS]
        self._to_correlations = np.vstack(forward) / (2 * np.pi**2)
        backward = [to_k @ _transform(order, fine, products) for order in ORDERS]
        self._to_spectra = 4 * np.pi * np.hstack(backward).T
        self._coefficients = _coefficients().reshape(-1, len(PRODUCTS))
        self._first, self._second = np.transpose(PRODUCTS)

        measure = fine**3 * power * ((log_fine[1] - log_fine[0]) / (2 * np.pi**2))
        self._to_responses = np.vstack(
            [
                np.interp(log_fine - log_k[:, None], log_fine, kernel) @ measure
                for kernel in _response_kernels(fine[:, 0])
            ]
        )

    def __call__(self, power: Array) -> Loops:
        xi = self._to_correlations.dot(power).reshape(len(CORRELATIONS), -1)
        products = xi.take(self._first, axis=0) * xi.take(self._second, axis=0)
        sums = self._coefficients.dot(products).reshape(len(Loops._fields), -1)
        spectra = sums.dot(self._to_spectra)
        spectra[:2] += self._to_responses.dot(power).reshape(2, -1) * power
        return Loops(*spectra)


loop_integrals = cache(LoopIntegrals)


def _log_separations(refinement: int) -> Array:
    first, last = np.arcsinh((np.log(R_RANGE) - R_CENTRE) / R_WIDTH)
    x = np.linspace(first, last, round((last - first) * refinement / R_STEP))
    return np.asarray(R_CENTRE + R_WIDTH * np.sinh(x))


def _continued(log_k: Array, log_fine: Array, k: Array) -> Array:
    """From P(k) to the fine grid. A typical spectrum's shape carries it a little past both ends."""

    def shape(k: Array) -> Array:
        return np.asarray(k / (1 + k / 0.05) ** 3.85)

    envelope = shape(np.exp(log_fine)) * fade_out(log_fine, log_k[-1], log_k[-1] + 5)
    matrix = spline_matrix(log_k, log_fine.clip(log_k[0], log_k[-1]))
    return np.asarray(envelope[:, None] * matrix / shape(k))


def _transform(order: int, x: Array, columns: Array) -> Array:
    """∫ dx x² f(x) j_order(x y) of each column, with y on the same logarithmic grid as x."""
    step = float(np.log(x[1, 0] / x[0, 0]))
    return np.asarray(fht((columns * x**1.5).T, step, order + 0.5).T * np.sqrt(np.pi / 2 / x**3))


def _shape_kernels(u: Array, v: Array) -> tuple[Array, Array, Array, Array]:
    """E and B modes of the weighted field and then of the torque. u and v are (3, ...)."""
    cosine = np.sum(u * v, axis=0)
    weighted_e = (u[0] ** 2 - u[1] ** 2 + v[0] ** 2 - v[1] ** 2) / 2
    weighted_b = u[0] * u[1] + v[0] * v[1]
    torque_e = cosine * (u[0] * v[0] - u[1] * v[1]) - 2 / 3 * weighted_e
    torque_b = cosine * (u[0] * v[1] + u[1] * v[0]) - 2 / 3 * weighted_b
    return weighted_e, weighted_b, torque_e, torque_b


def _directions(cosines: Array, azimuths: int) -> Array:
    """Unit vectors (3, cosines, azimuths), at these cosines to the x axis."""
    angle = 2 * np.pi * (np.arange(azimuths) + 0.5) / azimuths
    along = cosines[:, None]
    across = np.sqrt(1 - along**2)
    return np.array(np.broadcast_arrays(along, across * np.cos(angle), across * np.sin(angle)))


def _coefficients() -> Array:
    """c[term, L, product]. The kernels are polynomials, so this quadrature is exact."""
    cosines, weights = gauss_panels(np.array([-1.0, 1.0]), 7)
    points = _directions(cosines, 13).reshape(3, -1)
    shares = np.repeat(weights / (2 * 13), 13)
    mu = points.T @ points
    g_e, g_b, h_e, h_b = _shape_kernels(points[:, :, None], points[:, None, :])
    # The density's kernel is F2 = 5/7 + 2μ²/7 + (μ/2)(q/p + p/q), whose last two parts are equal.
    f2 = 5 / 7 + 2 / 7 * mu**2
    even = np.array([f2 * g_e, f2 * h_e, g_e**2, g_b**2, h_e**2, h_b**2, g_e * h_e, g_b * h_b])
    odd = np.zeros(even.shape)
    odd[:2] = mu * g_e, mu * h_e

    projectors = [(2 * order + 1) * eval_legendre(order, mu) * shares for order in range(5)]
    coefficients = np.empty((len(even), len(ORDERS), len(PRODUCTS)))
    for column, pair in enumerate(PRODUCTS):
        (first, _), (second, _) = (CORRELATIONS[n] for n in pair)
        kernels = 2 * odd if first % 2 else (2 if first == second else 4) * even
        along_r = np.sum((projectors[first] @ kernels) * projectors[second], axis=-1)
        for row, order in enumerate(ORDERS):
            legendre = (2 * order + 1) * eval_legendre(order, points[0]) * shares
            coefficients[:, row, column] = (
                along_r @ legendre * (-1) ** ((first + second + order) // 2)
            )
    return coefficients


def _response_kernels(ratios: Array) -> tuple[Array, Array]:
    """At each q / k, the weight of P(q) d³q/(2π)³ in the terms that multiply P(k).

    Their limits for q ≫ k only rescale the linear amplitude, and are taken off.
    """
    # Far from q = k, the kernels have reached their limits and rounding errors would grow.
    q = ratios.clip(1e-4, 1e4)[:, None, None]
    roots, weights = gauss_panels(np.array([0, 0.03, 0.2, 1]), 8)
    u = _directions(1 - 2 * roots**2, 3)[:, None]
    p = np.array([1.0, 0, 0])[:, None, None, None] - q * u
    weighted, _, torque, _ = _shape_kernels(u, p / np.linalg.norm(p, axis=0))
    f2 = 5 / 7 + 2 / 7 * u[0] ** 2 - u[0] / 2 * (q + 1 / q)
    first, second = ((f2 * x).mean(axis=-1) @ (2 * roots * weights) for x in (weighted, torque))
    near = ratios < 1e4
    return near * 2 * (2 * first - 29 / 105), near * 4 * (second - 29 / 630)
