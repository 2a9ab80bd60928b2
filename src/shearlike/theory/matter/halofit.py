"""Halofit as revised by Takahashi et al. (arXiv:1208.2701, appendix).

The massive-neutrino terms are Bird et al.'s (arXiv:1109.4416), with the values that CAMB uses.
"""

import numpy as np
from scipy.special import exprel

from shearlike.numerics.arrays import Array
from shearlike.numerics.spline_inverse import SplineInverse
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.background import Growth
from shearlike.theory.matter.power_grid import Wavenumbers

SMALLEST_RADIUS, RADIUS_STEP, RADII = 2e-3, 0.3, 38  # Mpc/h, and even steps in ln R
# Where σ(SMALLEST_RADIUS) < 1 there is no non-linear scale. The correction then fades out as
# ln σ² falls by this much, because a jump to the linear spectrum would be felt by samplers.
FADE_RANGE = 0.7

# Columns: 1, n, n², n³, n⁴, C, Ω_DE (1 + w), ln Ωm.
FIT = np.array(
    [
        [1.5222, 2.8553, 2.3706, 0.9903, 0.2250, -0.6038, 0.1749, 0],  # log10 a
        [-0.5642, 0.5864, 0.5716, 0, 0, -1.5474, 0.2279, 0],  # log10 b
        [0.3698, 2.0404, 0.8161, 0, 0, 0.5869, 0, 0.0743 / np.log(10)],  # log10 (c f3)
        [5.2105, 3.6902, 0, 0, 0, 0, 0, 0],  # log10 ν
        [3 - 0.1971, 0.0843, 0, 0, 0, -0.8460, 0, 0],  # 3 − γ
        [6.0835, 1.3373, -0.1959, 0, 0, -5.5274, 0, 0],  # ±α
        [2.0379, -0.7354, 0.3157, 1.2490, 0.3980, -0.1682, 0, 0],  # β
        [np.log(3), 0, 0, 0, 0, 0, 0, -0.0307],  # ln (3 f1)
        [0, 0, 0, 0, 0, 0, 0, -0.0585],  # ln f2
    ]
)
FIT[:4] *= np.log(10)
# How much larger the powers of Ωm in f1, f2 and f3 are in an open universe without dark energy.
OPEN_POWERS = np.array([[-0.0425], [-0.0838], [-0.0018]])


class Halofit:
    """Turns linear spectra on `grid` into non-linear ones.

    A spectrum whose non-linear radius is below `cutoff` (Mpc/h) is left as it is.
    """

    def __init__(self, grid: Wavenumbers, *, cutoff: float = 0.0) -> None:
        self._cutoff = cutoff
        self._log_r = np.log(SMALLEST_RADIUS) + RADIUS_STEP * np.arange(RADII)
        k, rule = grid.variance_rule()
        windows = np.exp(-(np.outer(np.exp(self._log_r), k) ** 2))
        self._variance = np.ascontiguousarray((windows @ rule).T)
        self._variance[np.abs(self._variance) < 1e-100] = 0  # denormal numbers are slow
        self._inverse = SplineInverse(RADII)
        k = grid.k
        self._to_dimensionless = k**3 / (2 * np.pi**2)
        self._log_terms = np.array([np.ones_like(k), np.log(k)])
        self._damping_terms = np.array([-k / 4, -(k**2) / 8])
        self._turnover_terms = np.array([np.ones_like(k), k**-2]) * self._to_dimensionless
        self._neutrino_boost = 47.48 * k**2 / (1 + 1.5 * k**2)

    def __call__(self, shape: Array, scaling: Array, cosmology: Cosmology, growth: Growth) -> Array:
        """P_nl[z, k], where P_lin = scaling[z] × shape[z, k] and `shape` may have a single row."""
        log_r, n, curvature, deficit = self._nonlinear_scale(shape, scaling)
        omega_m = growth.omega_m
        one_plus_w: float | Array = 1 + cosmology.w
        if cosmology.wa:
            one_plus_w += cosmology.wa * growth.z / (1 + growth.z)
        n2, ones, log_omega_m = n * n, np.ones_like(n), np.log(omega_m)
        omega_k = cosmology.omega_k / cosmology.omega_m * omega_m / (1 + growth.z)
        pressure = (1 - omega_m - omega_k) * one_plus_w
        terms = [ones, n, n2, n2 * n, n2 * n2, curvature, pressure, log_omega_m]
        log_a, log_b, log_c_f3, log_nu, steep, alpha, beta, log_lead, log_f2 = FIT.dot(terms)
        if cosmology.omega_k:
            # CAMB mixes the flat and open fits in the ratio Ω_DE : Ωk. This form is safe at Ωm = 1.
            rises = OPEN_POWERS * exprel(OPEN_POWERS * log_omega_m) / exprel(log_omega_m)
            shifts = np.log1p(-omega_k * rises)
            log_lead, log_f2, log_c_f3 = np.array([log_lead, log_f2, log_c_f3]) + shifts

        linear = scaling[:, None] * shape
        delta = linear * self._to_dimensionless
        if cosmology.mnu > 0:
            f_nu = cosmology.omega_nu / cosmology.omega_m
            beta += f_nu * (1.081 + 0.395 * n2)
            log_a += np.log1p(0.977 * f_nu)
            delta *= 1 + f_nu * self._neutrino_boost

        # Δ²_Q = Δ²_L (1 + Δ²_L)^β / (1 + α Δ²_L) × exp(−y/4 − y²/8), with y = k R.
        r = np.exp(log_r)
        r2 = r * r
        power = np.log(delta + 1)
        power *= beta[:, None]
        power += np.array([r, r2]).T.dot(self._damping_terms)
        np.exp(np.maximum(power, -200.0, out=power), out=power)
        power *= linear
        delta *= np.abs(alpha)[:, None]
        delta += 1
        power /= delta

        # 1 / Δ²_H = (1 + ν / y²) × [1 + b y^f2 + (c f3 y)^(3 − γ)] / (a y^(3 f1)), and the second
        # factor is three power laws in k.
        lead = np.exp(log_lead)
        exponents = np.array([-lead, np.exp(log_f2) - lead, steep - lead])
        offsets = exponents * log_r + np.array([-log_a, log_b - log_a, steep * log_c_f3 - log_a])
        laws = np.array([offsets.ravel(), exponents.ravel()]).T.dot(self._log_terms)
        laws = np.exp(laws, out=laws).reshape(3, len(n), -1)
        inverse_halo = laws[0] + laws[1]
        inverse_halo += laws[2]
        inverse_halo *= np.array([ones, np.exp(log_nu) / r2]).T.dot(self._turnover_terms)
        power += np.reciprocal(inverse_halo, out=inverse_halo)

        if deficit[-1] > 0:
            faded = deficit > 0
            fade = np.sin(np.pi / 2 * np.minimum(deficit[faded, None] / FADE_RANGE, 1)) ** 2
            power[faded] += fade * (linear[faded] - power[faded])
        if r[-1] < self._cutoff:
            power[r < self._cutoff] = linear[r < self._cutoff]
        return np.asarray(power)

    def _nonlinear_scale(self, shape: Array, scaling: Array) -> tuple[Array, Array, Array, Array]:
        """ln R at which σ = 1, n_eff and C there, and −ln σ²(SMALLEST_RADIUS), at each z."""
        level, target = -np.log(shape.dot(self._variance)), np.log(scaling)
        position, slope, curvature = self._inverse(level, target)
        log_r = self._log_r[0] + RADIUS_STEP * position
        return log_r, slope / RADIUS_STEP - 3, curvature / RADIUS_STEP**2, level[:, 0] - target
