"""Eisenstein and Hu's two fits to the matter transfer function.

Equation numbers are those of astro-ph/9709112 (1998) and astro-ph/9710252 (1999).
Wavenumbers are in 1/Mpc.
"""

import math

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.cosmology import CMB_TEMPERATURE, Cosmology

THETA_SQUARED = (CMB_TEMPERATURE / 2.7) ** 2
POWERS_1998 = np.array([[1.08], [4], [2], [-3], [-3], [1.4]])


def _epochs(matter: float, baryons: float) -> tuple[float, float]:
    """The redshifts of equality and of the drag epoch, from Ωm h² and Ωb h²."""
    b1 = 0.313 * matter**-0.419 * (1 + 0.607 * matter**0.674)
    b2 = 0.238 * matter**0.223
    drag = 1291 * matter**0.251 / (1 + 0.659 * matter**0.828) * (1 + b1 * baryons**b2)
    return 2.5e4 * matter / THETA_SQUARED**2, drag


def transfer_1998(k: Array, cosmology: Cosmology) -> Array:
    """T(k) with baryon wiggles and no massive neutrinos (Eqs. 2–24)."""
    matter, baryons = cosmology.omega_m * cosmology.h0**2, cosmology.omega_b * cosmology.h0**2
    f_b = baryons / matter
    z_equality, z_drag = _epochs(matter, baryons)
    k_equality = 0.0746 * matter / THETA_SQUARED
    loading = 31.5e3 * baryons / THETA_SQUARED**2
    r_equality, r_drag = loading / z_equality, loading / (1 + z_drag)
    travel = (math.sqrt(1 + r_drag) + math.sqrt(r_drag + r_equality)) / (1 + math.sqrt(r_equality))
    horizon = 2 / (3 * k_equality) * math.sqrt(6 / r_equality) * math.log(travel)
    k_silk = 1.6 * baryons**0.52 * matter**0.73 * (1 + (10.4 * matter) ** -0.95)

    a1 = (46.9 * matter) ** 0.670 * (1 + (32.1 * matter) ** -0.532)
    a2 = (12.0 * matter) ** 0.424 * (1 + (45.0 * matter) ** -0.582)
    alpha_c = a1**-f_b * a2 ** -(f_b**3)
    b1 = 0.944 / (1 + (458 * matter) ** -0.708)
    beta_c = 1 / (1 + b1 * ((1 - f_b) ** ((0.395 * matter) ** -0.0266) - 1))
    y = z_equality / (1 + z_drag)
    root = math.sqrt(1 + y)
    suppression = y * (-6 * root + (2 + 3 * y) * math.log((root + 1) / (root - 1)))
    alpha_b = 2.07 * k_equality * horizon * (1 + r_drag) ** -0.75 * suppression
    beta_b = 0.5 + f_b + (3 - 2 * f_b) * math.sqrt((17.2 * matter) ** 2 + 1)
    beta_node = 8.41 * matter**0.435

    # Each "1 + (k / scale)^power" of the fit, all in one operation.
    q_unit = 13.41 * k_equality
    scales = [q_unit / 69.9 ** (1 / 1.08), 5.4 / horizon, 5.2 / horizon]
    scales += [beta_b / horizon, beta_node / horizon, k_silk]
    factors = np.exp((np.log(k) - np.log(scales)[:, None]) * POWERS_1998) + 1
    shape, cdm_switch, early, late, node_shift, silk = factors

    q = k / q_unit
    q_squared = q * q
    curvature = 386 / shape * q_squared
    unsuppressed = curvature + 14.2 * q_squared
    log_cdm, log_baryon = np.log(math.e + 1.8 * beta_c * q), np.log(math.e + 1.8 * q)
    large_scale = log_cdm / (log_cdm + unsuppressed)
    small_scale = log_cdm / (log_cdm + curvature + 14.2 / alpha_c * q_squared)
    cdm = small_scale + (large_scale - small_scale) / cdm_switch

    phase = k * horizon / np.cbrt(node_shift)
    envelope = log_baryon / ((log_baryon + unsuppressed) * early)
    envelope += alpha_b / late * np.exp(np.maximum(1 - silk, -200.0))
    return np.asarray(f_b * envelope * np.sin(phase) / phase + (1 - f_b) * cdm)


def smooth_transfer_1998(k: Array, cosmology: Cosmology) -> Array:
    """T(k) with the baryons' suppression but not their wiggles (Eqs. 26–31)."""
    matter, baryons = cosmology.omega_m * cosmology.h0**2, cosmology.omega_b * cosmology.h0**2
    f_b = baryons / matter
    alpha = 1 - 0.328 * math.log(431 * matter) * f_b + 0.38 * math.log(22.3 * matter) * f_b**2
    switch = 1 + (0.43 * _rough_horizon(matter, baryons) * k) ** 4
    q = k * (THETA_SQUARED / matter) / (alpha + (1 - alpha) / switch)
    logarithm = np.log(2 * math.e + 1.8 * q)
    return np.asarray(logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q))


