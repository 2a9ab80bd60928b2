"""The covariance of a footprint's mean density at each distance, summed over pairs of points.

No multipoles and no spherical Bessel functions enter: only the correlation function in space.
"""

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.numerics.quadrature import gauss_panels

SMOOTHING = 1.0  # Mpc/h, which keeps the correlation finite at no separation


def smoothed(linear_power):
    return lambda k: linear_power(k) * np.exp(-((k * SMOOTHING) ** 2)) + 1e-30


def correlation_function(power, farthest):
    k = np.arange(0.5, 2**15) * (step := 4 / SMOOTHING / 2**15)
    r = np.geomspace(0.01, farthest, 250) + np.linspace(0, 200, 250)
    weights = k * power(k) * step / (2 * np.pi**2)
    return CubicSpline(r, [weights @ np.sin(k * one) / one for one in r])


def pair_sum(comoving, integrands, power, footprint):
    """The covariance of ∫ dχ F δ(χ) between the rows F of `integrands`, in flat space."""
    xi = correlation_function(power, 2 * comoving[-1])
    theta, steps = gauss_panels(np.append(0, np.geomspace(1e-4, np.pi, 60)), 3)
    pairs = 2 * np.pi * np.sin(theta) * steps * footprint.share_of_pairs(theta) / footprint.area
    gaps, gap_steps = gauss_panels(np.append(0, np.geomspace(0.5, np.ptp(comoving), 50)), 3)
    total = np.zeros((len(integrands),) * 2)
    for gap, gap_step in zip(gaps, gap_steps, strict=True):
        near, far = comoving[:, None], comoving[:, None] + gap
        variance = xi(np.sqrt(gap**2 + 4 * near * far * np.sin(theta / 2) ** 2)) @ pairs
        behind = np.array([np.interp(far[:, 0], comoving, row, right=0) for row in integrands])
        total += gap_step * (integrands * variance * np.gradient(comoving)) @ behind.T
    return total + total.T
