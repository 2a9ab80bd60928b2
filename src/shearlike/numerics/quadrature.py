"""Integration rules."""

import numpy as np
from scipy.special import erfc, jv, roots_legendre

from shearlike.numerics.arrays import Array

LAST_PHASE = 200.0  # beyond this argument of a Bessel function, integrands only oscillate about 0


def gauss_panels(edges: Array, order: int) -> tuple[Array, Array]:
    """Gauss–Legendre points and weights, `order` of them between each pair of edges."""
    points, weights = roots_legendre(order)
    half_widths = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half_widths * (points + 1)).ravel(), (half_widths * weights).ravel()


def trapezoid_weights(x: Array) -> Array:
    """The weights with which the trapezoidal rule integrates samples at `x`."""
    return np.convolve(np.diff(x), [0.5, 0.5])


def subdivide(edges: Array, max_width: Array | float) -> Array:
    """Split each interval evenly, into as few pieces as keep them within `max_width`."""
    pieces = np.maximum(np.ceil(np.diff(edges) / max_width - 1e-6), 1)
    position = np.concatenate([[0], np.cumsum(pieces)])
    return np.asarray(np.interp(np.arange(position[-1] + 1), position, edges))


def fade_out(x: Array, start: float, stop: float) -> Array:
    """A window that falls from 1 at `start` to 0 at `stop`, both to 1e-10.

    Its spectrum is Gaussian, so it ends an oscillating integral without leaving a ripple.
    """
    return np.asarray(erfc(9 * (x - (start + stop) / 2) / (stop - start)) / 2)


def oscillating_rule(stop: float) -> tuple[Array, Array]:
    """Points and weights for ∫₀^∞ f dx, with f smooth in ln x but for a period of π or more.

    The integral is faded out between `stop` / 5 and `stop`.
    """
    logarithmic = np.geomspace(1e-5, 8, 64)
    edges = np.concatenate([[0], logarithmic, subdivide(np.array([8, stop]), 2.0)[1:]])
    points, weights = gauss_panels(edges, 5)
    return points, weights * fade_out(points, stop / 5, stop)


def hankel_rule(order: int, y: Array) -> tuple[Array, Array]:
    """Points x[y, q] and weights for ∫ dx x J_order(x y) f(x), at each of `y`."""
    phase, weights = oscillating_rule(LAST_PHASE)
    return phase / y[:, None], weights * phase * jv(order, phase) / y[:, None] ** 2
