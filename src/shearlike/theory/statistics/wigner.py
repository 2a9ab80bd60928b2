"""The Wigner d functions that take spectra to correlation functions on the sphere."""

from math import comb, sqrt

import numpy as np

from shearlike.numerics.arrays import Array


def wigner_d(ell_max: int, m: int, n: int, theta: Array) -> Array:
    """d^ℓ_{mn}(θ), for even m ≥ |n|, with a row for each ℓ from 0 to `ell_max`.

    It is 0 below ℓ = m, and d^ℓ_{00} is the Legendre polynomial.
    """
    cosine = np.cos(theta)
    d = np.zeros((ell_max + 1, len(theta)))
    d[m] = sqrt(comb(2 * m, m + n)) * np.cos(theta / 2) ** (m + n) * np.sin(theta / 2) ** (m - n)
    if m == 0:
        d[1] = cosine
    for ell in range(max(m, 1), ell_max):
        here, above = (sqrt((j * j - m * m) * (j * j - n * n)) for j in (ell, ell + 1))
        current = (2 * ell + 1) * (ell * (ell + 1) * cosine - m * n) * d[ell]
        d[ell + 1] = (current - (ell + 1) * here * d[ell - 1]) / (ell * above)
    return d
