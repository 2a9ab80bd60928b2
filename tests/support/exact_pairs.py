"""The exact covariance of pair counts on a masked grid of pixels, for Gaussian fields.

Each estimator is a quadratic form xᵀMx, and two of those have the covariance 2 tr(M C M′ C).
"""

import numpy as np
from scipy.special import jv


def exact_covariance(spectrum, noise, mask, pixel, edges, *, shear=True):
    """Of ξ+ and then ξ−, or else of w, in bins with these `edges`. Angles are in radians.

    `spectrum` gives C_ℓ, which must vanish beyond the grid's resolution. `noise` is the noise
    power of one component.
    """
    rows, columns = np.nonzero(mask)
    apart = np.subtract.outer(*[columns + 1j * rows] * 2)
    squares, lag = np.unique(np.rint(np.abs(apart) ** 2), return_inverse=True)
    theta, turn = pixel * np.sqrt(squares), np.exp(4j * np.angle(apart)).astype(np.complex64)
    step = 0.2 / theta[-1]
    ell = np.arange(step / 2, 1.5 * np.pi / pixel, step)
    measure = spectrum(ell) * ell * step / (2 * np.pi)
    plus, minus = (jv(order, np.outer(theta, ell)) @ measure for order in (0, 4))
    plus[0] += (1 + shear) * noise / pixel**2

    def on_pixels(plus, minus):
        plus, minus = np.float32(plus)[lag], np.float32(minus)[lag] * turn
        if not shear:
            return plus
        return np.block([[plus + minus.real, minus.imag], [minus.imag, plus - minus.real]])

    field = on_pixels(plus / plus[0], minus / plus[0]) / (1 + shear)
    rings = np.digitize(theta, edges) == np.arange(1, len(edges))[:, None]
    rings = rings / (rings @ np.bincount(lag.ravel()))[:, None]
    forms = [(ring, 0 * ring) for ring in rings] + [(0 * ring, ring) for ring in rings] * shear
    products = [on_pixels(*form) @ field for form in forms]
    left, right = (np.reshape(x, (len(forms), -1)) for x in (products, [p.T for p in products]))
    return 2 * plus[0] ** 2 * np.float64(left @ right.T)
