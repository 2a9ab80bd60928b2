"""The Wigner d functions that take shear spectra to correlation functions on the sphere."""

import numpy as np

from shearlike.numerics.arrays import Array


def wigner_d(ell_max: int, spin: int, theta: Array) -> Array:
    """d^ℓ_{2,spin}(θ) for spin = ±2, with a row for each ℓ from 2 to `ell_max`."""
    cosine = np.cos(theta)
    d = np.zeros((ell_max + 1, len(theta)))
    d[2] = (np.cos(theta / 2) if spin > 0 else np.sin(theta / 2)) ** 4
    for ell in range(2, ell_max):
        current = (2 * ell + 1) * (ell * (ell + 1) * cosine - 2 * spin) * d[ell]
        previous = (ell + 1) * (ell**2 - 4) * d[ell - 1]
        d[ell + 1] = (current - previous) / (ell * ((ell + 1) ** 2 - 4))
    return d[2:]
