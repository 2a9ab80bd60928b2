"""HMcode-2016 (Mead et al., arXiv:1602.02154) and HMcode-2020 (arXiv:2009.01858).

Where the papers leave a choice open, this makes CAMB's. Every redshift is done at once.
"""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv

from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import polynomial_matrix, spline_matrix
from shearlike.numerics.spline_inverse import SplineInverse
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter import one_halo
from shearlike.theory.matter.eisenstein_hu import cold_over_total, smooth_transfer_1998
from shearlike.theory.matter.one_halo import Haloes
from shearlike.theory.matter.power_grid import Wavenumbers, top_hat

Version = Literal["mead2016", "mead2020", "mead2020_feedback"]

# A halo forms when a hundredth of its mass has collapsed, and that is this many radii back.
FORMATION_OFFSET = 6
R_STEP = math.log(100) / 3 / FORMATION_OFFSET
LOG_R = math.log(1.5e-4) + R_STEP * np.arange(-FORMATION_OFFSET, 54)  # Lagrangian radii, in Mpc/h
# CAMB takes dν from differences over this step in ln R, which adds 0.1% to its one-halo term.
CAMB_STEP = math.log(1e6) / 255
# A halo adds (k R)³ to Δ², so those with k_max R below this are left out of the one-halo term.
SMALLEST_HALO = 0.1
SPARE_WAVENUMBERS = 6  # of the one-halo term beyond k_max, to keep its spline's end away
CRITICAL_DENSITY = 2.775e11  # h² M☉ / Mpc³
DOLAG_REDSHIFT = 10.0
GROWTH_NODES, FIRST_SCALE_FACTOR = 24, 1e-4
WIGGLE_RANGE, WIGGLE_SMOOTHING = (5e-3, 5.0), 0.25  # h/Mpc, and in ln k

# Spherical collapse (2020, Table A1). Columns: 1, 1 − g/a, (1 − g/a)², 1 − G/a.
COLLAPSE = np.array(
    [
        [-0.0069, -0.0208, 0.0312, 0.0021],
        [0.0001, -0.0647, -0.0417, 0.0646],
        [-0.79, -10.17, 2.51, 6.51],
        [-1.89, 0.38, 18.8, -15.87],
    ]
)


class Feedback(NamedTuple):
    """HMcode's baryon parameters: `a` and `eta` for mead2016, `log_t_agn` for mead2020_feedback.

    Without `eta`, it follows KiDS's relation, 0.98 − 0.12 a.
    """

    a: float = 3.13
    eta: float | None = None
    log_t_agn: float = 7.8

    @property
    def bloating(self) -> float:
        """The value of `eta` in force."""
        return 0.98 - 0.12 * self.a if self.eta is None else self.eta


class History(NamedTuple):
    """Growth without radiation or free streaming. The first four are given at each redshift."""

    growth: Array  # g, which equals a in the matter era
    accumulated: Array  # G = ∫ g d ln a
    omega_m: Array
    log_over_lcdm: Array  # ln g over that of flat ΛCDM, with both normalised today
    early_log_over_lcdm: float  # the same at DOLAG_REDSHIFT
    log_growth_table: Array  # ln g at `GrowthHistory.log_a`