def _rough_horizon(matter: float, baryons: float) -> float:
    return 44.5 * math.log(9.83 / matter) / math.sqrt(1 + 10 * baryons**0.75)


def transfer_1999(k: Array, cosmology: Cosmology, growth: Array) -> Array:
    """T(k, z) of all matter, with massive neutrinos and no wiggles (Eqs. 1–23).

    `growth` is the large-scale growth factor at each z, equal to a in the matter era. The
    result has a row for each z, or a single row without massive neutrinos.
    """
    matter, baryons = cosmology.omega_m * cosmology.h0**2, cosmology.omega_b * cosmology.h0**2
    f_nu, species = cosmology.omega_nu / cosmology.omega_m, cosmology.massive_neutrinos
    f_nub = f_nu + baryons / matter
    f_c, f_cb = 1 - f_nub, 1 - f_nu
    p_c, p_cb = (5 - math.sqrt(1 + 24 * f_c)) / 4, (5 - math.sqrt(1 + 24 * f_cb)) / 4
    z_equality, z_drag = _epochs(matter, baryons)
    y_drag = z_equality / (1 + z_drag)
    horizon = _rough_horizon(matter, baryons)
    root_alpha = math.sqrt(
        (f_c / f_cb * (5 - 2 * (p_c + p_cb)) / (5 - 4 * p_cb))
        * (1 - 0.553 * f_nub + 0.126 * f_nub**3)
        / (1 - 0.193 * math.sqrt(f_nu * species) + 0.169 * f_nu * species**0.2)
        * (1 + y_drag) ** (p_cb - p_c)
        * (1 + (p_c - p_cb) / 2 * (1 + 1 / ((3 - 4 * p_c) * (7 - 4 * p_cb))) / (1 + y_drag))
    )

    q = k * (THETA_SQUARED / matter)
    q_effective = q / (root_alpha + (1 - root_alpha) / (1 + (0.43 * horizon * k) ** 4))
    logarithm = np.log(math.e + 1.84 * root_alpha / (1 - 0.949 * f_nub) * q_effective)
    curvature = 14.4 + 325 / (1 + 60.5 * q_effective**1.11)
    master = logarithm / (logarithm + curvature * q_effective**2)
    if p_cb == 0:
        return np.asarray(master[None])

    q_nu = 3.92 * math.sqrt(species / f_nu) * q
    master *= 1 + 1.2 * f_nu**0.64 * species ** (0.3 + 0.6 * f_nu) / (q_nu**-1.6 + q_nu**0.8)
    return np.asarray(master * neutrino_suppression(k, cosmology, growth))


def neutrino_suppression(k: Array, cosmology: Cosmology, growth: Array) -> Array | float:
    """The growth [z, k] of all matter over that on large scales (1999, Eq. 13)."""
    matter, f_nu = cosmology.omega_m * cosmology.h0**2, cosmology.omega_nu / cosmology.omega_m
    p_cb = (5 - math.sqrt(25 - 24 * f_nu)) / 4
    if p_cb == 0:
        return 1.0
    clustering = _free_streaming(k * (THETA_SQUARED / matter), f_nu, cosmology.massive_neutrinos)
    since_equality = 2.5e4 * matter / THETA_SQUARED**2 * growth[:, None]
    clustering = clustering + (1 - f_nu) ** (0.7 / p_cb) / since_equality**0.7
    return np.asarray(np.exp(p_cb / 0.7 * np.log(clustering)))


def cold_over_total(k: Array, cosmology: Cosmology, growth: Array) -> Array:
    """P[z, k] of cold matter and baryons over that of all matter (1999, Eqs. 12 and 13)."""
    matter, f_nu = cosmology.omega_m * cosmology.h0**2, cosmology.omega_nu / cosmology.omega_m
    p_cb = (5 - math.sqrt(25 - 24 * f_nu)) / 4
    if p_cb == 0:
        return np.ones((len(growth), len(k)))
    clustered = _free_streaming(k * (THETA_SQUARED / matter), f_nu, cosmology.massive_neutrinos)
    clustered = clustered * ((1 + 2.5e4 * matter / THETA_SQUARED**2) * growth[:, None]) ** 0.7
    ratio = (1 + clustered) / ((1 - f_nu) ** (0.7 / p_cb) + clustered)
    return np.asarray(np.exp(2 * p_cb / 0.7 * np.log(ratio)))


def _free_streaming(q: Array, f_nu: float, species: int) -> Array:
    """(1 + y_fs)^−0.7, which falls from 1 to 0 as neutrinos cease to cluster (1999, Eq. 14)."""
    y = 17.2 * f_nu * (1 + 0.488 * f_nu ** (-7 / 6)) * (species / f_nu * q) ** 2
    return np.asarray((1 + y) ** -0.7)
