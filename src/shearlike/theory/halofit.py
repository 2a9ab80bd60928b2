"""Halofit as revised by Takahashi et al. (arXiv:1208.2701, appendix).

The massive-neutrino terms are Bird et al.'s (arXiv:1109.4416), with the values that CAMB uses.
"""

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import spline_matrix
from shearlike.theory.background import Growth
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.power_grid import Wavenumbers

SMALLEST_RADIUS, LARGEST_RADIUS = 1e-4, 100.0  # Mpc/h
# Where σ(SMALLEST_RADIUS) < 1 there is no non-linear scale. The correction then fades out as
# ln σ² falls by this much, because a jump to the linear spectrum would be felt by samplers.
FADE_RANGE = 1.0
ROW_SPACING = 1e3  # above any range of ln σ², so that rows laid end to end stay sorted

# Columns: 1, n, n², n³, n⁴, C, Ω_DE (1 + w).
FIT = np.array(
    [
        [1.5222, 2.8553, 2.3706, 0.9903, 0.2250, -0.6038, 0.1749],  # log10 a
        [-0.5642, 0.5864, 0.5716, 0, 0, -1.5474, 0.2279],  # log10 b
        [0.3698, 2.0404, 0.8161, 0, 0, 0.5869, 0],  # log10 c
        [5.2105, 3.6902, 0, 0, 0, 0, 0],  # log10 ν
        [0.1971, -0.0843, 0, 0, 0, 0.8460, 0],  # γ
        [6.0835, 1.3373, -0.1959, 0, 0, -5.5274, 0],  # ±α
        [2.0379, -0.7354, 0.3157, 1.2490, 0.3980, -0.1682, 0],  # β
    ]
)
FIT[:4] *= np.log(10)


class Halofit:
    """Turns linear spectra on `grid` into non-linear ones."""

    def __init__(self, grid: Wavenumbers) -> None:
        log_r = np.linspace(np.log(SMALLEST_RADIUS), np.log(LARGEST_RADIUS), 48)
        k, rule = grid.variance_rule()
        self._variance = np.ascontiguousarray((np.exp(-(np.outer(np.exp(log_r), k) ** 2)) @ rule).T)
        self._variance[np.abs(self._variance) < 1e-100] = 0  # denormal numbers are slow
        self._log_r = np.linspace(log_r[0], log_r[-1], 512)
        self._refine = -np.array(
            [spline_matrix(log_r, self._log_r, derivative=d).T for d in range(3)]
        )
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
        one_plus_w = 1 + cosmology.w
        dark_energy = (1 - omega_m) * (one_plus_w + cosmology.wa * growth.z / (1 + growth.z))
        n2 = n * n
        ones = np.ones(len(n))
        terms = np.array([ones, n, n2, n2 * n, n2 * n2, curvature, dark_energy])
        log_a, log_b, log_c, log_nu, gamma, alpha, beta = FIT @ terms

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
        power += np.array([r, r2]).T @ self._damping_terms
        np.exp(np.maximum(power, -200.0, out=power), out=power)
        power *= linear
        delta *= np.abs(alpha)[:, None]
        delta += 1
        power /= delta

        # 1 / Δ²_H = (1 + ν / y²) × [1 + b y^f2 + (c f3 y)^(3 − γ)] / (a y^(3 f1)), and the second
        # factor is three power laws in k.
        lead, steep = 3 * omega_m**-0.0307, 3 - gamma
        slopes = np.concatenate([-lead, omega_m**-0.0585 - lead, steep - lead]).reshape(3, -1)
        offsets = slopes * log_r - log_a
        offsets[1] += log_b
        offsets[2] += steep * (log_c + 0.0743 * np.log(omega_m))
        laws = np.array([offsets.ravel(), slopes.ravel()]).T @ self._log_terms
        laws = np.exp(laws, out=laws).reshape(3, len(n), -1)
        inverse_halo = laws[0] + laws[1]
        inverse_halo += laws[2]
        inverse_halo *= np.array([ones, np.exp(log_nu) / r2]).T @ self._turnover_terms
        power += np.reciprocal(inverse_halo, out=inverse_halo)

        if deficit[-1] > 0:
            faded = deficit > 0
            fade = np.sin(np.pi / 2 * np.minimum(deficit[faded, None] / FADE_RANGE, 1)) ** 2
            power[faded] += fade * (linear[faded] - power[faded])
        return np.asarray(power)

    def _nonlinear_scale(self, shape: Array, scaling: Array) -> tuple[Array, Array, Array, Array]:
        """ln R at which σ = 1, n_eff and C there, and −ln σ²(SMALLEST_RADIUS), at each z."""
        level, slope, curvature = np.log(shape @ self._variance) @ self._refine
        target = np.log(scaling)
        deficit = level[:, 0] - target
        target = np.minimum(np.maximum(target, level[:, 0]), level[:, -1])
        log_r = self._log_r
        if len(shape) > 1:
            offsets = ROW_SPACING * np.arange(len(shape))
            level += offsets[:, None]
            target += offsets
            log_r = np.tile(log_r, len(shape))
        level = level.ravel()
        return (
            np.interp(target, level, log_r),
            np.interp(target, level, slope.ravel()) - 3,
            np.interp(target, level, curvature.ravel()),
            deficit,
        )