class GrowthHistory:
    """Solves for g / a on Chebyshev nodes in ∛a."""

    def __init__(self, z: Array) -> None:
        first = FIRST_SCALE_FACTOR ** (1 / 3)
        root = first + (1 - first) * (1 - np.cos(np.linspace(0, np.pi, GROWTH_NODES))) / 2
        self._slope = root[:, None] / 3 * polynomial_matrix(root, root, derivative=1)
        self._curvature = self._slope @ self._slope
        self._a = 1 / (1 + z)
        self.log_a = np.log(np.linspace(0.15, 1, 200) ** 3)
        wanted = np.concatenate([self._a, [1 / (1 + DOLAG_REDSHIFT), 1], np.exp(self.log_a)])
        self._to_wanted = polynomial_matrix(root, np.cbrt(wanted))
        self._log_wanted = np.log(wanted)
        # G / a solves y′ + y = g / a, and ln g of ΛCDM solves y′ = Ωm^0.55.
        identity = np.eye(GROWTH_NODES)
        accumulate = np.linalg.inv(np.vstack([identity[0], (self._slope + identity)[1:]]))
        self._to_accumulated = self._a[:, None] * self._to_wanted[: len(z)] @ accumulate
        integrate = np.linalg.inv(np.vstack([self._slope[:-1], identity[-1]]))[:, :-1]
        self._to_lcdm = self._to_wanted[: len(z) + 1] @ integrate
        a = np.concatenate([root**3, self._a])
        self._terms, self._cubes = np.array([np.log(a), 1 - a]), a[: GROWTH_NODES - 1] ** 3
        self._scale_factors = a

    def __call__(self, cosmology: Cosmology) -> History:
        omega_m, w, wa, count = cosmology.omega_m, cosmology.w, cosmology.wa, len(self._a)
        dark = np.exp(np.dot([-3 * (w + wa), -3 * wa], self._terms))
        dark *= cosmology.omega_lambda / omega_m
        curved = self._scale_factors * (cosmology.omega_k / omega_m)
        matter = 1 / (1 + dark + curved)
        nodes = slice(GROWTH_NODES)
        pressure = (w + wa * self._terms[1, nodes]) * dark[nodes] - curved[nodes] / 3
        friction = 0.5 - 1.5 * pressure * matter[nodes]
        system = self._curvature + (friction + 2)[:, None] * self._slope
        system.ravel()[:: GROWTH_NODES + 1] += friction + 1 - 1.5 * matter[nodes]
        # The two initial conditions take the place of the equation at the two ends.
        system[0], system[0, 0], system[-1] = 0, 1, self._slope[0]
        index, initial = -0.6 * (1 - matter[0]), np.zeros(GROWTH_NODES)
        initial[0] = FIRST_SCALE_FACTOR**index
        initial[-1] = index * initial[0]
        over_a = dgesv(system, initial, overwrite_b=True)[2]

        log_growth = np.log(self._to_wanted.dot(over_a)) + self._log_wanted
        lcdm = self._to_lcdm.dot((1 + (1 / omega_m - 1) * self._cubes) ** -0.55)
        log_over_lcdm = log_growth[: count + 1] - lcdm - log_growth[-1]
        return History(
            np.exp(log_growth[:count]),
            self._to_accumulated.dot(over_a),
            matter[GROWTH_NODES:],
            log_over_lcdm[:count],
            log_over_lcdm[count],
            log_growth[count + 2 :],
        )


class Population(NamedTuple):
    """The haloes, as [redshift, mass], and the spectral index at the non-linear scale."""

    log_peak_height: Array
    weights: Array  # each mass's part of the one-halo term at k = 0
    log_radius: Array  # r_vir, before any bloating
    log_formation: Array  # ln[(1 + z_formation) / (1 + z)]
    n_eff: Array


