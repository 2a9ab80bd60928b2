"""The cumulants of the pixel estimator xᵀMx for Gaussian shear, as 2 tr(MC)² and 8 tr(MC)³."""

import numpy as np

from shearlike.theory.covariance.footprint import bin_numbers
from support import brute_force


def cumulants(dense_spectrum, noise, weights, pixel, edges, plus):
    """(variance, third moment) of one redshift bin's ξ±, with C_ℓ on brute_force.DENSE_ELL."""
    y, x = np.nonzero(weights)
    apart = pixel * ((x + 1j * y)[:, None] - (x + 1j * y))
    averaged = dense_spectrum * np.exp(-((brute_force.DENSE_ELL * pixel) ** 2) / 12)
    theta, lag = np.unique(np.abs(apart).round(12).clip(pixel / 100), return_inverse=True)
    xi_plus, xi_minus = (brute_force.hankel(averaged[None], n, theta)[0][lag] for n in (0, 4))
    cosine, sine = np.cos(4 * np.angle(apart)), np.sin(4 * np.angle(apart))

    same = xi_plus / 2 + np.diag(noise / pixel**2 / weights[y, x])
    turned = np.block([[xi_minus * cosine, xi_minus * sine], [xi_minus * sine, -xi_minus * cosine]])
    covariance = np.kron(np.eye(2), same) + turned / 2
    pairs = (bin_numbers(np.abs(apart), edges) == 1) * np.outer(weights[y, x], weights[y, x])
    form = np.block([[pairs * cosine, pairs * sine], [pairs * sine, -pairs * cosine]])
    form = np.kron(np.eye(2), pairs) if plus else form
    # Single precision is ample for matrices of order one, and twice as quick.
    scale = covariance.max() / pairs.sum()
    product = form.astype(np.float32) @ (covariance / covariance.max()).astype(np.float32)
    squared = (product @ product).astype(float)
    return 2 * np.trace(squared) * scale**2, 8 * np.sum(squared * product.T) * scale**3