class HMcode:
    """Turns linear spectra at redshifts `z` and on `grid` into non-linear ones.

    The result holds up to a little beyond `k_max` (h/Mpc). The caller must replace the rest.
    """

    def __init__(self, version: Version, z: Array, grid: Wavenumbers, k_max: float) -> None:
        self._version, self._z, self._k = version, z, grid.k
        self._history, self._log_a = GrowthHistory(z), -np.log1p(z)[:, None]
        self._before_dolag = z < DOLAG_REDSHIFT
        k, rule = grid.variance_rule()
        windows = top_hat(np.outer(np.append(np.exp(LOG_R), 8), k)) ** 2
        self._to_cold_variances = np.ascontiguousarray((windows @ rule).T)
        # σ8², and the variance of displacements along one axis, whole and within 100 Mpc/h.
        windows = np.array([windows[-1], 1 / (3 * k**2), top_hat(100 * k) ** 2 / (3 * k**2)])
        self._to_variances = windows @ rule
        self._inverse = SplineInverse(len(LOG_R) - FORMATION_OFFSET)
        first = max(int(LOG_R.searchsorted(math.log(SMALLEST_HALO / k_max))), FORMATION_OFFSET)
        self._haloes = np.s_[:, first:]
        self._progenitors = np.s_[:, first - FORMATION_OFFSET : -FORMATION_OFFSET]
        self._log_r = LOG_R[first:]
        self._log_volume = math.log(4 * math.pi / 3) + 3 * self._log_r
        ahead, behind = (spline_matrix(LOG_R, self._log_r + side * CAMB_STEP) for side in (1, -1))
        self._to_steps = np.ascontiguousarray((ahead - behind).T * (R_STEP / (2 * CAMB_STEP)))
        log_k = one_halo.LOG_K[: one_halo.LOG_K.searchsorted(math.log(k_max)) + SPARE_WAVENUMBERS]
        inside = np.log(grid.k).clip(log_k[0], log_k[-1])
        self._to_grid = np.ascontiguousarray(spline_matrix(log_k, inside).T)
        self._count = len(log_k)

    def __call__(self, linear: Array, cosmology: Cosmology, feedback: Feedback) -> Array:
        """P_nl[z, k] from P_lin[z, k]."""
        history, cold = self._history(cosmology), linear
        if cosmology.mnu > 0:
            cold = linear * cold_over_total(self._k * cosmology.h0, cosmology, history.growth)
        log_cold = np.log(cold.dot(self._to_cold_variances))
        if self._version == "mead2016":
            return self._mead2016(linear, log_cold[:, :-1], history, cosmology, feedback)
        return self._mead2020(linear, log_cold, history, cosmology, feedback)

    def _mead2016(
        self,
        linear: Array,
        log_variance: Array,
        history: History,
        cosmology: Cosmology,
        feedback: Feedback,
    ) -> Array:
        """The parameters are those of the paper's Table 1."""
        f_nu, log_omega_m = cosmology.omega_nu / cosmology.omega_m, np.log(history.omega_m)
        sigma_8, sigma_v, sigma_v_100 = np.sqrt(self._to_variances.dot(linear.T))[:, :, None]
        threshold = (1.59 + 0.0314 * np.log(sigma_8[:, 0])) * (1 + 0.262 * f_nu)
        threshold *= 1 + 0.0123 / math.log(10) * log_omega_m
        log_overdensity = math.log(418 * (1 + 0.916 * f_nu)) - 0.352 * log_omega_m
        haloes = self._population(log_variance, threshold, log_overdensity, history)
        dolag = 1.5 * history.early_log_over_lcdm * self._before_dolag[:, None]
        one = Haloes(
            haloes.log_radius + (feedback.bloating - 0.3 * sigma_8) * haloes.log_peak_height,
            haloes.log_formation + (math.log(feedback.a) + dolag),
            self._count,
        ).total(haloes.weights)

        k_sigma = self._k * sigma_v
        log_one = self._on_grid(one)
        log_one += np.log(-np.expm1(np.maximum(k_sigma * k_sigma * -(0.584**-2), -40)))
        damping = (0.0095 * sigma_v_100**1.37).clip(1e-3, 0.99)
        two = linear * (1 - damping * np.tanh(k_sigma * damping**-0.5) ** 2)
        return _blend(log_one, two, 3.24 * 1.85**haloes.n_eff)

    def _mead2020(
        self,
        linear: Array,
        log_variance: Array,
        history: History,
        cosmology: Cosmology,
        feedback: Feedback,
    ) -> Array:
        """The parameters are those of the paper's Table 2."""
        f_nu, log_omega_m = cosmology.omega_nu / cosmology.omega_m, np.log10(history.omega_m)
        lag, accumulated_lag = 1 - np.array(history[:2]) * (1 + self._z)
        fits = COLLAPSE.dot([np.ones_like(lag), lag, lag * lag, accumulated_lag])
        threshold = 0.15 * (12 * np.pi) ** (2 / 3) * (1 - 0.041 * f_nu)
        overdensity = 18 * np.pi**2 * (1 + 0.763 * f_nu)
        haloes = self._population(
            log_variance[:, :-1],
            threshold * (1 + fits[0] * log_omega_m + fits[1]),
            np.log(overdensity * (1 + (fits[2] + fits[3] * log_omega_m) * log_omega_m)),
            history,
        )
        dolag = (history.early_log_over_lcdm - history.log_over_lcdm) * self._before_dolag
        haloes = haloes._replace(log_formation=haloes.log_formation + dolag[:, None])
        sigma_8 = np.exp(log_variance[:, -1:] / 2)
        one = Haloes(
            haloes.log_radius + 0.1281 * sigma_8**-0.3644 * haloes.log_peak_height,
            haloes.log_formation + math.log(5.196),
            self._count,
        ).total(haloes.weights * (1 - f_nu) ** 2)
        log_turn_on = -np.log1p((0.05618 * sigma_8**-1.013) ** 4 * self._k**-4)

        two = self._without_wiggles(linear, cosmology)
        damping = (0.2696 * sigma_8**0.9403).clip(1e-3, 0.99)
        two *= 1 - damping / (1 + (0.05699 * sigma_8**-1.089) ** 2.85 * self._k**-2.85)
        power = _blend(self._on_grid(one) + log_turn_on, two, 1.875 * 1.603**haloes.n_eff)
        if self._version == "mead2020_feedback":
            baryonic, dark = (
                linear + np.exp(self._on_grid(term) + log_turn_on)
                for term in self._with_and_without_baryons(haloes, cosmology, feedback.log_t_agn)
            )
            power *= baryonic / dark
        return power

    def _with_and_without_baryons(
        self, haloes: Population, cosmology: Cosmology, log_t_agn: float
    ) -> tuple[Array, Array]:
        """The one-halo terms of the plain halo model whose ratio is the feedback (Table 5)."""
        heat, z, weights = log_t_agn - 7.8, self._z[:, None], haloes.weights
        f_b, f_c = cosmology.omega_b / cosmology.omega_m, cosmology.omega_c / cosmology.omega_m
        stars = np.minimum((0.0201 - 0.003 * heat) * 10 ** ((0.409 + 0.0224 * heat) * z), f_b)
        half_gas_mass = 10 ** (13.87 + 1.81 * heat + (0.195 * heat - 0.108) * z)
        mass = np.exp(self._log_volume) * (CRITICAL_DENSITY * cosmology.omega_m)
        bound = f_c + (f_b - stars) / (1 + half_gas_mass**2 * mass**-2)
        log_least = math.log(3.44 - 0.496 * heat) - math.log(10) * (0.0671 + 0.0371 * heat) * z
        puffed = Haloes(haloes.log_radius, haloes.log_formation + log_least, self._count)
        baryonic = puffed.total(weights * bound * bound)
        baryonic += 2 * stars * puffed.total(weights * bound, power=1)
        baryonic += stars**2 * weights.sum(axis=1, keepdims=True)
        plain = Haloes(haloes.log_radius, haloes.log_formation + math.log(4), self._count)
        return baryonic, plain.total(weights * (f_b + f_c) ** 2)

    def _population(
        self, log_variance: Array, threshold: Array, log_overdensity: Array, history: History
    ) -> Population:
        """Sheth and Tormen's mass function, and Bullock's formation times."""
        log_threshold = np.log(threshold)
        log_heights = log_threshold[:, None] - log_variance / 2
        log_nu = log_heights[self._haloes]
        scaled = 2 * log_nu + math.log(0.707)
        weights = np.exp(np.maximum(self._log_volume - np.exp(scaled) / 2, -200))
        weights *= 1 + np.exp(-0.3 * scaled)
        weights *= 0.21616 * np.exp(log_heights).dot(self._to_steps)
        weights[:, 0] /= 2

        formed = np.minimum(log_heights[self._progenitors], 0)
        formed += np.log(history.growth)[:, None]
        table = history.log_growth_table
        formed += np.interp(formed, table, self._history.log_a - table)
        slope = self._inverse(log_heights[:, FORMATION_OFFSET:], np.zeros(len(log_nu)))[1]
        log_radius = self._log_r - log_overdensity[:, None] / 3
        return Population(log_nu, weights, log_radius, self._log_a - formed, 2 / R_STEP * slope - 3)

    def _on_grid(self, one_halo_term: Array) -> Array:
        """Its logarithm, on the wavenumbers of the spectrum."""
        return np.asarray(np.log(np.maximum(one_halo_term, 1e-100)).dot(self._to_grid))

    def _without_wiggles(self, linear: Array, cosmology: Cosmology) -> Array:
        """The linear spectrum, with its baryon wiggles smeared by bulk flows."""
        near, to_wiggles = self._wiggle_filter
        k, power = self._k[near], linear.copy()
        smooth = k**cosmology.n_s * smooth_transfer_1998(k * cosmology.h0, cosmology) ** 2
        wiggles = (linear[:, near] / smooth).dot(to_wiggles) * smooth
        exponent = np.maximum(linear.dot(self._to_variances[1])[:, None] * -(k * k), -40)
        power[:, near] += np.expm1(exponent) * wiggles
        return power

    @cached_property
    def _wiggle_filter(self) -> tuple[slice, Array]:
        """The wavenumbers that have wiggles, and what a Gaussian in ln k removes from them."""
        near = slice(*np.searchsorted(self._k, WIGGLE_RANGE))
        log_k = np.log(self._k[near])
        even = np.linspace(log_k[0], log_k[-1], 8 * len(log_k))
        kernel = np.exp(-(((log_k[:, None] - even) / WIGGLE_SMOOTHING) ** 2) / 2)
        smooth = kernel / kernel.sum(axis=1, keepdims=True) @ spline_matrix(log_k, even)
        clear = np.abs(log_k[:, None] - np.log(WIGGLE_RANGE)).min(axis=1) > 3 * WIGGLE_SMOOTHING
        return near, np.ascontiguousarray((np.eye(len(log_k)) - smooth).T * clear)


def _blend(log_one_halo: Array, two_halo: Array, sharpness: Array) -> Array:
    """(P_1h^α + P_2h^α)^(1/α)."""
    alpha = sharpness.clip(0.5, 2)[:, None]
    ratio = np.exp(alpha * (log_one_halo - np.log(np.maximum(two_halo, 1e-100))))
    return np.asarray(two_halo * np.exp(np.log(1 + ratio) / alpha))
